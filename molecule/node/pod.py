"""One pod's life: start, probe, restart and stop its container, and report its status."""

from __future__ import annotations

import secrets
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

from container import Container, environment
from images import Images
from volumes import Volumes

from rolecall.core.errors import UserError
from rolecall.core.kinds import Json
from rolecall.testing.api import Api

NODE = "stand-in"
HOLD = "stand-in/hold"
"""While a pod has this annotation, its container is not started again: its node is down."""
_TICK = 0.1


class Pod:
    def __init__(
        self, api: Api, path: str, seen: Json, images: Images, volumes: Volumes, logs: Path
    ) -> None:
        self.seen = seen
        self._api = api
        self._path = path
        self._images = images
        self._volumes = volumes
        self._log = logs / f"{seen['metadata']['name']}.log"
        (self._spec,) = seen["spec"]["containers"]
        # Outside 127.0.0.0/16, where a machine's own services listen.
        self._ip = ".".join(["127", *(str(2 + secrets.randbelow(252)) for _ in range(3))])
        self._container: Container | None = None
        self._starts = 0
        self._abandoned = threading.Event()

    def abandon(self) -> None:
        self._abandoned.set()
        if self._container:
            self._container.stop(0)

    def run(self) -> None:
        lasts = self.seen["spec"]["restartPolicy"] == "Always"
        while not self._ending():
            held = HOLD in self.seen["metadata"].get("annotations", {})
            if not held and (lasts or self._starts == 0) and (container := self._start()):
                self._watch(container)
                code = container.stop(self.seen["metadata"].get("deletionGracePeriodSeconds", 0))
                phase = "Running" if lasts else "Failed" if code else "Succeeded"
                self._report(phase, {"terminated": {"exitCode": code, "finishedAt": _now()}})
            if not self._ending():
                self._abandoned.wait(1)
        if not self._abandoned.is_set():
            now = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.seen["metadata"]["uid"]}}
            self._api.request("DELETE", self._path, now)

    def _ending(self) -> bool:
        return self._abandoned.is_set() or "deletionTimestamp" in self.seen["metadata"]

    def _start(self) -> Container | None:
        try:
            image = self._images.pull(self._spec["image"])
            mounts = self._volumes.mount(self.seen, self._spec)
            env = environment(self._api, self.seen["metadata"]["namespace"], self._spec)
        except (AssertionError, UserError, OSError) as error:
            self._report("Pending", {"waiting": {"reason": "CannotStart", "message": str(error)}})
            self._abandoned.wait(2)
            return None
        self._starts += 1
        self._container = Container(
            self._spec, image, mounts, env | {"POD_IP": self._ip}, self._log
        )
        return self._container

    def _watch(self, container: Container) -> None:
        """Probe it until it ends or the pod does."""
        probe = self._spec.get("readinessProbe", {"periodSeconds": 10, "failureThreshold": 1})
        running = {"running": {"startedAt": _now()}}
        self._report("Running", running)
        ready, failures, due = False, 0, 0.0
        while container.process.poll() is None and not self._ending():
            if time.monotonic() >= due:
                due = time.monotonic() + probe["periodSeconds"]
                failures = 0 if container.passes_probe() else failures + 1
                if (failures == 0) != ready and failures in (0, probe["failureThreshold"]):
                    ready = not ready
                    self._report("Running", running, ready=ready)
            time.sleep(_TICK)

    def _report(self, phase: str, state: Json, *, ready: bool = False) -> None:
        container = {
            "name": self._spec["name"],
            "image": self._spec["image"],
            "imageID": "",
            "containerID": f"group://{self._container.group}" if self._container else "",
            "ready": ready,
            "restartCount": max(self._starts - 1, 0),
            "state": state,
        }
        status = {
            "phase": phase,
            "podIP": self._ip,
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": _now()}],
            "containerStatuses": [container],
        }
        uid = {"uid": self.seen["metadata"]["uid"]}
        self._api.request("PATCH", f"{self._path}/status", {"metadata": uid, "status": status})


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

"""A pod's one container, as a process group."""

from __future__ import annotations

import base64
import os
import signal
import subprocess
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from images import Image
from kubernetes.utils.quantity import parse_quantity
from volumes import Mounts

from rolecall.core.kinds import Json, dig
from rolecall.testing.api import Api

# Leads the group, and ends it when its input does, which is when we end, however we end.
_GUARD = "read -r _; kill -s KILL 0"


def environment(api: Api, namespace: str, spec: Json) -> dict[str, str]:
    env = {}
    for entry in spec.get("env", []):
        if key := dig(entry, "valueFrom", "secretKeyRef"):
            secret = api.call("GET", f"/api/v1/namespaces/{namespace}/secrets/{key['name']}")
            env[entry["name"]] = base64.b64decode(secret["data"][key["key"]]).decode()
        elif field := dig(entry, "valueFrom", "resourceFieldRef", "resource"):
            amount = dig(spec, "resources", *field.split(".")) or 0
            env[entry["name"]] = str(int(parse_quantity(amount)))
        else:
            env[entry["name"]] = entry.get("value", "")
    return env


class Container:
    def __init__(
        self, spec: Json, image: Image, mounts: Mounts, env: dict[str, str], log: Path
    ) -> None:
        self._probe = spec.get("readinessProbe") if image.real else None
        self._mounts = mounts
        self._env = {**env, "PATH": image.path}
        command = [*spec.get("command", image.entrypoint), *spec.get("args", [])]
        self._guard = subprocess.Popen(["sh", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0)
        self.group = self._guard.pid
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [mounts.rewrite(word) for word in command] if image.real else ["sleep", "86400"],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=self.group,
            )

    def passes_probe(self) -> bool:
        if self._probe is None:
            return True
        seconds = self._probe["timeoutSeconds"]
        with suppress(OSError, HTTPException, subprocess.TimeoutExpired):
            if command := dig(self._probe, "exec", "command"):
                words = [self._mounts.rewrite(word) for word in command]
                done = subprocess.run(words, env=self._env, capture_output=True, timeout=seconds)
                return done.returncode == 0
            get = self._probe["httpGet"]
            connection = HTTPConnection(self._env["POD_IP"], get["port"], timeout=seconds)
            connection.request("GET", get["path"])
            with connection.getresponse() as answer:
                return answer.status < 400
        return False

    def stop(self, grace: float) -> int:
        """End it as a kubelet would, and give its exit code."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        if self._guard.poll() is None:
            os.killpg(self.group, signal.SIGKILL)
        self._guard.wait()
        code = self.process.wait()
        return code if code >= 0 else 128 - code

"""What the benchmarks of scale share: an operator on a control plane of its own, and a table."""

import contextlib
import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Project
from rolecall.testing import ControlPlane, eventually


@contextlib.contextmanager
def cluster():
    """Gives a function that makes projects, which are closed with the cluster."""
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        api = stack.enter_context(ControlPlane(Path(home, "cluster")))

        def project():
            made = Project(api, Path(tempfile.mkdtemp(dir=home)))
            return stack.enter_context(contextlib.closing(made))

        yield project


def for_each(action, items):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(action, items))


class Progress:
    """Follows a project's resources with a watch, as polling would load the server."""

    def __init__(self, op):
        self.ready = {}
        """When each name became Ready at each generation."""
        self.deleted = set()
        threading.Thread(target=self._follow, args=(op,), daemon=True).start()

    def until_ready(self, names, generation=1):
        for name in names:
            eventually(lambda key=(name, generation): self.ready.get(key), f"{name} is Ready", 3600)

    def _follow(self, op):
        for event in op.api.watch(op.path("") + "?timeoutSeconds=36000"):
            name, status = event["object"]["metadata"]["name"], event["object"].get("status", {})
            if event["type"] == "DELETED":
                self.deleted.add(name)
            for condition in status.get("conditions", ()):
                if (condition["type"], condition["status"]) == ("Ready", "True"):
                    self.ready.setdefault((name, status["observedGeneration"]), time.monotonic())


def logged(op, message):
    lines = (line for line in op.log.split("\n")[:-1] if f'"{message}"' in line)
    return [json.loads(line) for line in lines]


class Report:
    """Prints figures against their targets. `code` is 1 if one was missed."""

    def __init__(self):
        self.code = 0

    def row(self, what, value, at_most=None, at_least=None):
        target = f"at most {at_most}" if at_most is not None else ""
        target = f"at least {at_least}" if at_least is not None else target
        missed = (at_most is not None and value > at_most) or (
            at_least is not None and value < at_least
        )
        self.code |= missed
        print(f"{what:<58}{value:>9.2f}  {target}{'  MISSED' * missed}", flush=True)

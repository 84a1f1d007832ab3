"""Keeping hold of a run's processes, including those that leave their session or parent."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Have descendants whose parent ends become our children, and not those of init."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants(ancestor: int) -> None:
    """One pass. A process that forks meanwhile leaves a child for the next."""
    children = _children()
    pending = list(children[ancestor])
    while pending:
        pid = pending.pop()
        pending += children[pid]
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def end_descendants() -> None:
    with suppress(ChildProcessError):
        while True:
            kill_descendants(os.getpid())
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def wait_for_children() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()


def reap_supervisors() -> list[int]:
    """In the parent: collect the children that have ended, and kill what a killed one left.

    Returns those that did not end well.
    """
    killed = []
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[1]:
                killed.append(ended[0])
    for child in _children()[os.getpid()] if killed else ():
        with suppress(OSError):
            if os.getsid(child) != os.getsid(0):  # only supervisors stay in our session
                kill_descendants(child)
                os.kill(child, signal.SIGKILL)
    return killed


def _children() -> dict[int, list[int]]:
    children = defaultdict(list)
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with suppress(OSError, IndexError):
                stat = Path(f"/proc/{pid}/stat").read_bytes()
                children[int(stat.rpartition(b")")[2].split()[1])].append(int(pid))
    else:
        for row in subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="]).splitlines():
            children[int(row.split()[1])].append(int(row.split()[0]))
    return children

"""Waiting for a condition rather than for a fixed time."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(probe: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """Return the probe's first truthy answer, or raise AssertionError at the deadline."""
    deadline = time.monotonic() + seconds
    pause = 0.02
    while not (answer := probe()):
        if time.monotonic() >= deadline:
            raise AssertionError(f"not within {seconds:g} s: {what}")
        time.sleep(pause)
        pause = min(pause * 1.2, 0.2)
    return answer

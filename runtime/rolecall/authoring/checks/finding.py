"""What a check reports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from rolecall.config.yaml_file import Problem, Problems

Level = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    level: Level
    """An error stops something from working. A note is a difference from ansible-operator."""
    problem: Problem


def error(problem: Problem) -> Finding:
    return Finding("error", problem)


def warning(problem: Problem) -> Finding:
    return Finding("warning", problem)


def note(problem: Problem) -> Finding:
    return Finding("note", problem)


def surviving(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A file that cannot be read ends the check that needs it, and no other."""
    try:
        yield from findings
    except Problems as refusal:
        yield from map(error, refusal.problems)

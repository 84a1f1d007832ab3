"""Tells a role's own writes from other people's, and slows a fight with another controller."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rolecall.core.backoff import Backoff
from rolecall.core.causes import Reason
from rolecall.core.kinds import Key
from rolecall.core.run import DELETED, Run
from rolecall.launch.run_log import log_for

_FREE_ROUNDS = 5
_FIGHT_BACKOFF = Backoff(1, 60)
_TRUCE = 30.0  # this much quiet, beyond our own delay, ends a fight


class Stir(NamedTuple):
    """A change to an object that matters to some resource."""

    reason: Reason
    uid: str
    version: str


@dataclass(frozen=True)
class _Fight:
    objects: set[Key]
    rounds: int
    delay: float
    ends: float


class Echoes:
    """The watch can report a write before the proxy has seen its answer. So what happens during
    a run is held until the run ends, when all of its writes are known."""

    def __init__(self, enqueue: Callable[[Key, Reason, float], None]) -> None:
        self._enqueue = enqueue
        self._held: dict[Key, list[Stir]] = {}
        self._own: dict[Key, set[tuple[str, str]]] = {}
        self._fights: dict[Key, _Fight] = {}

    def stirred(self, owner: Key, stir: Stir) -> None:
        if self._own.get(owner, set()) & {(stir.uid, stir.version), (stir.uid, DELETED)}:
            return
        if owner in self._held:
            self._held[owner].append(stir)
            return
        fight = self._fights.get(owner)
        fought = fight and stir.reason.behind in fight.objects and time.monotonic() < fight.ends
        self._enqueue(owner, stir.reason, fight.delay if fight and fought else 0)

    def run_started(self, run: Run) -> None:
        self._held[run.key] = []

    def run_ended(self, run: Run) -> None:
        if run.own_versions:
            self._own[run.key] = run.own_versions
        if run.reason.behind in run.changes:
            self._undid_a_change(run)
        for stir in self._held.pop(run.key):
            self.stirred(run.key, stir)

    def forget(self, owner: Key) -> None:
        self._own.pop(owner, None)
        self._fights.pop(owner, None)

    def _undid_a_change(self, run: Run) -> None:
        now, last = time.monotonic(), self._fights.get(run.key)
        rounds = last.rounds + 1 if last and now < last.ends else 1
        delay = _FIGHT_BACKOFF.delay(rounds - _FREE_ROUNDS) if rounds > _FREE_ROUNDS else 0
        self._fights[run.key] = _Fight(run.changes, rounds, delay, now + delay + _TRUCE)
        if delay:
            log_for(run.key).warning(
                "something keeps undoing what the role writes; slowing down",
                object=str(run.reason.behind),
                seconds=round(delay, 1),
            )

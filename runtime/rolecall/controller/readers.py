"""Which resources' roles read which objects, for `watchReads`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from rolecall.core.kinds import Key
from rolecall.core.run import Read


class Readers:
    def __init__(self) -> None:
        self._reads: dict[Key, set[Read]] = {}
        self._by_name: dict[str, set[Key]] = defaultdict(set)

    def add(self, owner: Key, read: Read) -> None:
        self._reads.setdefault(owner, set()).add(read)
        self._by_name[read.name].add(owner)

    def keep_only(self, owner: Key, reads: set[Read]) -> None:
        earlier = self._reads.pop(owner, set())
        for name in {read.name for read in earlier}:
            self._by_name[name].discard(owner)
            if not self._by_name[name]:
                del self._by_name[name]
        for read in earlier & reads:
            self.add(owner, read)

    def of(self, key: Key, labels: Iterable[dict[str, str] | None]) -> list[Key]:
        """`labels` are the object's before and after its change."""
        candidates = self._by_name.get(key.name, set()) | self._by_name.get("", set())
        states = list(labels)
        return [
            owner
            for owner in candidates - {key}
            if any(read.covers(key, state) for read in self._reads[owner] for state in states)
        ]

"""Watching what surrounds the resources: their children, and what their roles read."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from rolecall.config.watches import Watch, listed
from rolecall.controller.echoes import Echoes, Stir
from rolecall.controller.readers import Readers
from rolecall.controller.resources import Resources
from rolecall.controller.traces import Trace, holds_data, trace_of
from rolecall.core.causes import Cause, Reason
from rolecall.core.kinds import Json, Key, Kind
from rolecall.core.lineage import GO_BETWEENS, Parent, parents
from rolecall.core.run import Read, Run, Witness
from rolecall.kube.client import Client
from rolecall.kube.informer import Change, Informer, scopes

STATUS_DEBOUNCE = 1.0
_GENERATIONS = 4
_SYNC_SECONDS = 30


class Related(Witness):
    """A kind of children is watched from the moment that a run meets one."""

    def __init__(
        self,
        client: Client,
        watches: Mapping[Kind, Watch],
        namespaces: Sequence[str],
        resources: Resources,
        echoes: Echoes,
    ) -> None:
        self._client = client
        self._watches = watches
        self._namespaces = namespaces
        self._resources = resources
        self._echoes = echoes
        self._readers = Readers()
        self._informers: dict[str, list[Informer[Trace]]] = {}
        self._unstarted: asyncio.Queue[Informer[Trace]] = asyncio.Queue()
        self._children: dict[object, set[Key]] = {}
        self._statuses: list[tuple[Stir, tuple[Parent, ...]]] = []
        self._owner_kinds = {kind.group_kind for kind in watches}
        self._read = tuple(k for watch in watches.values() for k in watch.watch_reads)
        self._followed = tuple(k for w in watches.values() for k in w.watch_dependent_status)
        self.declared = [i for k in self._read + self._followed for i in self._watching(k.gvk)]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task((await self._unstarted.get()).run())

    def looking(self, run: Run, read: Read) -> None:
        if listed(read.kind, self._watches[run.key.kind].watch_reads):
            self._readers.add(run.key, read)

    def saw_child(self, run: Run, child: Json) -> None:
        watch, key = self._watches[run.key.kind], Key.of(child)
        wanted = _heals(watch, run.key, key) or watch.watch_dependent_status
        in_sight = any(scope.covers(key) for scope in scopes(self._namespaces))
        if wanted and in_sight and is_tracked(watch, key.kind):
            for informer in self._watching(key.kind):
                informer.expect(child)
            between = GO_BETWEENS.get(key.kind.group_kind)
            if between and listed(Kind("", "v1", "Pod"), watch.watch_dependent_status):
                self._watching(between)

    def keep_reads(self, owner: Key, reads: set[Read]) -> None:
        self._readers.keep_only(owner, reads)

    async def children(self, run: Run, kinds: Iterable[Kind]) -> list[Key]:
        informers = [informer for kind in kinds for informer in self._watching(kind)]
        with suppress(TimeoutError):
            async with asyncio.timeout(_SYNC_SECONDS):
                for informer in informers:
                    await informer.tried.wait()
        key = run.key
        ties = (run.uid, (key.kind.group_kind, key.namespace, key.name))
        wanted = {informer.kind for informer in informers}
        return sorted({c for tie in ties for c in self._children.get(tie, ()) if c.kind in wanted})

    def _watching(self, kind: Kind) -> list[Informer[Trace]]:
        if kind.group_kind not in self._informers:
            summarize = partial(self._summarize, kind)
            self._informers[kind.group_kind] = informers = [
                Informer(
                    self._client, kind, scope, summarize, self._changed, metadata=holds_data(kind)
                )
                for scope in scopes(self._namespaces)
            ]
            for informer in informers:
                self._unstarted.put_nowait(informer)
        return self._informers[kind.group_kind]

    def _summarize(self, kind: Kind, thing: Json) -> Trace | None:
        above, is_read = parents(thing), listed(kind, self._read)
        is_child = any(parent.group_kind in self._owner_kinds for parent in above)
        on_a_path = listed(kind, self._followed) or (
            self._followed and kind in GO_BETWEENS.values()
        )
        if is_read or is_child or (above and on_a_path):
            return trace_of(thing, kind, above, with_labels=is_read)
        return None

    def _changed(self, change: Change[Trace]) -> None:
        key, old, new = change.key, change.old, change.new
        self._index(key, old, new)
        traces = [trace for trace in (old, new) if trace]
        edited = not (old and new and old.content == new.content)
        if not edited and traces[0].status == traces[-1].status:
            return
        # A write that changes nothing is answered with the latest version, so the run takes that
        # for its own. A new status that came with it is news all the same.
        uid, version = traces[-1].uid, change.version if edited else f"{change.version}/status"
        for reader in self._readers.of(key, (trace.labels for trace in traces)):
            self._echoes.stirred(reader, Stir(Reason(Cause.READ, key), uid, version))
        stir, healed = Stir(Reason(Cause.DEPENDENT, key), uid, version), False
        for owner in self._owners(old.parents if old and edited else ()):
            if _heals(self._watches[owner.kind], owner, key):
                self._echoes.stirred(owner, stir)
                healed = True
        if listed(key.kind, self._followed) and not healed and (old or not change.initial):
            if not self._statuses:
                asyncio.get_running_loop().call_later(STATUS_DEBOUNCE, self._report_statuses)
            self._statuses.append((stir, traces[-1].parents))

    def _report_statuses(self) -> None:
        """By now the informers also know of what lies between a Pod and its resource."""
        statuses, self._statuses = self._statuses, []
        for stir, above in statuses:
            assert stir.reason.behind
            for owner in self._owners(self._ancestors(above, _GENERATIONS)):
                if listed(
                    stir.reason.behind.kind, self._watches[owner.kind].watch_dependent_status
                ):
                    self._echoes.stirred(owner, stir)

    def _owners(self, above: Iterable[Parent]) -> set[Key]:
        return {owner for parent in above for owner in self._resources.named_by(parent)}

    def _ancestors(self, above: tuple[Parent, ...], generations: int) -> Iterator[Parent]:
        for parent in above if generations else ():
            yield parent
            for informer in self._informers.get(parent.group_kind, ()):
                trace = informer.store.get(Key(informer.kind, parent.namespace, parent.name))
                if trace and trace.uid == parent.uid:
                    yield from self._ancestors(trace.parents, generations - 1)

    def _index(self, key: Key, old: Trace | None, new: Trace | None) -> None:
        for tie in self._ties(old):
            self._children.get(tie, set()).discard(key)
            if not self._children.get(tie):
                self._children.pop(tie, None)
        for tie in self._ties(new):
            self._children.setdefault(tie, set()).add(key)

    def _ties(self, trace: Trace | None) -> list[object]:
        ours = (p for p in (trace.parents if trace else ()) if p.group_kind in self._owner_kinds)
        return [parent.uid or parent[:3] for parent in ours]


def is_tracked(watch: Watch, kind: Kind) -> bool:
    """Events expire by themselves, and are no part of what a role keeps."""
    return kind.kind != "Event" and not listed(kind, watch.blacklist)


def _heals(watch: Watch, owner: Key, child: Key) -> bool:
    in_scope = child.namespace or not owner.namespace or watch.watch_cluster_scoped_resources
    return watch.watch_dependent_resources and bool(in_scope) and is_tracked(watch, child.kind)

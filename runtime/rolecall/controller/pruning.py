"""Deleting the children that a role no longer asks for."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, replace
from functools import partial

from rolecall.config.watches import Watch, listed
from rolecall.controller.events import Events
from rolecall.controller.related import Related, is_tracked
from rolecall.controller.writer import Writer
from rolecall.core.kinds import Json, Key, Kind, annotation
from rolecall.core.lineage import CHILD_KINDS, MADE_BY_SCHEDULE, is_kept, parents
from rolecall.core.outcome import Outcome
from rolecall.core.run import DELETED, Run
from rolecall.kube.client import Client
from rolecall.kube.errors import ApiError, patiently
from rolecall.launch.run_log import log_for

# What holds data, or takes other objects with it.
PRECIOUS = (
    "PersistentVolumeClaim",
    "Secret",
    "Namespace",
    "CustomResourceDefinition.apiextensions.k8s.io",
)
_MAX_KINDS = 100
_ENTRY = re.compile(r"(?:([a-z0-9][-a-z0-9.]*)/)?([a-z][-a-z0-9]*)/([A-Za-z][-A-Za-z0-9]*)")
_TRIES = 5


@dataclass(frozen=True)
class Pruner:
    client: Client
    related: Related
    events: Events

    async def after(self, run: Run, watch: Watch, writer: Writer, outcome: Outcome) -> Outcome:
        """A child that cannot be deleted turns the outcome into a failure."""
        try:
            kinds = {kind for kind in prunable_kinds(run, watch) if await self._is_served(kind)}
            await writer.metadata(partial(_remember_kinds, kinds))
            if outcome.succeeded:
                for child in _unnamed(run, await self.related.children(run, kinds)):
                    await self._prune(run, child)
        except ApiError as error:
            return replace(outcome, failure=outcome.failure or f"could not prune: {error}")
        return outcome

    async def _is_served(self, kind: Kind) -> bool:
        """A kind or a version can leave the cluster, and anyone may edit the annotation."""
        try:
            return (await self.client.discovery.resource(kind)).is_stored
        except ApiError as error:
            if error.status == 404:
                return False
            raise

    async def _prune(self, run: Run, key: Key) -> None:
        """A child that changes under our hands, as by its status, is judged again."""
        for tries_left in reversed(range(_TRIES)):
            try:
                async for child in unwanted(self.client, run, [key]):
                    await self._delete(run, child)
                return
            except ApiError as error:
                if error.status != 409 or not tries_left:
                    raise

    async def _delete(self, run: Run, child: Json) -> None:
        key, metadata = Key.of(child), child["metadata"]
        if not run.permitted():
            return
        run.own_versions.add((metadata["uid"], DELETED))
        exactly = {name: metadata[name] for name in ("uid", "resourceVersion")}
        try:
            await self.client.delete(key, **exactly)
        except ApiError as error:
            if error.status == 404:
                return
            raise
        log_for(run.key).info("pruned a child", job=run.ident, object=str(key))
        await self.events.record(run, "Pruned", f"Deleted {key}", warning=False)


def prunable_kinds(run: Run, watch: Watch) -> set[Kind]:
    """Those of this run, and those of earlier runs, which the resource's annotation remembers."""
    entries = (annotation(run.resource, CHILD_KINDS) or "").split(",")[:_MAX_KINDS]
    earlier = {Kind(*found.groups("")) for found in map(_ENTRY.fullmatch, entries) if found}
    return {
        kind
        for kind in earlier | run.child_kinds
        if is_tracked(watch, kind)
        and (kind.group_kind not in PRECIOUS or listed(kind, watch.prune_also))
    }


def _remember_kinds(kinds: set[Kind], metadata: Json) -> Json | None:
    """The patch that lets a later process find children of a kind that the role has dropped."""
    text = ",".join(sorted(f"{kind.api_version}/{kind.kind}" for kind in kinds))
    known = (metadata.get("annotations") or {}).get(CHILD_KINDS, "")
    return {"annotations": {CHILD_KINDS: text or None}} if text != known else None


async def unwanted(client: Client, run: Run, children: Iterable[Key]) -> AsyncIterator[Json]:
    """Each is read afresh, since a cache can be behind and a deletion cannot be undone."""
    for key in _unnamed(run, children):
        child = await patiently(partial(client.get, key))
        if child and _is_ours_alone(run, child):
            yield child


def _unnamed(run: Run, children: Iterable[Key]) -> list[Key]:
    named = {(key.kind.group_kind, key.namespace, key.name) for key in run.writes}
    named |= {(read.kind.group_kind, read.namespace, read.name) for read in run.reads}
    return [key for key in children if (key.kind.group_kind, key.namespace, key.name) not in named]


def _is_ours_alone(run: Run, child: Json) -> bool:
    above = parents(child)
    spared = is_kept(child) or annotation(child, MADE_BY_SCHEDULE)
    leaving = "deletionTimestamp" in child["metadata"]
    return bool(above) and all(p.is_(run.key, run.uid) for p in above) and not (spared or leaving)

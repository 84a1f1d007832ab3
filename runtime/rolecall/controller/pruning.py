"""Deleting the children that a role no longer asks for."""

from __future__ import annotations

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
_PRECIOUS = (
    "PersistentVolumeClaim",
    "Secret",
    "Namespace",
    "CustomResourceDefinition.apiextensions.k8s.io",
)
_MAX_KINDS = 100


@dataclass(frozen=True)
class Pruner:
    client: Client
    related: Related
    events: Events

    async def after(self, run: Run, watch: Watch, writer: Writer, outcome: Outcome) -> Outcome:
        """A child that cannot be deleted turns the outcome into a failure."""
        kinds = prunable_kinds(run, watch)
        try:
            await writer.metadata(partial(_remember_kinds, kinds))
            if outcome.succeeded:
                children = await self.related.children(run, kinds)
                async for child in unwanted(self.client, run, children):
                    await self._delete(run, child)
        except ApiError as error:
            return replace(outcome, failure=outcome.failure or f"could not prune: {error}")
        return outcome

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
    names = (entry.rpartition("/") for entry in entries)
    earlier = {Kind.of({"apiVersion": api, "kind": kind}) for api, _, kind in names if api and kind}
    return {
        kind
        for kind in earlier | run.child_kinds
        if is_tracked(watch, kind)
        and (kind.group_kind not in _PRECIOUS or listed(kind, watch.prune_also))
    }


def _remember_kinds(kinds: set[Kind], metadata: Json) -> Json | None:
    """The patch that lets a later process find children of a kind that the role has dropped."""
    text = ",".join(sorted(f"{kind.api_version}/{kind.kind}" for kind in kinds))
    known = (metadata.get("annotations") or {}).get(CHILD_KINDS, "")
    return {"annotations": {CHILD_KINDS: text or None}} if text != known else None


async def unwanted(client: Client, run: Run, children: Iterable[Key]) -> AsyncIterator[Json]:
    """Each is read afresh, since a cache can be behind and a deletion cannot be undone."""
    named = {(key.kind.group_kind, key.namespace, key.name) for key in run.writes}
    named |= {(read.kind.group_kind, read.namespace, read.name) for read in run.reads}
    for key in children:
        if (key.kind.group_kind, key.namespace, key.name) not in named:
            child = await patiently(partial(client.get, key))
            if child and _is_ours_alone(run, child):
                yield child


def _is_ours_alone(run: Run, child: Json) -> bool:
    above = parents(child)
    spared = is_kept(child) or annotation(child, MADE_BY_SCHEDULE)
    leaving = "deletionTimestamp" in child["metadata"]
    return bool(above) and all(p.is_(run.key, run.uid) for p in above) and not (spared or leaving)

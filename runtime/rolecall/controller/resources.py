"""The watched resources: which exist, and which of their changes call for a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from rolecall.config.watches import Watch
from rolecall.controller.annotations import PERIOD, is_paused
from rolecall.controller.schedules import stored_times
from rolecall.core import conditions
from rolecall.core.causes import Cause, Reason
from rolecall.core.documents import digest, without
from rolecall.core.kinds import Json, Key, Kind, annotation
from rolecall.core.lineage import CHILD_KINDS, Parent
from rolecall.kube.client import Client
from rolecall.kube.informer import Change, Informer, scopes


@dataclass(frozen=True, slots=True)
class Summary:
    """All that is cached of a resource. A run reads the resource itself afresh."""

    version: str
    uid: str
    wishes: bytes
    """A digest of what a run must see."""
    deleting: bool
    guarded: bool
    """Whether it has our finalizer."""
    overdue: bool
    timers: tuple[tuple[str, datetime], ...]


class Resources:
    def __init__(
        self,
        client: Client,
        watches: Mapping[Kind, Watch],
        namespaces: Sequence[str],
        on_change: Callable[[Change[Summary]], None],
    ) -> None:
        self._kinds = list(watches)
        self.informers = [
            Informer(
                client,
                watch.gvk,
                scope,
                partial(_summarize, watch),
                on_change,
                selector=str(watch.selector.parsed),
            )
            for watch in watches.values()
            for scope in scopes(namespaces)
        ]

    def get(self, key: Key) -> Summary | None:
        return next((i.store[key] for i in self.informers if key in i.store), None)

    def __iter__(self) -> Iterator[tuple[Key, Summary]]:
        for informer in self.informers:
            yield from informer.store.items()

    def named_by(self, parent: Parent) -> Iterator[Key]:
        for kind in self._kinds:
            if kind.group_kind == parent.group_kind:
                for key in {Key(kind, parent.namespace, parent.name), Key(kind, "", parent.name)}:
                    if (summary := self.get(key)) and parent.is_(key, summary.uid):
                        yield key


def reason_for(change: Change[Summary]) -> Reason | None:
    old, new = change.old, change.new
    if new is None:
        return None
    if old is None or old.uid != new.uid:
        return at_startup(new) if change.initial else Reason(Cause.CREATED)
    if new.deleting:
        is_news = not old.deleting or old.wishes != new.wishes
        return Reason(Cause.DELETED) if is_news and new.guarded else None
    if old.wishes != new.wishes or (old.guarded and not new.guarded):
        return Reason(Cause.UPDATED)
    return None


def at_startup(summary: Summary) -> Reason:
    return Reason(Cause.STARTUP, overdue=summary.overdue or summary.deleting)


def _summarize(watch: Watch, resource: Json) -> Summary:
    metadata = resource["metadata"]
    seen = conditions.observed_generation(resource)
    never_ran = not conditions.find(resource.get("status"), "Failure")
    return Summary(
        version=metadata["resourceVersion"],
        uid=metadata["uid"],
        wishes=digest(_wishes(watch, resource)),
        deleting="deletionTimestamp" in metadata,
        guarded=bool(watch.finalizer and watch.finalizer.name in metadata.get("finalizers", ())),
        overdue=watch.manage_status
        and (never_ran or seen not in (None, metadata.get("generation"))),
        timers=stored_times(watch, resource),
    )


def _wishes(watch: Watch, resource: Json) -> list[object]:
    metadata = resource["metadata"]
    annotations = without(metadata.get("annotations"), CHILD_KINDS)
    if "generation" in metadata:
        steering = [is_paused(resource), annotation(resource, PERIOD)]
        return [
            metadata["generation"],
            annotations if watch.watch_annotations_changes else steering,
        ]
    # With no generation to go by, any change counts but those that we make.
    ours = ("status",) if watch.manage_status or watch.schedules else ()
    content = without(resource, "apiVersion", "kind", "metadata", *ours)
    return [content, annotations, metadata.get("labels"), metadata.get("ownerReferences")]

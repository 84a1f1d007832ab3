"""From the calls that roles made, and the operator's own needs, to RBAC rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rolecall.config.watches import Watch, listed
from rolecall.controller.pruning import PRECIOUS
from rolecall.controller.related import is_tracked
from rolecall.core.kinds import Json, Kind
from rolecall.core.lineage import GO_BETWEENS
from rolecall.core.run import Call

_VERBS = ("get", "list", "watch", "create", "update", "patch", "delete", "deletecollection")
_FOLLOW = ("list", "watch")
_STREAMS = ("exec", "attach", "portforward")


class Need(NamedTuple):
    kind: Kind
    verbs: tuple[str, ...]
    subresource: str = ""


class Right(NamedTuple):
    group: str
    resource: str
    verb: str


def operator_needs(watch: Watch, children: set[Kind]) -> Iterator[Need]:
    """What the operator itself does for one watch, whose role made children of these kinds."""
    yield Need(watch.gvk, ("get", *_FOLLOW, "patch"))
    yield Need(watch.gvk, ("get", "update", "patch"), "status")
    yield Need(Kind("", "v1", "Event"), ("create", "patch"))
    for reference in (*watch.watch_reads, *watch.watch_dependent_status):
        yield Need(reference.gvk, _FOLLOW)
    for kind in children:
        if not is_tracked(watch, kind):
            continue
        if watch.watch_dependent_resources or watch.watch_dependent_status:
            yield Need(kind, _FOLLOW)
        # A server-side apply is a patch, but makes a new object only with the right to create.
        yield Need(kind, ("create",))
        if _reaches_pods(watch, kind):
            yield Need(GO_BETWEENS[kind.group_kind], _FOLLOW)
        if watch.prune and kind.group_kind not in PRECIOUS:
            yield Need(kind, ("get", *_FOLLOW, "delete"))
    for reference in watch.prune_also if watch.prune else ():
        yield Need(reference.gvk, ("get", *_FOLLOW, "delete"))


def _reaches_pods(watch: Watch, kind: Kind) -> bool:
    pods = listed(Kind("", "v1", "Pod"), watch.watch_dependent_status)
    return pods and kind.group_kind in GO_BETWEENS


def rights(calls: Iterable[Call], needs: Iterable[Need], plurals: Mapping[Kind, str]) -> set[Right]:
    """A need of a kind that has no plural is left out."""
    found = set()
    for call in calls:
        resource = "/".join(filter(None, (call.resource, call.subresource)))
        # A stream is a `get` over WebSocket and a `create` over SPDY; newer servers ask for both.
        verbs = ("get", "create") if call.subresource in _STREAMS else (call.verb,)
        found |= {Right(call.group, resource, verb) for verb in verbs if call.resource}
    for need in needs:
        if plural := plurals.get(need.kind):
            resource = "/".join(filter(None, (plural, need.subresource)))
            found |= {Right(need.kind.group, resource, verb) for verb in need.verbs}
    return found


def rules(granted: Iterable[Right]) -> list[Json]:
    """One rule for the resources of a group that have the same verbs, in a stable order."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for right in granted:
        verbs.setdefault((right.group, right.resource), set()).add(right.verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), wanted in sorted(verbs.items()):
        ordered = (*(v for v in _VERBS if v in wanted), *sorted(wanted.difference(_VERBS)))
        resources.setdefault((group, ordered), []).append(resource)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(ordered)}
        for (group, ordered), names in resources.items()
    ]

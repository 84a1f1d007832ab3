"""Filling in a run's record from what passes through the proxy."""

from __future__ import annotations

from rolecall.core.documents import decode
from rolecall.core.kinds import Json, Key, Kind, dig
from rolecall.core.lineage import belongs_to
from rolecall.core.run import DELETED, Run
from rolecall.proxy.target import RequestTarget


def objects_in(raw: bytes) -> list[Json]:
    """The objects in an answer, a list or a watch event."""
    try:
        answer = decode(raw)
    except ValueError:
        return []
    things = [dig(answer, "object") if dig(answer, "metadata") is None else answer]
    if str(dig(answer, "kind")).endswith("List") and isinstance(answer.get("items"), list):
        things = answer["items"]
    return [thing for thing in things if isinstance(dig(thing, "metadata"), dict)]


def record_answer(run: Run, target: RequestTarget, kind: Kind, raw: bytes) -> list[Json]:
    """Take in a successful answer, and return its objects."""
    if target.verb == "list" and not target.is_secret and not _may_hold_a_child(run, raw):
        return []  # spares decoding a long list of strangers
    things = objects_in(raw)
    for thing in things:
        if target.is_secret:
            run.secrets.learn(thing)
        if target.subresource == "token":
            run.secrets.add(dig(thing, "status", "token") or "")
        if not target.is_read:
            _record_write(run, target, kind, thing)
        metadata = thing["metadata"]
        if "uid" in metadata and "resourceVersion" in metadata:
            run.seen_versions[metadata["uid"]] = metadata["resourceVersion"]
        if target.verb in ("delete", "deletecollection") or target.subresource:
            continue
        if belongs_to(thing, run.key, run.uid) and thing.get("kind", kind.kind) == kind.kind:
            run.child_kinds.add(kind)
            run.witness.saw_child(run, thing | {"apiVersion": kind.api_version, "kind": kind.kind})
    return things


def _record_write(run: Run, target: RequestTarget, kind: Kind, thing: Json) -> None:
    # The answer to a deletion is the object if it lingers, and otherwise a Status that names it.
    about = dig(thing, "details") if thing.get("kind") == "Status" else thing["metadata"]
    uid, version = dig(about, "uid"), dig(about, "resourceVersion")
    key = Key(kind, target.namespace, target.name or dig(about, "name") or "")
    run.writes.add(key)
    if target.verb in ("delete", "deletecollection"):
        version = DELETED
    if uid and version and run.seen_versions.get(uid) != version:
        run.changes.add(key)
        run.own_versions.add((uid, version))
        if target.subresource == "status":  # how the controller names a change of status alone
            run.own_versions.add((uid, f"{version}/status"))


def _may_hold_a_child(run: Run, raw: bytes) -> bool:
    return run.uid.encode() in raw or f'"{run.key.namespace}/{run.key.name}"'.encode() in raw

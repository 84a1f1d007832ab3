"""How a child says whose it is: an owner reference, or annotations where it cannot have one."""

from __future__ import annotations

from typing import NamedTuple

from rolecall.core.kinds import Json, Key, Kind, annotation, dig

OWNER = "operator-sdk/primary-resource"
OWNER_TYPE = "operator-sdk/primary-resource-type"
KEEP = "rolecall/keep"
MADE_BY_SCHEDULE = "rolecall/schedule"
CHILD_KINDS = "rolecall/child-kinds"

# What stands between a child and its Pods.
GO_BETWEENS = {
    "Deployment.apps": Kind("apps", "v1", "ReplicaSet"),
    "CronJob.batch": Kind("batch", "v1", "Job"),
}


class Parent(NamedTuple):
    group_kind: str
    namespace: str
    """For a reference, the child's namespace, though the parent may be cluster-scoped."""
    name: str
    uid: str
    """Empty where the child is tied by annotations."""

    def is_(self, key: Key, uid: str) -> bool:
        if self.uid:
            return self.uid == uid
        return self[:3] == (key.kind.group_kind, key.namespace, key.name)


def parents(child: Json) -> tuple[Parent, ...]:
    namespace = dig(child, "metadata", "namespace") or ""
    found = [
        Parent(Kind.of(reference).group_kind, namespace, reference["name"], reference["uid"])
        for reference in dig(child, "metadata", "ownerReferences") or ()
    ]
    if (owner := annotation(child, OWNER)) and (owner_type := annotation(child, OWNER_TYPE)):
        namespace, _, name = owner.rpartition("/")
        found.append(Parent(owner_type, namespace, name, ""))
    return tuple(found)


def belongs_to(child: Json, key: Key, uid: str) -> bool:
    return any(parent.is_(key, uid) for parent in parents(child))


def is_kept(child: Json) -> bool:
    return annotation(child, KEEP) == "true"

"""config/rbac against what the operator itself needs. What roles need only a run can tell."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rolecall.authoring.checks.finding import Finding, warning
from rolecall.authoring.project import Project, objects_in
from rolecall.config.watches import Watch
from rolecall.core.kinds import Kind, dig

Need = tuple[tuple[str | int, ...], Kind, str, tuple[str, ...]]
"""The key that asks for it, the kind, the subresource and the verbs."""


def check_rights(project: Project) -> Iterator[Finding]:
    objects = [each.data for path in project.manifests("rbac") for each in objects_in(path)]
    bound = {(dig(each, "roleRef", "kind"), dig(each, "roleRef", "name")) for each in objects}
    roles = [each for each in objects if (each["kind"], dig(each, "metadata", "name")) in bound]
    if not roles:
        return
    rules = [rule for role in roles for rule in _list(role.get("rules"))]
    for watch in project.watches:
        for key, kind, subresource, verbs in _needs(watch):
            resource = project.plural(kind) + subresource
            if lacking := [
                verb for verb in verbs if not _allows(rules, kind.group, resource, verb)
            ]:
                why = f"config/rbac does not grant {', '.join(lacking)} on {resource}"
                yield warning(project.problem(watch, key, f"{why}: run `rolecall generate rbac`"))


def _needs(watch: Watch) -> Iterator[Need]:
    yield ("kind",), watch.gvk, "", ("get", "list", "watch")
    if watch.finalizer:
        yield ("finalizer",), watch.gvk, "", ("patch",)
    if watch.manage_status or watch.schedules:
        yield ("kind",), watch.gvk, "/status", ("update",)
    watching = {
        "watchReads": watch.watch_reads,
        "watchDependentStatus": watch.watch_dependent_status,
    }
    for key, kinds in watching.items():
        for index, kind in enumerate(kinds):
            yield (key, index), kind.gvk, "", ("list", "watch")
    for index, kind in enumerate(watch.prune_also):
        yield ("pruneAlso", index), kind.gvk, "", ("list", "delete")


def _allows(rules: list[Any], group: str, resource: str, verb: str) -> bool:
    wanted = {
        "apiGroups": (group, "*"),
        "resources": (resource, "*", f"*/{resource.partition('/')[2]}"),
        "verbs": (verb, "*"),
    }
    return any(
        all(any(each in _list(dig(rule, key)) for each in any_of) for key, any_of in wanted.items())
        for rule in rules
        if not dig(rule, "resourceNames")
    )


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []

"""What playbooks and task files say, as far as it can be known without running them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rolecall.authoring.project import read_one
from rolecall.config.lookup import Lookup
from rolecall.config.yaml_file import Document, Problem
from rolecall.core.kinds import Json, dig
from rolecall.core.target import Target

_TASK_LISTS = ("pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always")


@dataclass(frozen=True)
class Entry:
    """A play, a block or a task."""

    document: Document
    place: tuple[str | int, ...]
    data: Json

    def problem(self, message: str) -> Problem:
        return Problem(self.document.file, self.document.line(*self.place), "", message)

    def arguments(self, *modules: str) -> Any:
        """What it passes to one of these modules, under any collection's name."""
        return next((v for k, v in self.data.items() if str(k).split(".")[-1] in modules), None)

    def named(self, parameter: str, *modules: str) -> str | None:
        """A parameter that can also be given bare, unless it is only known in a run."""
        given = self.arguments(*modules)
        return plain(given.get(parameter) if isinstance(given, dict) else given)

    def roles(self) -> list[str]:
        listed = self.data.get("roles") or self.data.get("dependencies")
        names = [
            plain(item.get("role", item.get("name")) if isinstance(item, dict) else item)
            for item in (listed if isinstance(listed, list) else ())
        ]
        return list(filter(None, [*names, self.named("name", "import_role", "include_role")]))


def plain(value: Any) -> str | None:
    """Text with no template in it, and not in the form `key=value`."""
    simple = isinstance(value, str) and not any(mark in value for mark in ("{{", "{%", "="))
    return value.strip() if simple else None


def entries(document: Document | None) -> Iterator[Entry]:
    def walk(items: Any, place: tuple[str | int, ...]) -> Iterator[Entry]:
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if document and isinstance(item, dict):
                yield Entry(document, (*place, index), item)
                for key in _TASK_LISTS:
                    yield from walk(item.get(key), (*place, index, key))

    return walk(document and document.data, ())


def find_role(name: str, near: Path, lookup: Lookup) -> Path | None:
    """`near` is the folder of the playbook, or that of the role's neighbours."""
    try:
        beside = (near / "roles" / name, near / name)
        return next((p.resolve() for p in beside if p.is_dir()), None) or lookup.role(name).path
    except (ValueError, OSError):
        return None


def roles_of(target: Target, lookup: Lookup) -> list[Path]:
    """The role itself, or those that a playbook and the playbooks that it imports name."""
    if target.type == "role":
        return [target.path]
    playbooks, roles = [target.path.resolve()], []
    for playbook in playbooks:
        for entry in entries(read_one(playbook)):
            roles += [find_role(name, playbook.parent, lookup) for name in entry.roles()]
            imported = entry.named("file", "import_playbook")
            if imported and (path := (playbook.parent / imported).resolve()) not in playbooks:
                playbooks.append(path)
    return list(dict.fromkeys(filter(None, roles)))


def role_file(role: Path, stem: str) -> Path | None:
    """Such as `meta/main`, with any extension that Ansible reads."""
    paths = (role / f"{stem}{extension}" for extension in (".yml", ".yaml", ".json", ""))
    return next((path for path in paths if path.is_file()), None)


def argument_specs(role: Path) -> Document | None:
    """The file that specifies the role's `main` entry point."""
    path = role_file(role, "meta/argument_specs") or role_file(role, "meta/main")
    document = read_one(path) if path else None
    return document if document and dig(document.data, "argument_specs", "main") else None

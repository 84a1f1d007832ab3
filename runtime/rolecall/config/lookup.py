"""Finding the role or playbook that a watch names."""

from __future__ import annotations

import configparser
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rolecall.core.target import Target

_DEFAULT_COLLECTIONS = "~/.ansible/collections:/usr/share/ansible/collections"
_DEFAULT_CONFIGS = "~/.ansible.cfg:/etc/ansible/ansible.cfg"


@dataclass(frozen=True)
class Lookup:
    project: Path
    """What relative paths start from."""
    env: Mapping[str, str]

    def playbook(self, name: str) -> Target:
        path = (self.project / name).absolute()
        if not path.is_file():
            raise ValueError(f"the playbook {name!r} was not found at {path}")
        return Target("playbook", path)

    def role(self, name: str) -> Target:
        places = list(dict.fromkeys(place.absolute() for place in self._role_places(name)))
        for place in places:
            if place.is_dir():
                return Target("role", place)
        raise ValueError(f"the role {name!r} was not found at {', '.join(map(str, places))}")

    def _role_places(self, name: str) -> list[Path]:
        places = []
        if len(parts := name.split(".")) == 3 and "/" not in name:
            inside = Path("ansible_collections", parts[0], parts[1], "roles", parts[2])
            places += [root / inside for root in self._collection_roots()]
        for root in self._paths(self.env.get("ANSIBLE_ROLES_PATH", "")):
            places += [root / name, root / "roles" / name]
        return [*places, self.project / "roles" / name, self.project / name]

    def _collection_roots(self) -> list[Path]:
        roots = (
            self._paths(self.env.get("ANSIBLE_COLLECTIONS_PATH", ""))
            or self._configured_collections()
            or self._paths(_DEFAULT_COLLECTIONS)
        )
        roots = [root.parent if root.name == "ansible_collections" else root for root in roots]
        return roots + [Path(p) for p in sys.path if Path(p, "ansible_collections").is_dir()]

    def _configured_collections(self) -> list[Path]:
        config = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";",))
        # A run starts in a folder of its own, so the project's ansible.cfg is not among these.
        named = self._paths(self.env.get("ANSIBLE_CONFIG", ""))
        files = [path / "ansible.cfg" if path.is_dir() else path for path in named]
        for file in files + self._paths(_DEFAULT_CONFIGS):
            with suppress(configparser.Error, UnicodeError):  # Ansible reports it, in its own words
                if config.read(file, "utf-8-sig"):
                    paths = config.get("defaults", "collections_path", fallback="")
                    return _paths_from(file.parent, paths)
        return []

    def _paths(self, joined: str) -> list[Path]:
        return _paths_from(self.project, joined)


def _paths_from(folder: Path, joined: str) -> list[Path]:
    return [folder / Path(path).expanduser() for path in joined.split(":") if path]

"""What is the same for all runs: Ansible's configuration, its inventory and its arguments."""

from __future__ import annotations

import configparser
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rolecall.core.target import Target
from rolecall.engine.host.stamps import Stamps

OUR_COLLECTIONS = Path(__file__).parents[2] / "collections"
_INVENTORY = (
    "localhost ansible_connection=local ansible_python_interpreter={{ansible_playbook_python}}\n"
)
# These default to folders in HOME, which may be read-only: variable, and key in ansible.cfg.
_SCRATCH = {"ANSIBLE_REMOTE_TMP": "remote_tmp", "ANSIBLE_ASYNC_DIR": "async_dir"}


@dataclass(frozen=True)
class Installation:
    engine: str
    root: Path
    project: Path
    targets: tuple[Target, ...]
    ansible_args: str
    inventory: Path
    roles_path: tuple[str, ...]
    """As configured, and then the project's own."""
    scratch_variables: tuple[str, ...]
    """Those to point at a run's own folder."""
    stamps: Stamps

    @classmethod
    def find(cls, root: Path) -> Installation:
        """Read the operator's brief, and complete this process's environment to match."""
        brief = json.loads((root / "brief.json").read_text())
        project, env = Path(brief["project"]), os.environ
        # Like a run, we work in an empty folder, so the project's ansible.cfg is not picked up.
        (root / "empty").mkdir(exist_ok=True)
        os.chdir(root / "empty")
        for name in ("ANSIBLE_CONFIG", "ANSIBLE_INVENTORY"):
            if env.get(name):
                env[name] = str(_absolute(env[name], project))
        hosts = root / "inventory/hosts.ini"  # with no suffix, each run would first try it as YAML
        if not env.get("ANSIBLE_INVENTORY") and not hosts.exists():
            hosts.parent.mkdir(exist_ok=True)
            hosts.write_text(_INVENTORY)

        stamps = Stamps()
        config = _Config(stamps, project)
        collections = config.paths("COLLECTIONS_PATH", "collections")
        real = [Path(p, "ansible_collections/operator_sdk/util") for p in (*collections, *sys.path)]
        for path in real:
            stamps.add(path)
        if not any(path.is_dir() for path in real):
            collections.append(str(OUR_COLLECTIONS))
        env["ANSIBLE_COLLECTIONS_PATH"] = os.pathsep.join(collections)
        roles = tuple(dict.fromkeys([*config.paths("ROLES_PATH", "roles"), str(project / "roles")]))
        env["ANSIBLE_ROLES_PATH"] = os.pathsep.join(roles)

        scratch = [v for v, key in _SCRATCH.items() if v not in env and not config.value(key)]
        if "ANSIBLE_REMOTE_TEMP" in env:
            scratch = [name for name in scratch if name != "ANSIBLE_REMOTE_TMP"]
        arguments = brief["ansible_args"]
        if len(arguments) > 1 and arguments[0] == arguments[-1] == "'":
            arguments = arguments[1:-1]  # as manifests written for ansible-operator have it
        return cls(
            engine=brief["engine"],
            root=root,
            project=project,
            targets=tuple(Target(kind, Path(path)) for kind, path in brief["targets"]),
            ansible_args=arguments,
            inventory=Path(env.get("ANSIBLE_INVENTORY") or hosts),
            roles_path=roles,
            scratch_variables=("ANSIBLE_LOCAL_TEMP", *scratch),
            stamps=stamps,
        )

    @property
    def gathers_facts(self) -> bool:
        """Whether a role that is run by itself gets facts."""
        return os.environ.get("ANSIBLE_GATHERING") != "explicit"

    def changed(self) -> bool:
        return self.stamps.changed()


class _Config:
    """The few settings that we add to, found as Ansible finds them but before importing it."""

    def __init__(self, stamps: Stamps, project: Path) -> None:
        self._project = self._folder = project
        self._parser = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None)
        candidates = [_absolute("~/.ansible.cfg", project), Path("/etc/ansible/ansible.cfg")]
        if given := os.environ.get("ANSIBLE_CONFIG"):
            candidates.insert(
                0, Path(given, "ansible.cfg") if Path(given).is_dir() else Path(given)
            )
        for candidate in candidates:
            stamps.add(candidate)
            if os.access(candidate, os.R_OK):
                self._folder = candidate.parent
                with suppress(configparser.Error, UnicodeError):  # each run will say what is wrong
                    self._parser.read(candidate, encoding="utf-8")
                break

    def value(self, key: str) -> str | None:
        return self._parser.get("defaults", key, fallback=None)

    def paths(self, setting: str, folder: str) -> list[str]:
        # Before 2.19, ANSIBLE_COLLECTIONS_PATHS and collections_paths are read as well.
        names = (setting, f"{setting}S") if folder == "collections" else (setting,)
        given = [(os.environ.get(f"ANSIBLE_{name}"), self._project) for name in names]
        given += [(self.value(name.lower()), self._folder) for name in names]
        for text, base in given:
            if text:
                return [str(_absolute(part, base)) for part in text.split(os.pathsep) if part]
        home = os.environ.get("ANSIBLE_HOME") or self.value("home") or "~/.ansible"
        paths = [str(_absolute(home, self._folder) / folder), f"/usr/share/ansible/{folder}"]
        return [*paths, "/etc/ansible/roles"] if folder == "roles" else paths


def _absolute(path: str, base: Path) -> Path:
    # Path.expanduser raises for a UID that has no entry in /etc/passwd.
    return base / os.path.expanduser(os.path.expandvars(path))  # noqa: PTH111

"""The environment for roles that run on a developer's machine."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from rolecall.config.yaml_file import read_yaml
from rolecall.core.errors import UserError
from rolecall.core.kinds import dig

# kubernetes.core and helm put these above the kubeconfig that a run is given.
_DETOURS = ("K8S_AUTH_", "HELM_KUBE")


def without_detours() -> dict[str, str]:
    """Ours, less what would lead a role to the user's usual cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_DETOURS)}


def for_roles() -> dict[str, str]:
    """As `without_detours`, and roles get facts only if they would once deployed."""
    return _deployed("ANSIBLE_GATHERING") | without_detours()


def _deployed(name: str) -> dict[str, str]:
    with suppress(UserError, KeyError, TypeError):  # `rolecall validate` speaks of a broken file
        for document in read_yaml(Path("config/manager/manager.yaml")):
            for container in dig(document.data, "spec", "template", "spec", "containers") or ():
                for variable in dig(container, "env") or ():
                    if variable["name"] == name:
                        return {name: str(variable["value"])}
    return {}

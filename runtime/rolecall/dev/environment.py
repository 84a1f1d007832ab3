"""The environment for roles that run on a developer's machine."""

from __future__ import annotations

import os

# kubernetes.core and helm put these above the kubeconfig that a run is given.
_DETOURS = ("K8S_AUTH_", "HELM_KUBE")


def without_detours() -> dict[str, str]:
    """Ours, less what would lead a role to the user's usual cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_DETOURS)}

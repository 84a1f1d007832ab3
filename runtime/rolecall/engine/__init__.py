"""Running Ansible.

This package is the operator's side. `host` runs in processes of its own, and only it imports
Ansible.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rolecall.engine.interface import Engine, Setup


def make_engine(name: str, setup: Setup) -> Engine:
    """The engine called `stock` or `warm`, not yet started."""
    # Imported here to keep asyncio and the logger out of the host's processes.
    from rolecall.engine.client import Client

    if name not in ("stock", "warm"):
        raise ValueError(f"no engine is called {name!r}")
    return Client(name, setup)

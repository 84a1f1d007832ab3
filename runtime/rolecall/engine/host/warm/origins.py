"""Whose code a file is, which decides how much we may assume about it."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import ansible

from rolecall.engine.host.installation import OUR_COLLECTIONS

ANSIBLE = Path(ansible.__file__).parent
_BUILTIN = f"{ANSIBLE}/"
_COLLECTION = re.compile(r"(.*/ansible_collections/([^/]+)/([^/]+))/")


def is_builtin(path: str) -> bool:
    return path.startswith(_BUILTIN)


@cache
def released_collection(path: str) -> str | None:
    """The name of the file's collection, if that was installed from a release or is ours.

    Such code is imported ahead. A project's own code never is: it may do anything when imported.
    """
    if not (match := _COLLECTION.match(path)):
        return None
    if Path(match[1], "MANIFEST.json").exists() or is_ours(path):
        return f"{match[2]}.{match[3]}"
    return None


def is_ours(path: str) -> bool:
    return path.startswith(f"{OUR_COLLECTIONS}/")

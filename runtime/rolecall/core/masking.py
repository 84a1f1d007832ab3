"""Hiding the values of Secrets in text."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from rolecall.core.kinds import Json

MASK = "********"
SHORTEST = 4  # hiding every "1" or "no" would leave nothing to read
_SWITCHES = ("true", "True", "false", "False")  # hiding these would garble every condition
_SHORTEST_LINE = 8
_LONGEST_QUOTED = 4096  # nothing longer goes in a URL or an argument, and quoting is slow
_FEW = 200


class Secrets:
    """The values that one run has met. `mask` may be called from any thread."""

    def __init__(self, public: Iterable[str] = ()) -> None:
        self._public = frozenset((*public, *_SWITCHES))
        self._values: set[str] = set()

    def learn(self, secret: Json) -> None:
        """Take in a Secret. It may be one that a role wrote, and so be malformed."""
        for encoded in _texts(secret.get("data")):
            with suppress(ValueError):
                self.add(base64.b64decode(encoded).decode(errors="replace"))
            self._keep(encoded)
        for text in _texts(secret.get("stringData")):
            self.add(text)

    def add(self, text: str) -> None:
        """Also in the forms that it is printed in: encoded, escaped, or line by line."""
        if len(text) < SHORTEST or text in self._public:
            return
        raw = text.encode(errors="replace")
        forms = {text, text.strip(), base64.b64encode(raw).decode()}
        if len(text) <= _LONGEST_QUOTED:  # as the filters `urlencode` and `quote` leave it
            forms |= {quote(raw), text.replace("'", "'\"'\"'")}
        for _ in range(2):  # once by a role's filter, and again by Ansible as it prints
            forms |= {escaped for form in forms for escaped in _escapes(form)}
        self._keep(*forms)
        lines = (line.strip() for line in text.splitlines())
        self._keep(*(line for line in lines if len(line) >= _SHORTEST_LINE))

    def mask(self, text: str) -> str:
        values = list(self._values)
        if len(values) > _FEW:
            starts = {text[at : at + SHORTEST] for at in range(len(text))}
            values = [value for value in values if value[:SHORTEST] in starts]
        for value in sorted((value for value in values if value in text), key=len, reverse=True):
            text = text.replace(value, MASK)
        return text

    def mask_data(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self.mask_data(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self.mask_data(item) for item in data]
        return self.mask(data) if isinstance(data, str) else data

    def _keep(self, *forms: str) -> None:
        self._values.update(f for f in forms if len(f) >= SHORTEST and f not in self._public)


def _escapes(text: str) -> list[str]:
    if text.isascii() and text.isprintable() and '"' not in text and "\\" not in text:
        return []
    literals = (repr(text), json.dumps(text), json.dumps(text, ensure_ascii=False))
    return [literal[1:-1] for literal in literals]


def _texts(mapping: Any) -> list[str]:
    values = mapping.values() if isinstance(mapping, dict) else ()
    return [value for value in values if isinstance(value, str)]

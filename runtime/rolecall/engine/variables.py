"""Variables as one line of YAML that Ansible reads back exactly.

JSON would not do: it cannot mark a key as unsafe, and Ansible gives a meaning to keys such as
`__ansible_vault` in it. PyYAML's own emitter is many times slower than this.
"""

from __future__ import annotations

import json
import math
import re
from typing import Any

import yaml

from rolecall.core.kinds import Json
from rolecall.core.unsafe import Unsafe

# JSON lets these stand in a string. YAML refuses them or reads them as line breaks.
_SPECIAL = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_resolver = yaml.resolver.Resolver()


def dump_variables(variables: Json) -> bytes:
    # Ansible tries JSON first, which the document marker rules out.
    text = _SPECIAL.sub(lambda found: f"\\u{ord(found[0]):04x}", f"--- {_node(variables)}")
    return _SURROGATE.sub("\ufffd", text).encode()


def _node(value: Any) -> str:
    if isinstance(value, dict):
        # Without the `?`, a key may be only 1,024 characters long.
        return "{" + ", ".join(f"? {_node(k)} : {_node(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_node, value)) + "]"
    if isinstance(value, float):
        return f'!!float "{value!r}"' if math.isfinite(value) else yaml.safe_dump(value).split()[0]
    text = json.dumps(value, ensure_ascii=False, default=str)
    return f"!unsafe {text}" if isinstance(value, Unsafe) and not _is_literal(value) else text


def _is_literal(text: str) -> bool:
    """Under `!unsafe`, ansible-core 2.19 makes "007" a number. Such text holds no template."""
    tag: str = _resolver.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return tag != _resolver.DEFAULT_SCALAR_TAG

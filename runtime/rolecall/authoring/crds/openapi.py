"""The OpenAPI dialect of CRDs: is a schema sound, and what would the API server make of a value?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jsonschema import Draft4Validator

from rolecall.core.kinds import Json

PRESERVE = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
_EMBEDDED = "x-kubernetes-embedded-resource"
_CHECKED = (
    *("type", "enum", "required", "pattern", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_KEYWORDS = (
    *_CHECKED,
    *("title", "description", "default", "example", "externalDocs", "format", "nullable"),
    *("items", "properties", "additionalProperties", "allOf", "anyOf", "oneOf", "not"),
    *(f"x-kubernetes-{word}" for word in ("validations", "list-type", "list-map-keys", "map-type")),
    *(PRESERVE, INT_OR_STRING, _EMBEDDED),
)
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


class Fault(NamedTuple):
    path: tuple[str | int, ...]
    message: str
    unknown: bool = False
    """The field is not in the schema: kubectl refuses it, and other clients lose it."""


def field_at(schema: Json, path: str) -> Json | None:
    """The schema of `.spec.size`: empty where anything goes, None where the field would be lost."""
    for name in path.removeprefix(".").split("."):
        inner = (schema.get("properties") or {}).get(name, schema.get("additionalProperties"))
        if not isinstance(inner, dict):
            return {} if inner or schema.get(PRESERVE) else None
        schema = inner
    return schema


def example(schema: Json) -> Any:
    """A value for a user to start from: the required fields, with plain values."""
    if schema.get("type") == "object":
        fields = schema.get("properties") or {}
        return {name: example(fields.get(name, {})) for name in schema.get("required", ())}
    number = schema.get("minimum", 1)
    plain = {"integer": number, "number": number, "boolean": False, "array": []}
    choices = schema.get("enum") or [plain.get(schema.get("type", ""), "example")]
    return schema.get("default", choices[0])


def unsound(schema: Any) -> str | None:
    """Why the API server would refuse this schema. CEL rules are left for it to judge."""
    if not isinstance(schema, dict):
        return "a schema must be a mapping"
    if strange := sorted(schema.keys() - _KEYWORDS):
        return f"{strange[0]!r} is not a keyword of a CRD's schema"
    if error := next(Draft4Validator(Draft4Validator.META_SCHEMA).iter_errors(schema), None):
        return ": ".join([*map(str, error.path), error.message])
    if schema.get("type") not in _TYPES and not (schema.get(PRESERVE) or schema.get(INT_OR_STRING)):
        return f"needs a type: one of {', '.join(_TYPES)}"
    if schema.get("type") == "array" and "items" not in schema:
        return "an array needs `items`"
    if re.search(r"\(\?<?[=!]|(?<!\\)\\[1-9]", schema.get("pattern", "")):
        return "pattern: Kubernetes has no look-ahead, look-behind or back-references"
    return next(filter(None, map(unsound, _children(schema))), None) or _bad_value(schema)


def _children(schema: Json) -> list[Any]:
    others = [schema[key] for key in ("items", "additionalProperties") if key in schema]
    return [*schema.get("properties", {}).values(), *(s for s in others if s is not True)]


def _bad_value(schema: Json) -> str | None:
    if "default" in schema and (fault := next(faults(schema, schema["default"]), None)):
        return ": ".join(["default", *map(str, fault.path), fault.message])
    for choice in schema.get("enum", ()):
        if fault := next(_own_faults({"type": schema.get("type")}, choice, ()), None):
            return f"choices: {fault.message}"
    return None


def faults(schema: Json, value: Any, path: tuple[str | int, ...] = ()) -> Iterator[Fault]:
    """What is wrong with a value, once defaults are filled in. Formats and CEL are not checked."""
    if value is None and schema.get("nullable"):
        return
    if isinstance(value, dict):
        fields = schema.get("properties") or {}
        value = {name: field["default"] for name, field in fields.items() if "default" in field} | {
            name: item
            for name, item in value.items()
            if item is not None or name not in fields or fields[name].get("nullable")
        }
    yield from _own_faults(schema, value, path)
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        for index, item in enumerate(value):
            yield from faults(schema["items"], item, (*path, index))
    elif isinstance(value, dict) and schema.get("type") == "object":
        yield from _field_faults(schema, value, path)


def _field_faults(schema: Json, value: Json, path: tuple[str | int, ...]) -> Iterator[Fault]:
    fields, others = schema.get("properties") or {}, schema.get("additionalProperties")
    for name, item in value.items():
        if schema.get(_EMBEDDED) and name in ("apiVersion", "kind", "metadata"):
            continue
        if name in fields:
            yield from faults(fields[name], item, (*path, name))
        elif isinstance(others, dict):
            yield from faults(others, item, (*path, name)) if item is not None else ()
        elif not others and not schema.get(PRESERVE):
            yield Fault((*path, name), "the schema has no such field", unknown=True)


def _own_faults(schema: Json, value: Any, path: tuple[str | int, ...]) -> Iterator[Fault]:
    own = {key: schema[key] for key in _CHECKED if schema.get(key) is not None}
    if schema.get(INT_OR_STRING):
        own["type"] = ["integer", "string"]
    if isinstance(value, float) and value.is_integer() and own.get("type") == "integer":
        value = int(value)
    if "pattern" in own and not _python_reads(own["pattern"]):
        del own["pattern"]
    for error in Draft4Validator(own).iter_errors(value):
        yield Fault(path, error.message[:300])


def _python_reads(pattern: str) -> bool:
    """Go's regular expressions have forms that Python lacks or reads differently."""
    try:
        return "[:" not in pattern and bool(re.compile(pattern))
    except re.error:
        return False

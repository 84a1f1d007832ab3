"""Write fields and conditions to an object's status."""

from __future__ import annotations

import re
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster import Cluster, Json, TaskError, run
from ..module_utils.connection import CONNECTION_OPTIONS

DOCUMENTATION = """
module: k8s_status
short_description: Write an object's status
description: Merges fields and conditions into the status subresource, or replaces it.
extends_documentation_fragment: [operator_sdk.util.connection]
options:
  api_version: {type: str, default: v1, aliases: [api, version], description: Group and version.}
  kind: {type: str, required: true, description: "The kind, or its plural, singular or short name."}
  name: {type: str, required: true, description: The object's name.}
  namespace: {type: str, description: "Its namespace, where the kind has one."}
  status: {type: dict, description: Fields to merge in. A null removes its field.}
  conditions:
    type: list
    elements: dict
    description: Conditions to merge in by type. One that differs only in lastTransitionTime stays.
    suboptions:
      type: {type: str, required: true, description: What the condition is about.}
      status:
        {type: str, required: true, choices: ["True", "False", Unknown], description: Its state.}
      reason: {type: str, description: One CamelCase word.}
      message: {type: str, description: A sentence for people.}
      lastHeartbeatTime: {type: str, description: An RFC 3339 time.}
      lastTransitionTime: {type: str, description: An RFC 3339 time.}
  replace: {type: bool, default: false, aliases: [force], description: Replace the whole status.}
  replace_lists:
    type: bool
    default: false
    description: Count a list as changed unless it is equal, not only when it lacks an item.
"""

EXAMPLES = """
- name: Publish the address
  operator_sdk.util.k8s_status:
    api_version: shop.example.com/v1
    kind: Store
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status: {url: "https://shop.example.com"}
    conditions: [{type: Stocked, status: "True", reason: Imported}]
"""

RETURN = """
result: {type: dict, returned: success, description: The object as it now is.}
"""

_CONDITION = {
    "type": {"type": "str", "required": True},
    "status": {"type": "str", "required": True, "choices": ["True", "False", "Unknown"]},
    "reason": {"type": "str"},
    "message": {"type": "str"},
    "lastHeartbeatTime": {"type": "str"},
    "lastTransitionTime": {"type": "str"},
}
_OPTIONS = {
    **CONNECTION_OPTIONS,
    "api_version": {"type": "str", "default": "v1", "aliases": ["api", "version"]},
    "kind": {"type": "str", "required": True},
    "name": {"type": "str", "required": True},
    "namespace": {"type": "str"},
    "status": {"type": "dict"},
    "conditions": {"type": "list", "elements": "dict", "options": _CONDITION},
    "replace": {"type": "bool", "default": False, "aliases": ["force"]},
    "replace_lists": {"type": "bool", "default": False},
}

_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d:\d\d)"
_FORMATS = {
    "reason": (r"[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?", "one CamelCase word"),  # as metav1 has it
    "lastHeartbeatTime": (_TIME, "an RFC 3339 time"),
    "lastTransitionTime": (_TIME, "an RFC 3339 time"),
}


def wanted_status(params: Json) -> Json:
    status = dict(params["status"] or {})
    if params["conditions"]:
        if status.get("conditions"):
            raise TaskError("Give conditions in 'conditions' or under 'status', not in both")
        status["conditions"] = [_checked(condition) for condition in params["conditions"]]
    return status


def _checked(condition: Json) -> Json:
    if not condition["type"]:
        raise TaskError("A condition's type cannot be empty")
    for key, (pattern, expected) in _FORMATS.items():
        if condition[key] and not re.fullmatch(pattern, condition[key]):
            raise TaskError(
                f"Condition {condition['type']}: {key} must be {expected}, not {condition[key]!r}"
            )
    return {key: value for key, value in condition.items() if value is not None}


def merge_conditions(present: list[Json], wanted: list[Json]) -> list[Json]:
    merged = list(present)
    for condition in wanted:
        types = [other.get("type") for other in merged]
        if condition["type"] not in types:
            merged.append(condition)
            continue
        place = types.index(condition["type"])
        keys = condition.keys() - {"lastTransitionTime"}
        if any(merged[place].get(key) != condition[key] for key in keys):
            merged[place] = condition
    return merged


def _are_conditions(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) and "type" in item for item in value)


def holds(present: Any, wanted: Any, exact_lists: bool) -> bool:
    """Whether there is nothing in `wanted` to write."""
    if isinstance(present, dict) and isinstance(wanted, dict):
        return all(holds(present.get(key), value, exact_lists) for key, value in wanted.items())
    if isinstance(present, list) and isinstance(wanted, list) and not exact_lists:
        return all(item in present for item in wanted)
    return bool(present == wanted)


class StatusWrite:
    """One task's write, which may take several attempts but only ever on one object."""

    def __init__(self, params: Json) -> None:
        self._params = params
        self._path = ""
        self._uid = ""

    def __call__(self, cluster: Cluster) -> Json:
        status = wanted_status(self._params)
        self._path = self._path or self._locate(cluster)
        found = cluster.call("GET", self._path)
        self._uid = self._uid or found["metadata"]["uid"]
        if self._uid != found["metadata"]["uid"]:
            raise TaskError(f"{self._params['name']} was deleted and made anew during the task")
        write = self._replace if self._params["replace"] else self._merge
        written = write(cluster, found, status)
        changed = written.get("status") != found.get("status")
        return {"changed": changed, "result": {"status": {}, **written}}

    def _locate(self, cluster: Cluster) -> str:
        api_version, kind = self._params["api_version"], self._params["kind"]
        resource = cluster.find(api_version, kind)
        if resource is None:
            raise TaskError(f"The cluster serves no {kind} in {api_version}")
        if not resource.has_status:
            raise TaskError(f"{kind} in {api_version} has no status subresource")
        return resource.path(self._params["namespace"], self._params["name"])

    def _replace(self, cluster: Cluster, found: Json, status: Json) -> Json:
        if status == found.get("status", {}):
            return found
        return cluster.call("PUT", f"{self._path}/status", {**found, "status": status})

    def _merge(self, cluster: Cluster, found: Json, status: Json) -> Json:
        present = found.get("status") or {}
        if _are_conditions(present.get("conditions")) and _are_conditions(status.get("conditions")):
            status["conditions"] = merge_conditions(present["conditions"], status["conditions"])
        if holds(present, status, self._params["replace_lists"]):
            return found
        guard = {"resourceVersion": found["metadata"]["resourceVersion"]}
        return cluster.call("PATCH", f"{self._path}/status", {"metadata": guard, "status": status})


def main() -> None:
    module = AnsibleModule(argument_spec=_OPTIONS, supports_check_mode=True)
    run(module, StatusWrite(module.params))


if __name__ == "__main__":
    main()

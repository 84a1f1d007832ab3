"""Record a Kubernetes Event, counting repeats."""

from __future__ import annotations

import time
from functools import partial
from http import HTTPStatus

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.cluster import ApiError, Cluster, Json, Resource, run
from ..module_utils.connection import CONNECTION_OPTIONS

DOCUMENTATION = """
module: k8s_event
short_description: Record a Kubernetes Event
description: Creates an Event. One of the same name and reason has its count raised instead.
extends_documentation_fragment: [operator_sdk.util.connection]
options:
  name: {type: str, required: true, description: The Event's name.}
  namespace: {type: str, required: true, description: The Event's namespace.}
  reason: {type: str, required: true, description: "Why it happened, for programs."}
  message: {type: str, required: true, description: "What happened, for people."}
  type: {type: str, choices: [Normal, Warning], description: How much it matters.}
  state: {type: str, default: present, choices: [present, absent], description: Record or delete.}
  appendTimestamp: {type: bool, description: "Add the time to the name, for a new Event each time."}
  reportingComponent: {type: str, description: The controller that reports it.}
  source:
    type: dict
    description: Where it comes from.
    suboptions:
      component: {type: str, required: true, description: The component's name.}
  involvedObject:
    type: dict
    description: The object that it is about, under which C(kubectl describe) lists it.
    suboptions:
      apiVersion: {type: str, required: true, description: Its group and version.}
      kind: {type: str, required: true, description: Its kind.}
      name: {type: str, required: true, description: Its name.}
      namespace: {type: str, required: true, description: Its namespace.}
  merge_type:
    type: list
    elements: str
    choices: [json, merge, strategic-merge]
    description: Has no effect.
"""

EXAMPLES = """
- name: Tell the store's owner
  operator_sdk.util.k8s_event:
    name: "{{ ansible_operator_meta.name }}-imported"
    namespace: "{{ ansible_operator_meta.namespace }}"
    reason: Imported
    message: The catalogue is loaded
    type: Normal
    involvedObject:
      apiVersion: shop.example.com/v1
      kind: Store
      name: "{{ ansible_operator_meta.name }}"
      namespace: "{{ ansible_operator_meta.namespace }}"
"""

RETURN = """
result: {type: dict, returned: success, description: "The Event, or nothing where none was there."}
"""

_TEXT = {"type": "str", "required": True}
_OPTIONS = {
    **CONNECTION_OPTIONS,
    **dict.fromkeys(("name", "namespace", "reason", "message"), _TEXT),
    "type": {"type": "str", "choices": ["Normal", "Warning"]},
    "state": {"type": "str", "default": "present", "choices": ["present", "absent"]},
    "appendTimestamp": {"type": "bool"},
    "reportingComponent": {"type": "str"},
    "source": {"type": "dict", "options": {"component": _TEXT}},
    "involvedObject": {
        "type": "dict",
        "options": dict.fromkeys(("apiVersion", "kind", "name", "namespace"), _TEXT),
    },
    "merge_type": {
        "type": "list",
        "elements": "str",
        "choices": ["json", "merge", "strategic-merge"],
    },
}
_COPIED = ("reason", "message", "type", "reportingComponent", "source")
_EVENTS = Resource("/api/v1", "events", namespaced=True, has_status=False)


def record(params: Json, cluster: Cluster) -> Json:
    name, namespace = params["name"], params["namespace"]
    if params["appendTimestamp"]:
        name, earlier = f"{name}.{time.time_ns():x}", None
    else:
        earlier = cluster.get(_EVENTS.path(namespace, name))
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": namespace},
        "involvedObject": _subject(params, cluster),
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
        **{key: params[key] for key in _COPIED},
    }
    if earlier is None:
        return {"changed": True, "result": cluster.call("POST", _EVENTS.path(namespace), event)}
    event["metadata"] = {"resourceVersion": earlier["metadata"]["resourceVersion"]}
    if earlier.get("reason") == params["reason"]:
        event["count"] = earlier.get("count", 1) + 1
        event["firstTimestamp"] = earlier.get("firstTimestamp") or now
    return {"changed": True, "result": cluster.call("PATCH", _EVENTS.path(namespace, name), event)}


def _subject(params: Json, cluster: Cluster) -> Json:
    """`kubectl describe` finds an object's Events by its UID, so add that where it can be read."""
    subject: Json | None = params["involvedObject"]
    if subject is None:
        return {"namespace": params["namespace"]}  # the least that the API server accepts
    resource = cluster.find(subject["apiVersion"], subject["kind"])
    if resource is None:
        return subject
    path = resource.path(subject["namespace"], subject["name"])
    try:
        metadata = cluster.call("GET", path)["metadata"]
    except ApiError as error:
        if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            return subject
        raise
    return {**subject, "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}


def remove(params: Json, cluster: Cluster) -> Json:
    path = _EVENTS.path(params["namespace"], params["name"])
    event = cluster.get(path)
    if event is not None:
        cluster.call("DELETE", path)
    return {"changed": event is not None, "result": event or {}}


def main() -> None:
    module = AnsibleModule(argument_spec=_OPTIONS, supports_check_mode=True)
    run(module, partial(record if module.params["state"] == "present" else remove, module.params))


if __name__ == "__main__":
    main()

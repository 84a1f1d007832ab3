"""Create or move a metric that the operator serves."""

from __future__ import annotations

import json
import os
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: osdk_metric
short_description: Publish a Prometheus metric from a role
description: Give exactly one of counter, gauge, histogram and summary. The first use creates it.
options:
  name: {type: str, required: true, description: "The metric's name, served as it is."}
  description: {type: str, required: true, description: Its help text.}
  labels: {type: dict, description: Labels of this series. It goes when the resource does.}
  address:
    type: str
    default: http://localhost:5050/metrics
    description: Where to post it. The default means the operator that runs the role.
  counter:
    type: dict
    description: A number that only rises.
    suboptions:
      increment: {type: bool, description: Add 1.}
      add: {type: float, description: Add this.}
  gauge:
    type: dict
    description: A number that rises and falls.
    suboptions:
      set: {type: float, description: Set it to this.}
      increment: {type: bool, description: Add 1.}
      decrement: {type: bool, description: Take away 1.}
      add: {type: float, description: Add this.}
      subtract: {type: float, description: Take away this.}
      set_to_current_time: {type: bool, description: Set it to the Unix time.}
  histogram:
    type: dict
    description: Observations, counted in buckets.
    suboptions:
      observe: {type: float, description: One observation.}
  summary:
    type: dict
    description: The count and sum of observations.
    suboptions:
      observe: {type: float, description: One observation.}
"""

EXAMPLES = """
- name: Publish the catalogue's size
  operator_sdk.util.osdk_metric:
    name: store_products
    description: Products on sale
    labels: {store: "{{ ansible_operator_meta.name }}"}
    gauge: {set: "{{ products | length }}"}
"""

RETURN = """
status_code: {type: int, returned: when the operator refuses, description: Its HTTP status.}
"""

_DEFAULT_ADDRESS = "http://localhost:5050/metrics"
_TIMEOUT_SECONDS = 30
_FLAG = {"type": "bool"}
_NUMBER = {"type": "float"}
_TYPES = {
    "counter": {"increment": _FLAG, "add": _NUMBER},
    "gauge": {
        **dict.fromkeys(("set", "add", "subtract"), _NUMBER),
        **dict.fromkeys(("increment", "decrement", "set_to_current_time"), _FLAG),
    },
    "histogram": {"observe": _NUMBER},
    "summary": {"observe": _NUMBER},
}
_OPTIONS = {
    "name": {"type": "str", "required": True},
    "description": {"type": "str", "required": True},
    "labels": {"type": "dict"},
    "address": {"type": "str", "default": _DEFAULT_ADDRESS},
    **{name: {"type": "dict", "options": options} for name, options in _TYPES.items()},
}


def _body(params: dict[str, Any]) -> dict[str, Any]:
    body = {"name": params["name"], "description": params["description"]}
    for name in _TYPES:
        if params[name] is not None:
            body[name] = {key: value for key, value in params[name].items() if value is not None}
    if params["labels"]:
        body["labels"] = {str(key): str(value) for key, value in params["labels"].items()}
    return body


def _post(address: str, body: dict[str, Any]) -> None:
    handlers = []
    if address == _DEFAULT_ADDRESS:
        address = os.environ.get("ROLECALL_METRICS_URL") or address
        handlers.append(ProxyHandler({}))  # a cluster-wide HTTP_PROXY cannot reach this pod's port
    request = Request(address, json.dumps(body).encode(), {"Content-Type": "application/json"})
    build_opener(*handlers).open(request, timeout=_TIMEOUT_SECONDS).close()


def main() -> None:
    module = AnsibleModule(argument_spec=_OPTIONS, supports_check_mode=True)
    address, body = module.params["address"], _body(module.params)
    if len(body.keys() & _TYPES) != 1:
        module.fail_json(msg=f"Give exactly one of {', '.join(_TYPES)}")
    try:
        if not module.check_mode:
            _post(address, body)
    except HTTPError as error:
        module.fail_json(msg=error.read().decode(errors="replace").strip(), status_code=error.code)
    except (OSError, HTTPException, ValueError) as error:
        module.fail_json(msg=f"Cannot post the metric to {address}: {error}")
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()

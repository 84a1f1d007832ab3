"""Ask the operator for another run. It reads the `period` in this module's result."""

from __future__ import annotations

import re

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: requeue_after
short_description: Run the role again after a while
description: The present run goes on to its end, and the next starts this long after it.
options:
  time: {type: str, required: true, description: "A duration such as 500ms, 90s or 1h30m."}
"""

EXAMPLES = """
- name: Look at the import again in a minute
  operator_sdk.util.requeue_after: {time: 1m}
"""

RETURN = """
period: {type: str, returned: success, description: The duration as it was given.}
"""

# A module may run in a Python that lacks rolecall, so it cannot use rolecall.core.durations.
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")


def is_duration(text: str) -> bool:
    body = text.removeprefix("+")
    if not 0 < len(body) <= 64 or _PART.sub("", body):
        return body == "0"
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(body)) < 2**63 / 1e9


def main() -> None:
    options = {"time": {"type": "str", "required": True}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    period = module.params["time"]
    if not is_duration(period):
        module.fail_json(msg=f"time: {period[:64]!r} is not a duration such as 30s, 5m or 1h30m")
    module.exit_json(changed=False, period=period)


if __name__ == "__main__":
    main()

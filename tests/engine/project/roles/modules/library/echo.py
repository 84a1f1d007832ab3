#!/usr/bin/python
import sys
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

spec = {"data": {"type": "raw"}, "token": {"type": "str", "no_log": True}}
module = AnsibleModule(spec)
module.exit_json(
    data=module.params["data"],
    said=f"the token is {module.params['token']}",
    stdin=sys.stdin.read(),
    terminal=sys.stdout.isatty(),
    folder=str(Path.cwd()),
    has_temp=Path(module.tmpdir).is_dir(),
    name=__name__,
    controller_loaded="ansible.constants" in sys.modules,
)

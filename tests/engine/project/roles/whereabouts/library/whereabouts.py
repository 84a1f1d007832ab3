#!/usr/bin/python
import os
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"note": {}}, supports_check_mode=True)
if Path(globals()["_modlib_path"]).exists():
    module.exit_json(place="AnsiballZ")
# ansible-playbook leads the session that has the terminal. A worker on 2.19 leads one without.
stat = Path(f"/proc/{os.getppid()}/stat").read_text()
session, terminal = stat.rpartition(")")[2].split()[3:5]
module.exit_json(place="no worker" if int(session) == os.getppid() and int(terminal) else "worker")

#!/usr/bin/python
import json
import os
import random
from pathlib import Path

from ansible.module_utils import basic, tally

module = basic.AnsibleModule({})
tally.calls.append(1)
seen = [
    len(tally.calls),
    os.environ.get("MEDDLED", "no"),
    Path.cwd() == Path("/"),
    os.umask(0o777) == 0o777,
]
seen += [
    hasattr(basic, "meddled"),
    hasattr(json, "meddled"),
    random.random() == random.Random(1).random(),
]
os.environ["MEDDLED"] = "yes"
os.chdir("/")
random.seed(1)
basic.meddled = json.meddled = True
module.warn("said once a call")
module.exit_json(seen=seen)

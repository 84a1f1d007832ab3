#!/usr/bin/python
import atexit
import os
import signal
import sys
import threading
import time

from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"how": {}, "file": {}})
how = module.params["how"]
if how == "raise":
    raise RuntimeError("broken")
if how == "exit":
    os._exit(7)
if how == "signal":
    os.kill(os.getpid(), signal.SIGKILL)
if how == "hang":
    time.sleep(20)
if how == "noise":
    os.system("echo before; echo on stderr >&2")
    atexit.register(print, "after")
if how == "unfinished":
    file = open(module.params["file"], "w")  # noqa: PTH123, SIM115
    threading.Timer(0.1, file.write, ["written late and never closed"]).start()
if how == "silence":
    sys.exit(0)
module.exit_json(how=how)

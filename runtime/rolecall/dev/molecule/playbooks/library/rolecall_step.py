"""An Ansible module that asks the scenario's server for one step. `create` starts the server."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

_ENDED = b'{"failed": true, "msg": "the server ended; see operator.log in the ephemeral folder"}'


def create(owner: int) -> bytes:
    with Path("operator.log").open("wb") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "rolecall.dev.molecule.server", str(owner)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    assert server.stdout
    return server.stdout.readline()


def ask(step: str) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect("steps.sock")
        except (FileNotFoundError, ConnectionRefusedError):
            if step in ("delete", "destroy"):
                return b'{"msg": "nothing is running"}'
            return b'{"failed": true, "msg": "nothing is running; run `molecule destroy` first"}'
        connection.sendall(f"{step}\n".encode())
        return connection.makefile("rb").read()


def main() -> None:
    module = AnsibleModule({"name": {"required": True}, "owner": {"type": "int", "default": 0}})
    os.chdir(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])  # a socket's whole path must be short
    name = module.params["name"]
    answer = json.loads(
        (create(module.params["owner"]) if name == "create" else ask(name)) or _ENDED
    )
    (module.fail_json if answer.pop("failed", False) else module.exit_json)(**answer)


if __name__ == "__main__":
    main()

"""Ansible itself finds, documents and ships the modules."""

import json
import os
import subprocess
from importlib import import_module
from importlib.resources import files

from harness import SCRIPTS

PACKAGE = "rolecall.collections.ansible_collections.operator_sdk.util.plugins.modules"


def ansible(tool, *arguments, **env):
    env = {**os.environ, "ANSIBLE_COLLECTIONS_PATH": str(files("rolecall") / "collections"), **env}
    command = [SCRIPTS / tool, *arguments]
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_short_names_work_through_the_collections_keyword(api, widget, path, tmp_path):
    event = {"name": "e", "namespace": widget["namespace"], "reason": "R", "message": "m"}
    tasks = [
        {"requeue_after": {"time": "5s"}, "register": "asked"},
        {"k8s_status": {**widget, "status": {"period": "{{ asked.period }}"}}},
        {"k8s_event": event},
    ]
    play = {"hosts": "localhost", "gather_facts": False, "collections": ["operator_sdk.util"]}
    (tmp_path / "play.yml").write_text(json.dumps([{**play, "tasks": tasks}]))
    ansible("ansible-playbook", tmp_path / "play.yml", K8S_AUTH_KUBECONFIG=str(api.kubeconfig))
    assert api.get(path)["status"] == {"period": "5s"}
    assert api.get(f"/api/v1/namespaces/{widget['namespace']}/events/e")


def shape(options, nested):
    return {
        name: (
            *(option.get(key) or None for key in ("type", "required", "default", "aliases")),
            option.get("choices"),
            shape(option.get(nested, {}), nested),
        )
        for name, option in options.items()
    }


def test_the_documented_options_are_the_accepted_ones():
    names = [f"operator_sdk.util.{name}" for name in ("k8s_status", "k8s_event", "osdk_metric")]
    pages = json.loads(ansible("ansible-doc", "--json", *names))
    for name in names:
        accepted = import_module(f"{PACKAGE}.{name.rpartition('.')[2]}")._OPTIONS
        assert shape(pages[name]["doc"]["options"], "suboptions") == shape(accepted, "options")

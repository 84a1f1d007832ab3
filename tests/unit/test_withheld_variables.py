"""No spec key may steer how Ansible executes. The names come from the installed ansible-core."""

import re
from pathlib import Path

import ansible

from rolecall.config.watches import Watch
from rolecall.core.causes import Cause, Reason
from rolecall.core.kinds import Key
from rolecall.core.run import Run
from rolecall.launch.variables import variables_for

ANSIBLE = Path(ansible.__file__).parent
WATCH = Watch.model_construct(group="g", version="v1", kind="K")


def given(names):
    resource = {"metadata": {}, "spec": dict.fromkeys(names, "x")}
    run = Run(Key(WATCH.gvk, "ns", "w"), resource, Reason(Cause.CREATED))
    return set(variables_for(run, WATCH, {}, {})[0]) & set(names)


def test_every_connection_become_and_shell_variable_is_withheld():
    folders = ("connection", "become", "shell", "doc_fragments")
    files = [file for name in folders for file in (ANSIBLE / "plugins" / name).glob("*.py")]
    names = {n for file in files for n in re.findall(r"name: (ansible_\w+)", file.read_text())}
    mapping = (ANSIBLE / "constants.py").read_text().partition("MAGIC_VARIABLE_MAPPING")[2]
    names |= set(re.findall(r"'(ansible_\w+)'", mapping.partition("\n)\n")[0]))
    assert len(names) > 80
    assert given(names | {"ansible_perl_interpreter", "ansible_playbook_python"}) == set()


def test_other_names_are_ordinary_fields():
    names = {"ansible_tower_url", "ansible_version", "ansible_support", "user", "become"}
    assert given(names) == names

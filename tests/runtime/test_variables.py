"""A resource's author gives data, and never code or a way to execute."""

import pytest

JINJA = "{{7*7}}"
ROLE = """
    - note: {saw: ["{{ ansible_operator_meta.name }}", "{{ item }}"]}
      loop: "{{ keys }}"
      vars:
        inner: "{{ table | default({}) }}"
        listed: "{{ inner | dict2items | map(attribute='key') | list }}"
        known: "{{ hostvars.localhost.keys() | select('match', '[^_]*(7|49)') | list }}"
        outer: "{{ query('varnames', '^[^_]*(7|49)') + known }}"
        keys: "{{ inner.keys() | list + listed + outer }}"
    - {shell: "true", changed_when: false}
    - note: {saw: ["{{ ansible_operator_meta.name }}", "{{ inventory_hostname }}"]}
    """


@pytest.fixture(scope="module")
def op(shared):
    shared.role(ROLE)
    shared.start()
    return shared


def test_jinja_in_keys_stays_text(op, name, runs):
    op.create({"table": {JINJA: 1}, JINJA: 1}, name)
    op.until("Successful", name)
    assert runs() == [JINJA] * 4 + ["localhost"]
    assert "the spec holds '{{', which stays text" in op.log


def test_no_spec_key_chooses_how_or_where_tasks_run(op, name, runs):
    program = op.write("program", f"#!/bin/sh\ntouch {op.root / 'ran'}\n")
    program.chmod(0o755)
    programs = ("ansiblePythonInterpreter", "ansible_shell_executable", "ansibleBecomeExe")
    spec = dict.fromkeys(programs, str(program))
    spec |= {"ansibleBecome": True, "ansible-connection": "none", "inventoryHostname": "other"}
    op.create(spec | {"ansibleFacts": {"discovered_interpreter_python": str(program)}}, name)
    op.until("Successful", name)
    assert not (op.root / "ran").exists()
    assert runs() == ["localhost"]
    [warning] = [line for line in op.log.splitlines() if "cannot choose how" in line]
    assert "ansible_connection" in warning

"""What a role is given."""

import json
from pathlib import Path

import pytest

from harness import NOTE_NAME

# What ansible-operator makes of each key; existing roles depend on the odd ones too.
SNAKE_CASE = json.loads(Path(__file__).with_name("snake_case.json").read_text("utf-8"))


def test_spec_keys_arrive_in_snake_case_at_every_depth(op):
    op.role('- note: {saw: "{{ outer_map.item_list }}"}\n')
    op.start()
    op.create({"outerMap": {"itemList": [{key: key} for key in SNAKE_CASE]}})
    assert {was: now for item in op.saw(1)[0] for now, was in item.items()} == SNAKE_CASE


def test_snake_case_can_be_turned_off(op):
    op.role('- note: {saw: "{{ outerMap }}"}\n')
    op.start(snakeCaseParameters=False)
    op.create({"outerMap": {"innerKey": 1}})
    assert op.saw(1)[0] == {"innerKey": 1}


def test_the_object_and_its_spec_arrive_as_written(op):
    names = f"[ansible_operator_meta, {op.object_var}, {op.object_var}_spec]"
    op.role(f'- note: {{saw: "{{{{ {names} }}}}"}}\n')
    op.start()
    spec = {"someKey": {"on": True, "n": 3, "f": 1.5, "s": "007", "u": "größe 日本"}}
    created = op.create(spec)
    meta, whole, raw = op.saw(1)[0]
    assert (meta["name"], meta["namespace"]) == ("w", op.namespace)
    assert whole["metadata"]["uid"] == created["metadata"]["uid"]
    assert whole["spec"] == raw == spec


def test_a_resource_without_a_spec_runs(op):
    op.role(NOTE_NAME)
    op.start()
    op.create()
    op.until("Successful")


def test_watch_vars_win_over_the_spec_and_may_use_templates_and_the_environment(op):
    op.env["TIER"] = "gold"
    op.role('- note: {saw: "{{ [size, who, tier] }}"}\n')
    op.start(vars={"size": 9, "who": "{{ ansible_operator_meta.name }}", "tier": "${TIER}"})
    op.create({"size": 1})
    assert op.saw(1)[0] == [9, "w", "gold"]


def test_a_playbook_runs_with_roles_from_the_roles_path(op):
    op.write("elsewhere/widget/tasks/main.yml", NOTE_NAME)
    op.role("- note: {saw: own}\n", name="own")
    op.write("playbooks/site.yml", "- {hosts: localhost, roles: [widget, own]}\n")
    op.start(f"--ansible-roles-path={op.root}/elsewhere", playbook="playbooks/site.yml")
    op.create({})
    assert op.saw(2)[:2] == ["w", "own"], "and then from the project's roles/"


def test_a_role_may_live_in_a_collection(op):
    op.write("c/ansible_collections/acme/ops/roles/thing/tasks/main.yml", NOTE_NAME)
    op.start(f"--ansible-collections-path={op.root}/c", role="acme.ops.thing")
    op.create({})
    assert op.saw(1)[0] == "w"


def test_the_inventory_and_extra_arguments_are_used(op):
    op.write(
        "inventory/hosts",
        "[edge]\nbox ansible_connection=local "
        "ansible_python_interpreter={{ansible_playbook_python}}\n",
    )
    op.write("inventory/group_vars/edge.yml", "zone: north\n")
    op.write("site.yml", '- {hosts: edge, tasks: [note: {saw: "{{ [zone, extra] }}"}]}\n')
    op.env["ANSIBLE_INVENTORY"] = str(op.root / "inventory")
    op.start("--ansible-args=-e extra=given", playbook="site.yml")
    op.create({})
    assert op.saw(1)[0] == ["north", "given"]


def test_mark_unsafe_keeps_text_literal(op):
    op.role('- note: {saw: "{{ title }}"}\n')
    op.start(markUnsafe=True)
    op.create({"title": "a {{ 7 * 7 }}"})
    assert op.saw(1)[0] == "a {{ 7 * 7 }}"


def test_mark_unsafe_false_lets_the_spec_hold_templates(op):
    op.role('- note: {saw: "{{ title }}"}\n')
    op.start(markUnsafe=False)
    op.create({"title": "a {{ 7 * 7 }}"})
    assert op.saw(1)[0] == "a 49"


@pytest.mark.beyond
def test_text_in_a_resource_is_data_by_default(op):
    op.role(f"""
        - set_fact: {{joined: "{{{{ head }}}}{{{{ tail }}}}"}}
        - note:
            saw: ["{{{{ title }}}}", "{{{{ joined }}}}",
                  "{{{{ {op.object_var}.metadata.annotations.memo }}}}"]
        """)
    op.start()
    op.create(
        {"title": "a {{ 7 * 7 }}", "head": "b {", "tail": "{ 6 * 6 }}"},
        annotations={"memo": "c {{ 5 * 5 }}"},
    )
    assert op.saw(1)[0] == ["a {{ 7 * 7 }}", "b {{ 6 * 6 }}", "c {{ 5 * 5 }}"]


@pytest.mark.beyond
def test_a_spec_cannot_choose_how_ansible_executes(op):
    op.role('- note: {saw: "{{ ansible_tower_url }}"}\n')
    op.start()
    op.create({"ansiblePythonInterpreter": "/bin/false", "ansibleTowerUrl": "an ordinary field"})
    assert op.saw(1, seconds=20)[0] == "an ordinary field"


@pytest.mark.beyond
def test_a_role_is_told_why_it_runs(op):
    op.role('- note: {saw: "{{ rolecall.cause }}"}\n')
    op.start()
    op.create({"size": 1})
    op.until("Successful", seconds=20)
    op.patch(spec={"size": 2})
    assert op.saw(2) == ["created", "updated"]

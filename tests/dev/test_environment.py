import pytest

from rolecall.dev.environment import for_roles

ENV = "spec: {template: {spec: {containers: [{env: [%s]}]}}}"


@pytest.mark.parametrize(
    "manager, own, gathering",
    [
        (ENV % "{name: ANSIBLE_GATHERING, value: explicit}", None, "explicit"),
        (ENV % "{name: ANSIBLE_GATHERING, value: explicit}", "implicit", "implicit"),
        (ENV % "{name: ANSIBLE_GATHERING, valueFrom: {}}", None, None),
        (ENV % "text", None, None),
        ("[unclosed", None, None),
        (None, None, None),
    ],
)
def test_roles_get_facts_as_they_would_once_deployed(
    tmp_path, monkeypatch, manager, own, gathering
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ANSIBLE_GATHERING", raising=False)
    if own:
        monkeypatch.setenv("ANSIBLE_GATHERING", own)
    if manager:
        (tmp_path / "config/manager").mkdir(parents=True)
        (tmp_path / "config/manager/manager.yaml").write_text(manager)
    assert for_roles().get("ANSIBLE_GATHERING") == gathering

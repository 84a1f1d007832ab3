import pytest

from rolecall.config.lookup import Lookup


@pytest.fixture
def role(tmp_path):
    role = tmp_path / "vendor/ansible_collections/acme/ops/roles/web"
    role.mkdir(parents=True)
    return role


@pytest.mark.parametrize("named", ["etc/ansible.cfg", "etc"])
def test_collections_are_found_from_the_folder_of_the_named_configuration(tmp_path, role, named):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/ansible.cfg").write_text("[defaults]\ncollections_path = ../vendor")
    assert Lookup(tmp_path, {"ANSIBLE_CONFIG": named}).role("acme.ops.web").path.resolve() == role


def test_a_configuration_that_runs_do_not_read_finds_nothing(tmp_path, role):
    (tmp_path / "ansible.cfg").write_text("[defaults]\ncollections_path = vendor")
    with pytest.raises(ValueError, match="was not found"):
        Lookup(tmp_path, {}).role("acme.ops.web")

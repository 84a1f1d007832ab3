"""One operator for all the tests of a file, which each take a resource of their own."""

import secrets

import pytest

from harness import Project
from rolecall.testing import eventually


@pytest.fixture(scope="module")
def shared(api, tmp_path_factory, pytestconfig):
    project = Project(api, tmp_path_factory.mktemp("shared"), pytestconfig.getoption("engine"))
    yield project
    project.close()
    print(project.log[-8000:])


@pytest.fixture
def name():
    return f"w{secrets.token_hex(3)}"


@pytest.fixture
def runs(shared, name):
    """What the test's resource has noted as `[name, value]`, once that is at least so much."""

    def noted(at_least=0):
        def values():
            return [value for who, value in shared.saw() if who == name]

        eventually(lambda: len(values()) >= at_least, f"{at_least} notes of {name}")
        return values()

    return noted

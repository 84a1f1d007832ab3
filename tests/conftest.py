"""Fixtures for any test: a control plane for each pytest process, an operator for each test."""

import pytest

from harness import Project
from rolecall.testing import ControlPlane


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        choices=["warm", "stock"],
        help="the engine of the operators that tests start (default: that of `rolecall run`)",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "beyond: behaviour that ansible-operator lacks")


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def op(api, tmp_path, pytestconfig):
    project = Project(api, tmp_path, pytestconfig.getoption("engine"))
    yield project
    project.close()
    print(project.log[-8000:])

import pytest

from relay import Relay
from replicas import Replicas


@pytest.fixture
def relay(op):
    relay = Relay(op.api)
    op.env["KUBECONFIG"] = str(relay.kubeconfig)
    yield relay
    relay.close()


@pytest.fixture
def replicas(op):
    replicas = Replicas(op)
    yield replicas
    replicas.close()

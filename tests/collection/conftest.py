"""Runs one module the way Ansible does: in a Python of its own, with its arguments as JSON."""

import json
import os
import secrets
import subprocess
import sys

import pytest

MODULES = "rolecall.collections.ansible_collections.operator_sdk.util.plugins.modules"


@pytest.fixture
def module(api):
    def run(name, options, check=False, env=None):
        arguments = {"ANSIBLE_MODULE_ARGS": {**options, "_ansible_check_mode": check}}
        done = subprocess.run(
            [sys.executable, "-m", f"{MODULES}.{name}"],
            input=json.dumps(arguments),
            env={**os.environ, "K8S_AUTH_KUBECONFIG": str(api.kubeconfig), **(env or {})},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def group(api):
    name = f"g{secrets.token_hex(4)}.example.com"
    api.define(name, "Widget")
    return name


@pytest.fixture
def widget(api, group):
    """A new resource, as the options that name it."""
    namespace = api.namespace()
    body = {"apiVersion": f"{group}/v1", "kind": "Widget", "metadata": {"name": "w"}}
    api.call("POST", f"/apis/{group}/v1/namespaces/{namespace}/widgets", body)
    return {"api_version": f"{group}/v1", "kind": "Widget", "name": "w", "namespace": namespace}


@pytest.fixture
def path(widget):
    return f"/apis/{widget['api_version']}/namespaces/{widget['namespace']}/widgets/w"

from types import SimpleNamespace

import pytest

from rolecall.collections.ansible_collections.operator_sdk.util.plugins.module_utils import (
    cluster,
    connection,
)
from rolecall.collections.ansible_collections.operator_sdk.util.plugins.modules import k8s_status
from rolecall.testing import free_port

EARLY, LATE = "2024-01-01T00:00:00Z", "2025-01-01T00:00:00Z"


def condition(kind, status="True", **more):
    return {"type": kind, "status": status, **more}


@pytest.fixture
def given(api, path):
    return lambda **status: api.call("PATCH", f"{path}/status", {"status": status})


def test_fields_merge_and_a_repeat_writes_nothing(api, module, widget, path, given):
    given(kept=1, dropped={"a": 1}, nested={"a": 1})
    task = {**widget, "status": {"nested": {"b": 2}, "dropped": None}}
    first, second = module("k8s_status", task), module("k8s_status", task)
    assert (first["changed"], second["changed"]) == (True, False)
    assert first["result"]["status"] == {"kept": 1, "nested": {"a": 1, "b": 2}}
    assert first["result"] == second["result"] == api.get(path)


def test_conditions_merge_by_type_and_keep_their_transition_time(api, module, widget, path, given):
    same = condition("Same", lastTransitionTime=EARLY)
    given(conditions=[condition("Other"), same, condition("Moved", lastTransitionTime=EARLY)])
    moved = condition("Moved", "False", reason="Step2", lastTransitionTime=LATE)
    wanted = [condition("New"), condition("Same", True, lastTransitionTime=LATE), moved]
    module("k8s_status", {**widget, "conditions": wanted})
    merged = [condition("Other"), same, moved, condition("New")]
    assert api.get(path)["status"]["conditions"] == merged


def test_a_shorter_list_is_a_change_only_with_replace_lists(module, widget, given):
    given(nodes=["a", "b"])
    task = {**widget, "status": {"nodes": ["a"]}}
    assert not module("k8s_status", task)["changed"]
    assert module("k8s_status", {**task, "replace_lists": True})["result"]["status"] == {
        "nodes": ["a"]
    }


def test_replace_drops_all_else_and_the_kind_may_be_a_plural(api, module, widget, path, given):
    given(old=1)
    result = module("k8s_status", {**widget, "kind": "widgets", "force": True, "status": {"a": 1}})
    assert result["result"]["status"] == api.get(path)["status"] == {"a": 1}


def test_check_mode_shows_the_change_without_making_it(api, module, widget, path):
    result = module("k8s_status", {**widget, "status": {"a": 1}}, check=True)
    assert (result["changed"], result["result"]["status"]) == (True, {"a": 1})
    assert "status" not in api.get(path)


def test_a_host_and_a_token_need_no_kubeconfig(api, module, widget):
    task = {**widget, "status": {"a": 1}, "host": api.url, "api_key": api.token}
    env = {"K8S_AUTH_KUBECONFIG": "/absent", "K8S_AUTH_SSL_CA_CERT": str(api.ca)}
    assert module("k8s_status", task, env=env)["changed"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"name": "absent"}, '"absent" not found'),
        ({"name": "../w"}, "cannot be the name"),
        ({"namespace": None}, "'namespace' is needed"),
        ({"kind": "Gadget"}, "serves no Gadget"),
        ({"api_version": "v1", "kind": "cm"}, "no status subresource"),
        ({"conditions": [condition("A", reason="a" * 99 + " b")]}, "reason must be one CamelCase"),
        ({"conditions": [condition("A", lastHeartbeatTime="noon")]}, "RFC 3339"),
        ({"conditions": [condition("A")], "status": {"conditions": [{}]}}, "not in both"),
        ({"kubeconfig": "/absent"}, "Cannot load the cluster's credentials"),
        ({"api_key": "wrong"}, "401"),
    ],
)
def test_a_failure_says_why(module, widget, options, message):
    result = module("k8s_status", {**widget, "status": {"a": 1}, **options})
    assert result["failed"]
    assert message in result["msg"]


def test_a_server_that_is_down_is_named(module, widget):
    host = f"https://127.0.0.1:{free_port()}"
    assert f"Cannot reach {host}" in module("k8s_status", {**widget, "host": host})["msg"]


@pytest.fixture
def race(api, widget, monkeypatch):
    """Run the module's write with a rival's step between its first read and its first write."""

    def run(rival, **options):
        rivals, call, result = [rival], cluster.Cluster.call, {}

        def late(self, method, *rest):
            if method != "GET" and rivals:
                rivals.pop()()
            return call(self, method, *rest)

        monkeypatch.setattr(cluster.Cluster, "call", late)
        unset = [*connection.CONNECTION_OPTIONS, "status", "conditions", "replace", "replace_lists"]
        params = {**dict.fromkeys(unset), **widget, "kubeconfig": str(api.kubeconfig), **options}
        task = SimpleNamespace(
            params=params, check_mode=False, exit_json=result.update, fail_json=result.update
        )
        cluster.run(task, k8s_status.StatusWrite(params))
        return result

    return run


def test_a_conflict_is_retried_and_loses_neither_write(api, path, given, race):
    mine = {"conditions": [condition("Mine")]}
    assert race(lambda: given(conditions=[condition("Rival")]), status=mine)["changed"]
    assert api.get(path)["status"]["conditions"] == [condition("Rival"), condition("Mine")]


def test_a_retry_never_lands_on_a_newer_object_of_the_same_name(api, widget, path, race):
    def make_anew():
        api.call("DELETE", path)
        body = {"apiVersion": widget["api_version"], "kind": "Widget", "metadata": {"name": "w"}}
        api.call("POST", path.removesuffix("/w"), body)

    assert "made anew" in race(make_anew, status={"a": 1})["msg"]
    assert "status" not in api.get(path)

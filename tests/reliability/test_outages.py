"""No change is lost: after each fault, everything converges within 90 s and with no restart."""

import contextlib
import ssl
from http.client import HTTPSConnection

import pytest

from harness import Project, config_map, fetch
from rolecall.testing import ControlPlane, eventually
from rolecall.testing.certificate import write_certificate

PROMISE = 90
CONFIG_MAPS = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"
KEEP_A_CHILD = config_map("{{ ansible_operator_meta.name }}", value="v{{ value }}")


def settle(op):
    op.role(KEEP_A_CHILD)
    op.start(finalizer={"name": f"{op.group}/clean-up", "vars": {"state": "absent"}})
    names = ("edited", "deleted", "vanished", "robbed")
    for name in names:
        op.create({"value": 1}, name)
    for name in names:
        op.until("Ready", name)


def change_everything(op):
    op.patch("edited", spec={"value": 2})
    op.delete("deleted")
    op.delete("vanished")
    op.patch("vanished", metadata={"finalizers": None})
    op.api.call("DELETE", op.core("configmaps/robbed"))
    op.create({"value": 1}, "created")


def converges(op):
    def state():
        children = op.api.get(op.core("configmaps"))["items"]
        values = {child["metadata"]["name"]: child["data"]["key"] for child in children}
        return {
            "children": [values.get(name) for name in ("edited", "robbed", "created")],
            "seen": op.status("edited").get("observedGeneration"),
            "deleted": op.api.get(op.path("deleted")),
            "files": list(op.root.glob("tmp/*/kept/*/*/vanished")),
            "ready": fetch(f"{op.probes}/readyz")[0],
        }

    wanted = {"children": ["v2", "v1", "v1"], "seen": 2, "deleted": None, "files": [], "ready": 200}
    with contextlib.suppress(AssertionError):
        eventually(lambda: state() == wanted, "it converges", PROMISE)
    assert state() == wanted
    assert op.process.poll() is None


def answered(op, code):
    return any(f'code="{code}"' in name for name in op.series())


def test_the_api_server_restarts_and_the_watch_has_expired(op, relay):
    settle(op)
    assert list(op.root.glob("tmp/*/kept/*/*/vanished"))
    relay.cut()
    last_seen = op.api.get(op.path(""))["metadata"]["resourceVersion"]
    change_everything(op)
    op.api.kill("kube-apiserver")
    op.api.start("kube-apiserver")
    resume = f"{op.path('')}?watch=1&timeoutSeconds=1&resourceVersion={last_seen}"
    eventually(lambda: b'"code":410' in op.api.request("GET", resume)[1], "the watch has expired")
    relay.mend()
    converges(op)


def test_connections_go_silent(op, relay):
    settle(op)
    relay.silence()
    change_everything(op)
    converges(op)


def test_the_server_throttles(op):
    token = op.run_as(CONFIG_MAPS)
    settle(op)
    named = {"metadata": {"name": op.namespace}}
    no_seats = {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    level = {"type": "Limited", "limited": no_seats}
    op.api.call("POST", f"{FLOW_CONTROL}/prioritylevelconfigurations", {**named, "spec": level})
    account = {"name": "operator", "namespace": op.namespace}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [everything | {"clusterScope": True}],
    }
    schema = {"priorityLevelConfiguration": named["metadata"], "rules": [rule]}
    op.api.call("POST", f"{FLOW_CONTROL}/flowschemas", {**named, "spec": schema})

    with contextlib.ExitStack() as seats:

        def throttles():
            """A level with no seats still serves one request. One that never ends takes that."""
            tls = ssl.create_default_context(cafile=op.api.ca)
            slow = HTTPSConnection(op.api.url.removeprefix("https://"), context=tls)
            seats.callback(slow.close)
            headers = {"Authorization": f"Bearer {token}", "Content-Length": "9"}
            slow.request("POST", op.core("configmaps"), b"{", headers)
            return fetch(op.api.url + op.path(""), token)[0] == 429

        eventually(throttles, "the server throttles")
        change_everything(op)
        eventually(lambda: answered(op, 429), "the operator is throttled")
    op.api.call("DELETE", f"{FLOW_CONTROL}/flowschemas/{op.namespace}")
    converges(op)


def test_the_token_rotates(op, relay):
    def issue(name):
        """A token that is good for as long as a Secret of this name exists."""
        op.api.call("POST", op.core("secrets"), {"metadata": {"name": name}})
        bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}
        grant = op.api.call("POST", op.core("serviceaccounts/operator/token"), {"spec": bound})
        return grant["status"]["token"]

    op.run_as(CONFIG_MAPS)
    old = issue("old")
    file = op.write("token", old)
    op.env["KUBECONFIG"] = str(
        op.api.write_kubeconfig(op.namespace, {"tokenFile": str(file)}, relay.url)
    )
    settle(op)
    op.api.call("DELETE", op.core("secrets/old"))
    eventually(lambda: fetch(op.api.url + op.path(""), old)[0] == 401, "the old token is refused")
    relay.cut()
    relay.mend()
    change_everything(op)
    eventually(lambda: answered(op, 401), "the operator is refused")
    file.write_text(issue("new"))
    converges(op)


def test_the_clusters_certificate_rotates(tmp_path, pytestconfig):
    (tmp_path / "project").mkdir()
    with ControlPlane(tmp_path / "cluster") as api:
        op = Project(api, tmp_path / "project", pytestconfig.getoption("engine"))
        with contextlib.closing(op):
            settle(op)
            api.kill("kube-apiserver")
            write_certificate(api.ca)
            del api._opener
            api.start("kube-apiserver")
            change_everything(op)
            converges(op)


def test_the_crd_is_removed_and_installed_again(op):
    settle(op)
    crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{op.group}"
    op.api.call("DELETE", crd)
    op.gone(crd)
    eventually(lambda: fetch(f"{op.probes}/readyz")[0] == 500, "the operator misses its kind")
    op.define()
    op.create({"value": 3}, "edited")
    op.until("Ready", "edited", PROMISE)
    eventually(lambda: fetch(f"{op.probes}/readyz")[0] == 200, "the operator is ready")


@pytest.mark.parametrize("ending", ["Successful", "Failure"])
def test_a_run_that_ended_during_an_outage_is_reported_afterwards(op, relay, ending):
    gate = op.root / "gate"
    op.role(
        "- note: {saw: began}\n",
        f"- wait_for: {{path: {gate}}}\n",
        "- fail: {msg: in the dark}\n" if ending == "Failure" else "",
    )
    op.start()
    op.create()
    op.saw(1)
    relay.cut()
    gate.touch()
    eventually(lambda: "run succeeded" in op.log or "run failed" in op.log, "the run ends")
    assert op.condition(ending).get("status") != "True"
    gate.unlink()
    relay.mend()
    op.until(ending, seconds=PROMISE)

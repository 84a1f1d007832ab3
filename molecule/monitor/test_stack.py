"""One stack's life, with a real Prometheus. Each test starts where the one before it ended."""

import base64
import json
import os
import signal
import subprocess
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from access import connect

from debian_programs import unpacked
from rolecall.testing import eventually

CORE = "/api/v1/namespaces/default"
STACK = "/apis/apps.example.com/v1/namespaces/default/monitorstacks/tower"
ODD = "{{ 7 * 7 }} \"'\\ #: [🐬]\n- $HOME"
# From the example file in Grafana's "Provision Grafana": each key's type, and those it requires.
DATASOURCE_KEYS = {
    **dict.fromkeys(("name", "type", "access", "uid", "url", "user", "database"), str),
    **dict.fromkeys(("basicAuth", "withCredentials", "isDefault", "editable"), bool),
}
REQUIRED_KEYS = {"name", "type", "access"}


@pytest.fixture(scope="module")
def api():
    return connect()


def until(api, **health):
    def reached():
        stack = api.get(STACK)
        status = stack.get("status", {})
        current = status.get("observedGeneration") == stack["metadata"]["generation"]
        return (
            current
            and all(status.get(key, {}).get("health") == health[key] for key in health)
            and status
        )

    return eventually(reached, str(health), 180)


def change(api, **spec):
    api.call("PATCH", STACK, {"spec": spec})


def ready(status):
    return next(each for each in status["conditions"] if each["type"] == "Ready")


def pods(api, component):
    return api.get(f"{CORE}/pods?labelSelector=app.kubernetes.io/name={component}")["items"]


def pod(api, component):
    return eventually(lambda: len(found := pods(api, component)) == 1 and found, "one pod")[0]


def ask(api, path, **query):
    connection = HTTPConnection(pod(api, "prometheus")["status"]["podIP"], 9090)
    connection.request("GET", f"/api/v1/{path}?{urlencode(query)}")
    return json.load(connection.getresponse())["data"]


def files(api, component):
    return api.get(f"{CORE}/configmaps/tower-{component}")["data"]


def datasources(api):
    config = yaml.safe_load(files(api, "grafana")["datasources.yaml"])
    assert config.keys() == {"apiVersion", "prune", "datasources"} and config["apiVersion"] == 1
    for source in config["datasources"]:
        assert source.keys() >= REQUIRED_KEYS and source["access"] in ("proxy", "direct")
        assert all(isinstance(value, DATASOURCE_KEYS[key]) for key, value in source.items())
    assert sum(source["isDefault"] for source in config["datasources"]) <= 1
    return {source["name"]: source["url"] for source in config["datasources"]}


def admin_password(api):
    (variable,) = pod(api, "grafana")["spec"]["containers"][0]["env"]
    source = variable["valueFrom"]["secretKeyRef"]
    secret = api.get(f"{CORE}/secrets/{source['name']}")
    return base64.b64decode(secret["data"][source["key"]]).decode()


def promtool(*arguments):
    subprocess.run([unpacked("promtool", "prometheus"), *arguments], check=True)


def test_a_new_target_rolls_prometheus_which_scrapes_the_operator(api):
    until(api, prometheus="Healthy", grafana="Healthy")
    before = {name: pod(api, name)["metadata"]["uid"] for name in ("prometheus", "grafana")}
    operator = [os.environ["METRICS_ADDRESS"]]
    targets = [
        {"job": "operator", "addresses": operator},
        {"job": ODD, "addresses": operator, "path": "/it's #1"},
        {"job": "no", "addresses": [], "scheme": "https", "insecureSkipVerify": True},
        {"job": "null", "addresses": [], "sendToken": True},
    ]
    change(api, prometheus={"scrapeTargets": targets})
    until(api, prometheus="Healthy")
    assert pod(api, "prometheus")["metadata"]["uid"] != before["prometheus"]
    assert pod(api, "grafana")["metadata"]["uid"] == before["grafana"]

    runs = 'sum(rolecall_runs_total{job="operator", kind=~".*MonitorStack.*"}) > 0'
    eventually(lambda: ask(api, "query", query=runs)["result"], "the runs are scraped")
    assert {each["scrapePool"] for each in ask(api, "targets")["activeTargets"]} == {
        "operator",
        ODD,
    }
    assert ask(api, "status/flags")["storage.tsdb.retention.time"] == "2d"


def test_promtool_accepts_the_rules_and_prometheus_has_them(api, tmp_path):
    rules = tmp_path / "alerts.yml"
    rules.write_text(files(api, "prometheus")["alerts.yml"])
    promtool("check", "rules", rules)
    promtool("test", "rules", Path(__file__).parent / "files/alert_cases.yml")
    loaded = {rule["name"] for group in ask(api, "rules")["groups"] for rule in group["rules"]}
    assert {"TargetDown", "MysqlClusterCritical"} <= loaded


@pytest.mark.parametrize(
    "spec",
    [
        {"prometheus": {"scrapeTargets": [{"job": "a", "addresses": ["http://a/b"]}]}},
        {"prometheus": {"scrapeTargets": [{"job": "a", "addresses": []}] * 2}},
        {"prometheus": {"retention": "1d --web.enable-admin-api"}},
        {"grafana": {"adminPassword": "secret", "adminSecretName": "secret"}},
        {"prometheus": {"storage": "1Mi"}},
        {"grafana": {"storage": "1Mi"}},
    ],
)
def test_a_spec_that_could_not_work_is_refused(api, spec):
    assert api.request("PATCH", STACK, {"spec": spec})[0] == 422


def test_grafana_is_wired_to_prometheus_in_the_documented_format(api):
    assert len(admin_password(api)) >= 20
    extra = {"name": ODD, "type": "loki", "url": "http://loki/$GF_SECURITY_ADMIN_PASSWORD"}
    change(api, grafana={"datasources": [extra], "adminPassword": "['a', {{ b }}]"})
    status = until(api, grafana="Healthy")
    assert datasources(api) == {
        "Prometheus": status["prometheus"]["url"],
        ODD.replace("$", "$$"): "http://loki/$$GF_SECURITY_ADMIN_PASSWORD",
    }
    assert admin_password(api) == "['a', {{ b }}]"


def test_a_secret_is_awaited_and_its_change_rolls_grafana(api):
    change(api, grafana={"adminPassword": None, "adminSecretName": "mine", "datasources": []})
    eventually(lambda: "mine is missing" in ready(api.get(STACK)["status"])["message"], "it fails")
    secret = {"metadata": {"name": "mine"}, "stringData": {"password": "first"}}
    api.call("POST", f"{CORE}/secrets", secret)
    eventually(lambda: admin_password(api) == "first", "the pod uses the Secret")
    before = pod(api, "grafana")["metadata"]["uid"]
    api.call("PATCH", f"{CORE}/secrets/mine", {"stringData": {"password": "second"}})
    eventually(lambda: pod(api, "grafana")["metadata"]["uid"] != before, "the pod is replaced")


def test_a_dead_component_is_reported(api):
    until(api, prometheus="Healthy", grafana="Healthy")
    dying = pod(api, "prometheus")
    path = f"{CORE}/pods/{dying['metadata']['name']}"
    api.call("PATCH", path, {"metadata": {"annotations": {"stand-in/hold": "true"}}})
    group = dying["status"]["containerStatuses"][0]["containerID"].removeprefix("group://")
    os.killpg(int(group), signal.SIGKILL)
    assert ready(until(api, prometheus="Unhealthy", grafana="Healthy"))["status"] == "False"
    api.call("PATCH", path, {"metadata": {"annotations": None}})
    assert ready(until(api, prometheus="Healthy"))["status"] == "True"


def test_a_component_that_is_switched_off_is_pruned_and_keeps_its_data(api):
    then = time.time()
    change(api, prometheus={"enabled": False})
    assert ready(until(api, prometheus="Disabled", grafana="Healthy"))["status"] == "True"
    eventually(lambda: not pods(api, "prometheus"), "the pod is gone")
    for plural in ("services", "configmaps", "serviceaccounts"):
        assert api.get(f"{CORE}/{plural}/tower-prometheus") is None
    assert datasources(api) == {}

    change(api, prometheus={"enabled": True})
    until(api, prometheus="Healthy")
    assert ask(api, "query", query='up{job="operator"}', time=then)["result"]

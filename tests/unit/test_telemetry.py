"""Masking, metrics' bounds, and the liveness probe."""

import base64
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rolecall.app import probes
from rolecall.core.kinds import Key, Kind
from rolecall.core.masking import Secrets
from rolecall.telemetry.metrics import MAX_NAMED_FAILURES, Metrics

KEY = Key(Kind("g", "v1", "Widget"), "ns", "shop")


@pytest.mark.parametrize("others", [0, 300])
def test_a_value_is_masked_in_each_form_that_it_is_printed_in(others):
    value, secrets = 'pä"ss\\word\nsecond line', Secrets(public=["shop"])
    encoded = base64.b64encode(value.encode()).decode()
    secrets.learn({"data": {"a": encoded}, "stringData": {"b": "shop", "c": "1", "d": None}})
    for number in range(others):
        secrets.add(f"other-{number}")
    forms = [value, encoded, json.dumps(value)[1:-1], repr(value)[1:-1], "second line"]
    assert {secrets.mask(f"shop 1 <{form}>") for form in forms} == {"shop 1 <********>"}


def test_a_switch_in_a_secret_does_not_garble_a_condition():
    secrets = Secrets()
    secrets.learn({"stringData": {"tls": "True", "password": "hunter2"}})
    assert secrets.mask_data(["True", "hunter2"]) == ["True", "********"]


def publish(metrics, name="made", **update):
    metrics.roles.update(json.dumps({"name": name, "description": "d", **update}).encode(), KEY)


def samples(metrics):
    families = text_string_to_metric_families(metrics.render().decode())
    return [sample for family in families for sample in family.samples]


def test_a_roles_counter_keeps_its_name():
    metrics = Metrics()
    publish(metrics, counter={"increment": True})
    publish(metrics, counter={"add": 2.5})
    assert b"# TYPE made counter\nmade 3.5\n" in metrics.render()


def test_a_label_stays_text_and_goes_with_its_resource():
    metrics, text = Metrics(), 'a"} 1\nforged 2\\'
    publish(metrics, histogram={"observe": 0.3}, labels={"who": text})
    found = {s.labels.get("le"): s.value for s in samples(metrics) if s.labels.get("who") == text}
    assert (found["0.25"], found["0.5"], found["+Inf"]) == (0, 1, 1)
    metrics.forget(KEY)
    assert not [sample for sample in samples(metrics) if "who" in sample.labels]


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        ({"gauge": {"set": 1}}, "cannot become a gauge"),
        ({"counter": {"add": -1}}, "cannot go down"),
        ({"name": "a b", "gauge": {}}, "name: "),
        ({"name": "workqueue_depth", "gauge": {}}, "operator's own"),
        ({}, "exactly one of"),
    ],
)
def test_a_bad_metric_is_refused_with_its_cause(update, cause):
    metrics = Metrics()
    publish(metrics, counter={})
    with pytest.raises(ValueError, match=cause):
        publish(metrics, **update)


def test_all_failing_resources_are_counted_and_few_are_named():
    metrics = Metrics()
    for number in [*range(500), 0]:
        metrics.set_failing(KEY._replace(name=str(number)), True)
    metrics.forget(KEY._replace(name="7"))
    found = samples(metrics)
    assert [s.value for s in found if s.name == "rolecall_failing_resources"] == [499]
    assert sum(s.name == "rolecall_resource_failing" for s in found) == MAX_NAMED_FAILURES


def test_liveness_fails_when_the_loop_has_stopped_beating(monkeypatch):
    checked = probes.Probes(lambda: ["no cache"])
    assert (checked.check("/healthz"), checked.check("/readyz")) == ((200, "ok"), (500, "no cache"))
    later = probes.time.monotonic() + probes.STUCK_AFTER + 1
    monkeypatch.setattr(probes.time, "monotonic", lambda: later)
    assert checked.check("/healthz")[0] == 500

import pytest


@pytest.fixture
def task(widget):
    subject = {key: widget[key] for key in ("kind", "name", "namespace")}
    return {
        "name": "e",
        "namespace": widget["namespace"],
        "reason": "Built",
        "message": "first",
        "type": "Normal",
        "source": {"component": "widgets"},
        "involvedObject": {**subject, "apiVersion": widget["api_version"]},
    }


@pytest.fixture
def events(api, widget):
    return lambda: api.get(f"/api/v1/namespaces/{widget['namespace']}/events")["items"]


def test_repeats_are_counted_until_the_reason_changes(api, module, task, path, events):
    first = module("k8s_event", task)["result"]
    assert first["involvedObject"]["uid"] == api.get(path)["metadata"]["uid"]
    assert (first["count"], first["source"]) == (1, {"component": "widgets"})
    assert module("k8s_event", {**task, "message": "second"})["changed"]
    (event,) = events()
    assert (event["count"], event["message"]) == (2, "second")
    assert event["firstTimestamp"] == first["firstTimestamp"]
    assert module("k8s_event", {**task, "reason": "Broken"})["result"]["count"] == 1


def test_a_timestamp_makes_each_event_new(module, task, events):
    for _ in range(2):
        module("k8s_event", {**task, "appendTimestamp": True})
    assert [event["involvedObject"]["name"] for event in events()] == ["w", "w"]


def test_the_subject_may_be_missing_or_left_out(module, task, events):
    module("k8s_event", {**task, "involvedObject": {**task["involvedObject"], "name": "gone"}})
    module("k8s_event", {**task, "name": "f", "involvedObject": None})
    assert [event["involvedObject"].get("name") for event in events()] == ["gone", None]


def test_absent_deletes_and_check_mode_changes_nothing(module, task, events):
    absent = {**task, "state": "absent"}
    assert module("k8s_event", task, check=True)["changed"]
    assert not module("k8s_event", absent)["changed"]
    module("k8s_event", task)
    assert module("k8s_event", absent, check=True)["changed"]
    assert len(events()) == 1
    assert module("k8s_event", absent)["changed"]
    assert events() == []

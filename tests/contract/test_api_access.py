"""How roles reach the API server, and who else can."""

import time
from urllib.parse import urlsplit

import pytest

from harness import NOTE_NAME, config_map, fetch
from stub_kubelet import pod_that_echoes


def test_exec_crosses_as_a_websocket(op):
    op.role("""
        - kubernetes.core.k8s_exec:
            {namespace: "{{ ansible_operator_meta.namespace }}", pod: db, command: date -u}
          register: answer
        - note: {saw: "{{ [answer.stdout, answer.rc] }}"}
        """)
    with pod_that_echoes(op.api, op.namespace, "db"):
        op.start()
        op.create({})
        assert op.saw(1)[0] == ["ran date -u", 0]


def test_the_lookup_plugin_and_set_based_selectors(op):
    for name in "abc":
        op.api.call(
            "POST", op.core("configmaps"), {"metadata": {"name": name, "labels": {"k": name}}}
        )
    op.role("""
        - note:
            saw: >-
              {{ query('kubernetes.core.k8s', kind='ConfigMap', label_selector='k in (a,c)',
                       namespace=ansible_operator_meta.namespace)
                 | map(attribute='metadata.name') | sort }}
        """)
    op.start()
    op.create({})
    assert op.saw(1)[0] == ["a", "c"]


def test_an_operator_without_rights_to_events_or_leases_works(op):
    op.run_as({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]})
    op.role(config_map())
    op.start()
    op.create({})
    op.until("Successful")


def test_a_forbidden_call_is_a_failure_that_says_so(op):
    op.run_as()
    op.role(config_map())
    op.start()
    op.create({})
    assert "forbidden" in op.until("Failure")["message"].lower()


@pytest.mark.beyond
def test_reading_one_secret_needs_only_the_right_to_read_it(op):
    op.run_as({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})
    op.api.call("POST", op.core("secrets"), {"metadata": {"name": "s"}})
    op.role("""
        - kubernetes.core.k8s_info:
            {kind: Secret, name: s, namespace: "{{ ansible_operator_meta.namespace }}"}
        """)
    op.start()
    op.create({})
    op.until("Successful")
    assert "forbidden" not in op.log.lower()


@pytest.mark.beyond
def test_one_broken_api_group_does_not_stop_the_others(op):
    broken = "/apis/apiregistration.k8s.io/v1/apiservices"
    op.api.call(
        "POST",
        broken,
        {
            "metadata": {"name": "v1.broken.example.com"},
            "spec": {
                "group": "broken.example.com",
                "version": "v1",
                "insecureSkipTLSVerify": True,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": {"namespace": op.namespace, "name": "absent"},
            },
        },
    )
    try:
        time.sleep(2)
        op.role(config_map())
        op.start()
        op.create({})
        op.until("Successful", seconds=30)
    finally:
        op.api.call("DELETE", f"{broken}/v1.broken.example.com")


@pytest.mark.beyond
def test_the_operators_rights_are_for_running_roles_only(op):
    op.role(
        """
        - note: {saw: "{{ lookup('file', lookup('env', 'KUBECONFIG')) | from_yaml }}"}
        """,
        NOTE_NAME,
    )
    op.start()
    op.create({})
    server = urlsplit(op.saw(1)[0]["clusters"][0]["cluster"]["server"])
    assert server.hostname in ("localhost", "127.0.0.1")
    code, _ = fetch(f"{server.scheme}://{server.hostname}:{server.port}{op.core('secrets')}")
    assert code in (401, 403)

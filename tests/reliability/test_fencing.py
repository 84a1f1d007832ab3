"""One writer per resource, whatever becomes of a replica."""

import json
import signal

from harness import fetch
from rolecall.testing import eventually, free_port
from usage import is_alive


def lease(op):
    return f"/apis/coordination.k8s.io/v1/namespaces/{op.namespace}/leases/lock"


def a_held_run(op, replicas, *flags):
    leader = replicas.add("--leader-elect", *flags).ready()
    replicas.hold()
    op.create({"value": "one"})
    return leader, eventually(replicas.spans, "a run starts")[0]


def test_a_replica_that_is_cut_off_ends_its_runs_before_another_starts(op, replicas):
    leader, run = a_held_run(op, replicas)
    standby = replicas.add("--leader-elect").ready()
    leader.relay.cut()
    eventually(lambda: replicas.spans()[-1].replica == standby.name, "the standby takes over")
    assert not is_alive(run.pid)
    leader.relay.mend()
    replicas.release()
    op.until("Ready")
    assert replicas.written() == f"one by {standby.name}"
    assert replicas.overlaps() == []

    standby.process.terminate()
    op.patch(spec={"value": "two"})
    eventually(lambda: replicas.written() == f"two by {leader.name}", "the first leads again")


def test_a_replica_whose_lease_is_taken_ends_its_runs(op, replicas):
    _, run = a_held_run(op, replicas)
    taken = {"holderIdentity": "another", "leaseDurationSeconds": 600}
    op.api.call("PATCH", lease(op), {"spec": taken})
    eventually(lambda: not is_alive(run.pid), "the run is ended")
    assert replicas.written() == ""
    assert op.api.get(lease(op))["spec"]["holderIdentity"] == "another"


def test_a_frozen_replica_refuses_what_its_runs_asked_meanwhile(op, replicas):
    leader, _ = a_held_run(op, replicas)
    standby = replicas.add("--leader-elect").ready()
    leader.process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: len(replicas.spans()) > 1, "the standby takes over")
        op.patch(spec={"value": "two"})
        replicas.release()
        eventually(lambda: replicas.written() == f"two by {standby.name}", "the standby writes")
        version = op.api.get(op.core("configmaps/w"))["metadata"]["resourceVersion"]
    finally:
        leader.process.send_signal(signal.SIGCONT)
    eventually(lambda: "lost a Lease" in op.log, "the frozen replica wakes")
    leader.process.terminate()
    leader.process.wait(45)
    assert op.api.get(op.core("configmaps/w"))["metadata"]["resourceVersion"] == version


def test_an_orphans_token_does_not_open_the_successors_proxy(op, replicas):
    port = f"--proxy-port={free_port()}"
    leader, run = a_held_run(op, replicas, port)
    kubeconfig = json.loads(next(op.root.glob("tmp/*/run-*/kubeconfig")).read_text())
    url = kubeconfig["clusters"][0]["cluster"]["server"] + op.core("configmaps")
    token = kubeconfig["users"][0]["user"]["token"]
    assert fetch(url, token)[0] == 200
    leader.process.kill()
    eventually(lambda: not is_alive(run.pid), "the run dies with its operator")
    replicas.add("--leader-elect", port).ready()
    eventually(lambda: len(replicas.spans()) > 1, "the successor runs the same resource")
    assert fetch(url, token)[0] == 401


def test_a_replica_that_can_never_have_the_lease_is_not_ready(op):
    op.role("- debug:\n")
    home = f"{op.namespace}-later"
    op.start("--leader-elect", "--leader-election-id=lock", f"--leader-election-namespace={home}")
    eventually(lambda: "no Lease can be had" in fetch(f"{op.probes}/readyz")[1], "it says why")
    op.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": home}})
    eventually(lambda: fetch(f"{op.probes}/readyz")[0] == 200, "it is ready")

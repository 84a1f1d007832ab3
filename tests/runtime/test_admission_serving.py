"""When reviews are answered, and with a mounted certificate."""

import asyncio
import json
import ssl
from datetime import UTC, datetime

import pytest

from harness import NOTE_NAME
from rolecall.core.errors import UserError
from rolecall.serving.certificates import Pair
from rolecall.serving.mounted import mounted_certificate
from rolecall.testing import eventually, free_port
from usage import is_alive
from webhooks import post, register, rehearse, until_refused, widget

CHECK = """
    - {shell: "echo $$ > {{ hang }}; exec sleep 600", when: hang is defined}
    - {fail: {msg: too large}, when: size | default(1) > 5}
    """


def mount(op, certificate, key):
    """As kubelet does it: the files are links through `..data`, which is swapped."""
    folder = op.root / "certs"
    version = f"..{len(list(folder.glob('*')))}"
    op.write(f"certs/{version}/tls.crt", certificate.decode())
    op.write(f"certs/{version}/tls.key", key.decode())
    (folder / "..next").symlink_to(version)
    (folder / "..next").rename(folder / "..data")
    for file in ("tls.crt", "tls.key"):
        if not (folder / file).is_symlink():
            (folder / file).symlink_to(f"..data/{file}")


def serve(op, *flags, timeout="29s"):
    port, pair = free_port(), Pair.issue(["127.0.0.1"])
    mount(op, pair.certificate, pair.key)
    op.role(NOTE_NAME, "- command: sleep 600\n")
    op.role(CHECK, name="check")
    op.start(
        f"--webhook-bind-address=127.0.0.1:{port}",
        f"--webhook-cert-dir={op.root / 'certs'}",
        *flags,
        admission={"validate": {"role": "check"}, "timeout": timeout},
    )
    register(op, port, pair.certificate)
    until_refused(op, {"size": 6}, "too large")
    return port, pair


def test_reviews_have_their_own_workers_and_a_deadline(op):
    serve(op, "--max-concurrent-reconciles=1", "--graceful-shutdown-timeout=0s", timeout="8s")
    for name in "abc":
        op.create({}, name)
    assert op.saw(1) == ["a"]
    pid = op.root / "pid"
    code, answer = rehearse(op, {"hang": str(pid)})
    assert code == 504 and "the review timed out after 8s" in answer["message"]
    assert "the review timed out after 8s" in op.log
    eventually(lambda: not is_alive(int(pid.read_text())), "the late run is ended")
    assert rehearse(op, {})[0] == 201
    assert op.saw() == ["a"], "the only worker of the queue is still busy"
    counts = [key for key in op.series() if key.startswith("rolecall_admission_reviews_total")]
    assert all(any(f'"{r}"' in key for key in counts) for r in ("allowed", "denied", "timeout"))


def test_a_standby_reviews_and_follows_its_mounted_certificate(op):
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    held = {"holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": now}
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{op.namespace}/leases"
    op.api.call("POST", leases, {"metadata": {"name": "lease"}, "spec": held})
    election = ("--leader-election-id=lease", f"--leader-election-namespace={op.namespace}")
    port, first = serve(op, "--leader-elect", *election)
    op.create({})

    def is_served(pair):
        review = json.dumps({"request": {"uid": "1", "object": widget(op, {})}})
        try:
            return post(op, port, pair.certificate, review)[0] == 200
        except ssl.SSLCertVerificationError:
            return False

    second = Pair.issue(["127.0.0.1"])
    mount(op, second.certificate, first.key)
    eventually(lambda: "kept the last certificate" in op.log, "the mismatch is logged")
    assert is_served(first)
    mount(op, second.certificate, second.key)
    eventually(lambda: is_served(second), "the new certificate is served")
    assert not is_served(first)
    assert op.saw() == [], "it was a standby throughout"


@pytest.mark.parametrize("key", [b"", Pair.issue(["other"]).key], ids=["empty", "another's"])
def test_a_mounted_pair_that_cannot_be_served_is_a_clear_error(op, key):
    async def start():
        with mounted_certificate(op.root / "certs"):
            pass

    mount(op, Pair.issue(["127.0.0.1"]).certificate, key)
    with pytest.raises(UserError, match=r"certs: cannot serve tls\.crt with tls\.key"):
        asyncio.run(start())

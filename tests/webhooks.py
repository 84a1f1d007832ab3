"""Sending the API server's reviews to a test's operator, and asking it for one directly."""

import base64
import http.client
import json
import ssl

from rolecall.admission.manifests import configurations, path_of
from rolecall.config.lookup import Lookup
from rolecall.config.watches_file import load_watches
from rolecall.core.kinds import Kind
from rolecall.testing import eventually

CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1"


def register(op, port, authority=b""):
    """The generated configurations, named as the operator's namespace is."""
    [watch] = load_watches(op.root / "watches.yaml", Lookup(op.root, {}), {}).watches
    where = {"url": f"https://127.0.0.1:{port}"}
    if authority:
        where["caBundle"] = base64.b64encode(authority).decode()
    for each in configurations([watch], {watch.gvk: "widgets"}, op.namespace, where):
        op.api.call("POST", f"{CONFIGURATIONS}/{each['kind'].lower()}s", each)


def widget(op, spec, name="w", **metadata):
    metadata = {"name": name, "namespace": op.namespace, **metadata}
    return {"apiVersion": f"{op.group}/v1", "kind": "Widget", "metadata": metadata, "spec": spec}


def rehearse(op, spec):
    """The API server's code and answer for a Widget that is reviewed and not stored."""
    code, text = op.api.request("POST", op.path("") + "?dryRun=All", widget(op, spec, "rehearsal"))
    return code, json.loads(text)


def until_refused(op, spec, message):
    """The API server takes a moment to act on a configuration."""
    eventually(lambda: message in rehearse(op, spec)[1].get("message", ""), f"{message!r} is said")


def post(op, port, authority, body, review_type="validate"):
    """Raises SSLError for a certificate that `authority` does not vouch for."""
    tls = ssl.create_default_context(cadata=authority.decode())
    connection = http.client.HTTPSConnection("127.0.0.1", port, context=tls, timeout=40)
    try:
        connection.request("POST", path_of(review_type, Kind(op.group, "v1", "Widget")), body)
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()

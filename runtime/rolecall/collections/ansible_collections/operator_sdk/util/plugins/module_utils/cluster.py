"""The few API calls that the modules make, on plain JSON and with no discovery cache."""

from __future__ import annotations

import json
import random
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import urllib3
from ansible.module_utils.basic import AnsibleModule
from kubernetes.client.rest import RESTClientObject

from .connection import connect

Json = dict[str, Any]

_TIMEOUT = urllib3.Timeout(connect=10, read=70)  # an API server gives up on a request at 60 s
_ATTEMPTS = 12
_PAUSE_SECONDS = 0.05


class TaskError(Exception):
    """Why the task fails, with any further keys for its result."""

    def __init__(self, message: str, **result: Any) -> None:
        super().__init__(message)
        self.result = result


class ApiError(TaskError):
    def __init__(self, request: str, status: int, reason: str, body: str) -> None:
        try:
            detail = json.loads(body)["message"]
        except (ValueError, KeyError, TypeError):
            detail = body.strip()
        error = {"status": status, "reason": reason, "body": body}
        super().__init__(f"{request}: {status} {detail}", error=error)
        self.status = status


class Resource(NamedTuple):
    root: str
    plural: str
    namespaced: bool
    has_status: bool

    def path(self, namespace: str | None, name: str | None = None) -> str:
        if self.namespaced and not namespace:
            raise TaskError(f"{self.plural} live in namespaces, so 'namespace' is needed")
        scope = f"/namespaces/{_segment(namespace)}" if self.namespaced and namespace else ""
        return f"{self.root}{scope}/{self.plural}" + ("" if name is None else f"/{_segment(name)}")


def _segment(name: str) -> str:
    if name in ("", ".", "..") or "/" in name:
        raise TaskError(f"{name!r} cannot be the name of an object")
    return quote(name, safe="")


class Cluster:
    """One API server. In check mode, every write is a dry run."""

    def __init__(self, module: AnsibleModule) -> None:
        try:
            configuration, authorization = connect(module.params)
            self._pool = RESTClientObject(configuration).pool_manager
        except Exception as error:  # the loaders raise whatever a bad file makes them raise
            raise TaskError(f"Cannot load the cluster's credentials: {error}") from error
        self._url = configuration.host.rstrip("/")
        self._headers = {"Accept": "application/json"}
        if authorization:
            self._headers["Authorization"] = authorization
        self._dry_run = module.check_mode

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        query = "?dryRun=All" if self._dry_run and method != "GET" else ""
        try:
            reply = self._pool.request(
                method,
                self._url + path + query,
                body=None if body is None else json.dumps(body).encode(),
                headers={**self._headers, "Content-Type": media},
                timeout=_TIMEOUT,
            )
        except urllib3.exceptions.HTTPError as error:
            raise TaskError(f"Cannot reach {self._url}: {error}") from error
        text = reply.data.decode(errors="replace")
        if reply.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise ApiError(f"{method} {path}", reply.status, reply.reason, text)
        return dict(json.loads(text))

    def get(self, path: str) -> Json | None:
        try:
            return self.call("GET", path)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def find(self, api_version: str, kind: str) -> Resource | None:
        """The resource with this kind, plural, singular or short name."""
        root = ("/apis/" if "/" in api_version else "/api/") + quote(api_version)
        served = {entry["name"]: entry for entry in (self.get(root) or {}).get("resources", [])}
        for plural, entry in served.items():
            names = (entry["kind"], plural, entry.get("singularName"), *entry.get("shortNames", []))
            if "/" not in plural and kind in names:
                return Resource(root, plural, entry["namespaced"], f"{plural}/status" in served)
        return None


def run(module: AnsibleModule, attempt: Callable[[Cluster], Json]) -> None:
    """End the module with the attempt's result. After a conflict, it reads and writes afresh."""
    try:
        result = _without_conflict(Cluster(module), attempt)
    except TaskError as error:
        module.fail_json(msg=str(error), **error.result)
    else:
        module.exit_json(**result)


def _without_conflict(cluster: Cluster, attempt: Callable[[Cluster], Json]) -> Json:
    for conflicts in range(1, _ATTEMPTS):
        try:
            return attempt(cluster)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
        time.sleep(random.uniform(0, _PAUSE_SECONDS * conflicts))
    return attempt(cluster)

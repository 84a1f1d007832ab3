"""Answering an AdmissionReview with a role."""

from __future__ import annotations

import asyncio
import base64
import json
from collections.abc import Sequence

import jsonpatch
from aiohttp import web

from rolecall.admission.manifests import path_of
from rolecall.config.capacity import concurrent_runs
from rolecall.config.watches import Watch
from rolecall.core.causes import Cause, Reason
from rolecall.core.conditions import MAX_MESSAGE
from rolecall.core.documents import decode, shortened, without
from rolecall.core.kinds import Json, Key, dig
from rolecall.core.lineage import CHILD_KINDS
from rolecall.core.run import Run
from rolecall.launch.launcher import Launcher

_BOOKKEEPING = ("finalizers", "ownerReferences", "managedFields", "resourceVersion", "annotations")


class Reviews:
    """Reviews have workers of their own, so they never wait for the reconcile queue."""

    def __init__(self, watches: Sequence[Watch], launcher: Launcher) -> None:
        self._launcher = launcher
        self._workers = asyncio.Semaphore(max(concurrent_runs(), 2))
        self._routes = {
            path_of(review_type, watch.gvk): (watch, review_type)
            for watch in watches
            for review_type in (watch.admission.steps if watch.admission else ())
        }

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path not in self._routes or request.method != "POST":
            return web.Response(status=404, text="no such webhook\n")
        watch, review_type = self._routes[request.path]
        try:
            asked = dig(decode(await request.read()), "request")
        except ValueError:
            asked = None
        if not dig(asked, "uid") or not isinstance(dig(asked, "object", "metadata"), dict):
            return web.Response(status=400, text="expected an AdmissionReview with an object\n")
        answer = {"uid": asked["uid"], **await self._decide(watch, review_type, asked)}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(review | {"response": answer})

    async def _decide(self, watch: Watch, review_type: str, asked: Json) -> Json:
        assert watch.admission
        namespace, watched = asked.get("namespace", ""), self._launcher.settings.namespaces
        if (watched and namespace and namespace not in watched) or _is_housekeeping(asked):
            return {"allowed": True}
        try:
            async with asyncio.timeout(watch.admission.timeout), self._workers:
                answer = await self._review(watch, review_type, asked)
            result = "allowed" if answer["allowed"] else "denied"
        except TimeoutError:
            answer = _denial(f"the review timed out after {watch.admission.timeout:g}s", 504)
            result = "timeout"
        self._launcher.metrics.reviewed(watch.gvk, review_type, result)
        return answer

    async def _review(self, watch: Watch, review_type: str, asked: Json) -> Json:
        assert watch.admission
        thing = asked["object"]
        key = Key(watch.gvk, asked.get("namespace", ""), thing["metadata"].get("name", ""))
        run = Run(key, thing, Reason(Cause.ADMISSION), access="read")
        facts = {
            "operation": asked.get("operation"),
            "old_object": asked.get("oldObject") or {},
            "user": asked.get("userInfo") or {},
        }
        outcome = await self._launcher.launch(run, watch, watch.admission.steps[review_type], facts)
        if not outcome.succeeded:
            return _denial(outcome.cause or outcome.failure)
        changed = outcome.stats.get("object")
        if review_type != "mutate" or changed is None:
            return {"allowed": True}
        if not isinstance(dig(changed, "metadata"), dict):
            return _denial("the mutating role must return the whole resource as `object`", 500)
        patch = json.dumps(jsonpatch.make_patch(thing, changed).patch).encode()
        return {
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(patch).decode(),
        }


def _is_housekeeping(asked: Json) -> bool:
    """A resource that a newer rule would refuse must still get and lose its finalizers."""

    def substance(thing: Json) -> list[Json]:
        metadata = thing.get("metadata") or {}
        annotations = without(metadata.get("annotations"), CHILD_KINDS)
        return [without(thing, "metadata"), without(metadata, *_BOOKKEEPING), annotations]

    old = asked.get("oldObject")
    return isinstance(old, dict) and substance(old) == substance(asked["object"])


def _denial(message: str, code: int = 403) -> Json:
    return {"allowed": False, "status": {"code": code, "message": shortened(message, MAX_MESSAGE)}}

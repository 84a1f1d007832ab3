"""Our own writes to the resource of a run: its status, finalizer and annotations."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from functools import partial

from rolecall.core import conditions
from rolecall.core.backoff import Backoff
from rolecall.core.documents import merged, without
from rolecall.core.kinds import Json
from rolecall.core.run import Run
from rolecall.kube.client import Client
from rolecall.kube.errors import ApiError, patiently

_CONFLICT_BACKOFF = Backoff(0.005, 1)


class Gone(Exception):  # noqa: N818
    """The resource was deleted, or another has taken its name."""


class Writer:
    """Every write carries the resourceVersion that it was worked out from. After a conflict, it
    is worked out again from a fresh copy."""

    def __init__(self, client: Client, run: Run, no_status: Callable[[], None] | None) -> None:
        """For a kind with no status subresource, `no_status` is called in place of a write."""
        self._no_status = no_status
        self._client = client
        self._run = run
        self.latest = run.resource

    async def status(self, change: Callable[[Json], Json]) -> None:
        async def write() -> Json:
            old = self.latest.get("status")
            new = change(old if isinstance(old, dict) else {})
            if new == (old or {}):
                return self.latest
            if self._no_status:
                self._no_status()
                return self.latest
            try:
                return await self._put({**self.latest, "status": new}, "status")
            except ApiError as error:
                if error.status != 422 or "conditions" not in new:
                    raise
            return await self._put(
                self.latest | {"status": conditions.in_the_old_form(new)}, "status"
            )

        await self._write(write)

    async def metadata(self, patch_for: Callable[[Json], Json | None]) -> None:
        """`patch_for` gives a merge patch for the metadata that it is shown, or None."""

        async def write() -> Json:
            metadata = self.latest["metadata"]
            if not (fields := patch_for(metadata)):
                return self.latest
            patch = {"metadata": fields | {"resourceVersion": metadata["resourceVersion"]}}
            try:
                return await self._client.patch(self._run.key, patch)
            except ApiError as error:
                if error.status != 403:
                    raise
            # A role made for `ansible-operator` may grant update and not patch.
            return await self._put(merged(self.latest, patch))

        await self._write(write)

    async def set_finalizer(self, name: str, present: bool) -> None:
        def patch_for(metadata: Json) -> Json | None:
            names = metadata.get("finalizers", [])
            if (name in names) == present or (present and "deletionTimestamp" in metadata):
                return None
            return {"finalizers": [*names, name] if present else [n for n in names if n != name]}

        await self.metadata(patch_for)

    async def _put(self, resource: Json, subresource: str = "") -> Json:
        lean = resource | {"metadata": without(resource["metadata"], "managedFields")}
        return await self._client.replace(lean, subresource)

    async def _write(self, write: Callable[[], Awaitable[Json]]) -> None:
        async def fenced() -> Json:
            if not self._run.permitted():
                raise asyncio.CancelledError
            return await write()

        for conflicts in itertools.count():
            try:
                self.latest = await patiently(fenced)
                return
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                fresh = await patiently(partial(self._client.get, self._run.key))
                if not fresh or fresh["metadata"]["uid"] != self._run.uid:
                    raise Gone from None
                if error.status == 404:
                    self._client.discovery.forget(self._run.key.kind)
                    raise
                self.latest = fresh
            if conflicts:
                await asyncio.sleep(_CONFLICT_BACKOFF.delay(conflicts))

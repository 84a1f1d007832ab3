"""What one run would change, found by running it with every write as a dry run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field

from rolecall.app.operator import engine_for
from rolecall.config.settings import Settings
from rolecall.config.watches import Watch
from rolecall.controller.pruning import prunable_kinds, unwanted
from rolecall.core.causes import Cause, Reason
from rolecall.core.errors import UserError
from rolecall.core.kinds import Json, Key, Kind
from rolecall.core.lineage import belongs_to
from rolecall.core.outcome import Outcome, TaskResult
from rolecall.core.run import Observer, Run
from rolecall.kube.client import APPLY, Client
from rolecall.kube.credentials import Credentials
from rolecall.kube.errors import ApiError
from rolecall.launch.launcher import Launcher
from rolecall.proxy.server import Proxy
from rolecall.telemetry.metrics import Metrics


@dataclass(frozen=True)
class Preview:
    run: Run
    """`rehearsed` holds each write, with Secrets' values in the clear, and `refused` the rest."""
    outcome: Outcome
    tasks: list[TaskResult]
    pruned: list[Json]


@dataclass
class _Tasks(Observer):
    ended: list[TaskResult] = field(default_factory=list)

    def task_ended(self, run: Run, result: TaskResult) -> None:
        self.ended.append(result)


async def preview(settings: Settings, watches: Sequence[Watch], resource: Json) -> Preview:
    """A namespaced resource that names no namespace is taken to be in `default`."""
    kind = Kind.of(resource)
    watch = next((watch for watch in watches if watch.gvk == kind), None)
    if not watch:
        raise UserError(
            f"{settings.watches_file} has no watch for {kind.kind} in {kind.api_version}"
        )
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(Client(Credentials.load(settings.kubeconfig)))
        try:
            run = await _as_it_would_be_stored(client, resource)
        except ApiError as error:
            raise UserError(f"{kind.kind} {resource['metadata']['name']}: {error}") from None
        if not watch.selector.parsed.matches(run.resource["metadata"].get("labels")):
            raise UserError(f"no role would run for {run.key}: the watch's selector leaves it out")
        engine, tasks = engine_for(settings, [watch]), _Tasks()
        stack.push_async_callback(engine.close)
        await engine.start()
        proxy = Proxy(client, settings.inject_owner_ref)
        await stack.enter_async_context(proxy.serving(0))
        outcome = await Launcher(settings, engine, proxy, Metrics(), tasks).launch(
            run, watch, watch
        )
        pruned = await _pruned(client, run, watch) if watch.prune and outcome.succeeded else []
        return Preview(run, outcome, tasks.ended, pruned)


async def _as_it_would_be_stored(client: Client, resource: Json) -> Run:
    """The API server fills in defaults and checks the schema."""
    kind, metadata = Kind.of(resource), resource["metadata"]
    namespaced = (await client.discovery.resource(kind)).namespaced
    key = Key(
        kind, (metadata.get("namespace") or "default") if namespaced else "", metadata["name"]
    )
    cause = Cause.UPDATED if await client.get(key) else Cause.CREATED
    # As `kubectl`, so that a field which `kubectl apply` set and the file has dropped goes.
    path = f"{await client.path(key)}?dryRun=All&fieldManager=kubectl&force=true"
    stored = await client.call("PATCH", path, resource, media=APPLY)
    return Run(key, stored, Reason(cause), access="dry-run")


async def _pruned(client: Client, run: Run, watch: Watch) -> list[Json]:
    children: list[Key] = []
    for kind in sorted(prunable_kinds(run, watch)):
        for namespace in ("", run.key.namespace):  # all, if we may
            with suppress(ApiError):
                things = await client.list(kind, namespace)
                children += (Key.of(t) for t in things if belongs_to(t, run.key, run.uid))
                break
    return [child async for child in unwanted(client, run, children)]

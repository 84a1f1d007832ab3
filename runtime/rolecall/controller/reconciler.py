"""One turn for one resource: decide what runs, run it, report it, and say when to come back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

import structlog

from rolecall.config.watches import Step, Watch
from rolecall.controller.annotations import is_paused, period_of
from rolecall.controller.events import Events
from rolecall.controller.pruning import Pruner
from rolecall.controller.related import Related
from rolecall.controller.reporter import Reporter
from rolecall.controller.schedules import Schedules
from rolecall.controller.writer import Writer
from rolecall.core import conditions
from rolecall.core.causes import Cause, Reason
from rolecall.core.documents import timestamp, without
from rolecall.core.kinds import Kind
from rolecall.core.outcome import Outcome
from rolecall.core.run import Run
from rolecall.kube.client import Client
from rolecall.kube.errors import patiently
from rolecall.launch.launcher import Launcher
from rolecall.launch.run_log import log_for

log = structlog.get_logger()


@dataclass(frozen=True)
class Result:
    outcome: Outcome | None = None
    """None if nothing ran."""
    retry: bool = False
    period: float = 0


@dataclass(frozen=True)
class _Turn:
    run: Run
    watch: Watch
    writer: Writer
    reporter: Reporter


@dataclass(frozen=True)
class Reconciler:
    client: Client
    launcher: Launcher
    related: Related
    pruner: Pruner
    schedules: Schedules
    events: Events
    _without_status: set[Kind] = field(default_factory=set, init=False)

    async def reconcile(self, run: Run, watch: Watch) -> Result:
        """Raises Gone, and ApiError for a write of ours that was refused."""
        served = await patiently(partial(self.client.discovery.resource, run.key.kind))
        no_status = None if served.has_status else partial(self._note_no_status, run.key.kind)
        writer = Writer(self.client, run, no_status)
        turn = _Turn(run, watch, writer, Reporter(run, watch, writer, self.events))
        if watch.finalizer:
            await writer.set_finalizer(watch.finalizer.name, present=True)
        if "deletionTimestamp" in writer.latest["metadata"]:
            return Result() if run.schedule else await self._finalize(turn)
        if is_paused(writer.latest):
            log_for(run.key).info("paused, so it does not run", cause=run.cause.value)
            return Result()
        return await (self._run_on_schedule if run.schedule else self._converge)(turn)

    async def _converge(self, turn: _Turn) -> Result:
        run, watch = turn.run, turn.watch
        planned, bad_schedule = self.schedules.plan_all(run.key, watch, turn.writer.latest)
        if conditions.has_failed_for_good(turn.writer.latest) and run.cause != Cause.UPDATED:
            self.launcher.metrics.set_failing(run.key, True)
            return Result()
        period, refusal = self.launcher.settings.reconcile_period, ""
        if watch.reconcile_period is not None:
            period = watch.reconcile_period
        try:
            period = period_of(turn.writer.latest, period)
        except ValueError as error:
            refusal = str(error)

        await turn.reporter.started()
        outcome = await self._launch(turn, watch, refusal)
        if outcome.succeeded:
            self.related.keep_reads(run.key, run.reads)
            outcome = _not_permanent(outcome)  # what may still fail is not the role
        if watch.prune:
            outcome = await self.pruner.after(run, watch, turn.writer, outcome)
        # A bad schedule is a failure, but neither stops the role nor is helped by a retry.
        failure = outcome.failure or bad_schedule
        reported = await turn.reporter.finished(replace(outcome, failure=failure), planned)
        if conditions.is_permanent(reported):
            return Result(reported)
        return Result(reported, retry=reported.failure != bad_schedule, period=period)

    async def _finalize(self, turn: _Turn) -> Result:
        run, writer, finalizer = turn.run, turn.writer, turn.watch.finalizer
        if not finalizer or finalizer.name not in writer.latest["metadata"].get("finalizers", ()):
            return Result()
        run.reason = Reason(Cause.DELETED, run.reason.behind)
        await turn.reporter.started()
        outcome = await self._launch(turn, finalizer)
        # A clean-up that asks to run again is not over.
        if outcome.succeeded and outcome.requeue_after is None:
            others = len(writer.latest["metadata"].get("finalizers", ())) > 1
            await writer.set_finalizer(finalizer.name, present=False)
            if not others:
                return Result(outcome)
        outcome = await turn.reporter.finished(_not_permanent(outcome), {})
        return Result(outcome, retry=not outcome.succeeded)

    async def _run_on_schedule(self, turn: _Turn) -> Result:
        run, now = turn.run, datetime.now(UTC)
        schedule = next(s for s in turn.watch.schedules if s.name == run.schedule)
        try:
            plan = self.schedules.plan(run.key, schedule, turn.writer.latest, now)
        except ValueError:
            return Result()  # the resource's own run reports it
        if not plan or plan.due > now:
            return Result()
        following = plan.following(now)
        self.schedules.adopt(run.key, schedule.name, following)
        entry = following.status | {"lastScheduleTime": timestamp(plan.due)}
        if not await turn.reporter.claim(entry):
            return Result()
        return Result(await turn.reporter.schedule_finished(await self._launch(turn, schedule)))

    async def _launch(self, turn: _Turn, step: Step, refusal: str = "") -> Outcome:
        run = turn.run
        run.resource = turn.writer.latest
        return await self.launcher.launch(run, turn.watch, step, refusal=refusal)

    def _note_no_status(self, kind: Kind) -> None:
        if kind not in self._without_status:
            self._without_status.add(kind)
            log.warning(
                "no status is written, since the kind has no status subresource; "
                "add `subresources: {status: {}}` to its CRD, or set manageStatus: false",
                kind=kind.group_kind,
            )


def _not_permanent(outcome: Outcome) -> Outcome:
    return replace(outcome, stats=without(outcome.stats, "permanent_failure"))

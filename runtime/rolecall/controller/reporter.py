"""Telling the cluster how a run is going: status and Events."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from rolecall.config.watches import Watch
from rolecall.controller.events import Events
from rolecall.controller.writer import Writer
from rolecall.core import conditions
from rolecall.core.causes import Priority
from rolecall.core.documents import merged, shortened, timestamp
from rolecall.core.kinds import Json, dig
from rolecall.core.outcome import Outcome
from rolecall.core.run import Run
from rolecall.kube.errors import ApiError
from rolecall.launch.run_log import log_for

_REFUSALS = (400, 413, 422, 500)  # etcd's own "request is too large" comes as a 500


class Reporter:
    def __init__(self, run: Run, watch: Watch, writer: Writer, events: Events) -> None:
        self._run = run
        self._writer = writer
        self._events = events
        self._managed = watch.manage_status

    async def started(self) -> None:
        def change(status: Json) -> Json:
            resource = self._writer.latest
            generation = resource["metadata"].get("generation")
            seen = conditions.observed_generation(resource)
            edited = seen != generation if seen else self._run.reason.priority == Priority.EDIT
            return conditions.started(status, generation, edited, datetime.now(UTC))

        try:
            if self._managed:
                await self._writer.status(change)
        except ApiError as error:
            log_for(self._run.key).warning("could not write the status", error=str(error))

    async def finished(self, outcome: Outcome, extra: Json) -> Outcome:
        """Gives the outcome that was reported, which is a failure if its status was refused."""

        def change(status: Json, outcome: Outcome) -> Json:
            status = merged(status, extra)
            if not self._managed:
                return status
            return conditions.finished(status, self._generation, outcome, datetime.now(UTC))

        return await self._conclude(outcome, change, "RunFailed")

    async def claim(self, entry: Json) -> bool:
        """Put a scheduled run on record. False if another replica has done so first."""
        name = self._run.schedule

        def last(status: Json | None) -> object:
            return dig(status, "schedules", name, "lastScheduleTime")

        before, ours = last(self._writer.latest.get("status")), True

        def change(status: Json) -> Json:
            nonlocal ours
            ours = last(status) == before
            return merged(status, {"schedules": {name: entry}}) if ours else status

        await self._writer.status(change)
        return ours

    async def schedule_finished(self, outcome: Outcome) -> Outcome:
        def change(status: Json, outcome: Outcome) -> Json:
            now = timestamp(datetime.now(UTC))
            failure = {"time": now, "message": shortened(outcome.failure, conditions.MAX_MESSAGE)}
            entry = {"lastSuccessfulTime": now} if outcome.succeeded else {"lastFailure": failure}
            return merged(status, {"schedules": {self._run.schedule: entry}})

        return await self._conclude(outcome, change, "ScheduleFailed")

    @property
    def _generation(self) -> int | None:
        generation: int | None = self._run.resource["metadata"].get("generation")
        return generation

    async def _conclude(
        self, outcome: Outcome, change: Callable[[Json, Outcome], Json], event: str
    ) -> Outcome:
        report = self._run.secrets.mask_data(outcome.stats.get("status", {}))

        def with_report(status: Json) -> Json:
            now = datetime.now(UTC)
            return change(conditions.reported(status, report, self._generation, now), outcome)

        if not (problem := conditions.report_problem(report)):
            try:
                await self._writer.status(with_report)
            except ApiError as error:
                if not report or error.status not in _REFUSALS:
                    raise
                problem = f"the status from set_stats was refused: {error}"
        if problem:
            log_for(self._run.key).error(problem, job=self._run.ident)
            outcome = replace(outcome, failure=outcome.failure or problem)
            await self._writer.status(lambda status: change(status, outcome))
        if not outcome.succeeded:
            await self._events.record(self._run, event, outcome.failure)
        return outcome

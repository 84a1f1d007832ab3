"""Joins the parts: changes go to the queue, and each turn's result decides the next."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from rolecall.config.watches import Watch
from rolecall.controller.dispatcher import Dispatcher
from rolecall.controller.echoes import Echoes
from rolecall.controller.events import Events
from rolecall.controller.pruning import Pruner
from rolecall.controller.reconciler import Reconciler, Result
from rolecall.controller.related import Related
from rolecall.controller.resources import Resources, Summary, at_startup, reason_for
from rolecall.controller.schedules import Schedules
from rolecall.controller.writer import Gone
from rolecall.core import conditions
from rolecall.core.backoff import Backoff
from rolecall.core.causes import Cause, Priority, Reason
from rolecall.core.kinds import Key
from rolecall.core.queue import Entry, Item
from rolecall.core.run import Run
from rolecall.kube.client import Client
from rolecall.kube.errors import ApiError, patiently
from rolecall.kube.informer import Change
from rolecall.launch.launcher import Launcher
from rolecall.launch.run_log import log_for

RETRY = Backoff(1, 300)


class Controller:
    """Also the `core.buckets.Workload`: it runs nothing until a bucket is permitted and opened."""

    def __init__(self, client: Client, watches: Sequence[Watch], launcher: Launcher) -> None:
        namespaces = launcher.settings.namespaces
        self._client = client
        self._launcher = launcher
        self._watches = {watch.gvk: watch for watch in watches}
        self._failures: Counter[Item] = Counter()
        self._dispatcher = Dispatcher(list(self._watches), launcher.settings, launcher.metrics)
        self._resources = Resources(client, self._watches, namespaces, self._changed)
        self._echoes = Echoes(self._dispatcher.enqueue)
        self._related = Related(client, self._watches, namespaces, self._resources, self._echoes)
        self._schedules = Schedules(self._dispatcher.enqueue)
        events = Events(client)
        pruner = Pruner(client, self._related, events)
        self._reconciler = Reconciler(
            client, launcher, self._related, pruner, self._schedules, events
        )
        self.permit = self._dispatcher.permit
        self.drain = self._dispatcher.drain
        self.busy = self._dispatcher.busy

    async def watch(self) -> None:
        """Keep the caches, as a standby does too."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._related.run())
            tasks.create_task(self._schedules.run())
            for informer in self._resources.informers:
                tasks.create_task(informer.run())

    async def listed(self) -> None:
        """Wait until each kind that watches.yaml names was listed, or could not be."""
        await asyncio.gather(
            *(informer.tried.wait() for informer in self._resources.informers),
            *(informer.tried.wait() for informer in self._related.declared),
        )

    def problems(self) -> list[str]:
        informers = self._resources.informers
        return [f"{i.kind.group_kind}: {i.problem}" for i in informers if i.problem]

    async def work(self) -> None:
        await self._dispatcher.run(self._take_turn, self._tidy)

    def rerun(self) -> None:
        for key, _ in self._resources:
            self._dispatcher.enqueue(key, Reason(Cause.UPDATED))

    def open(self, bucket: int) -> None:
        self._dispatcher.open(bucket)
        for key, summary in self._resources:
            if self._dispatcher.bucket(key) == bucket:
                self._take_on(key, summary, at_startup(summary))

    def revoke(self, bucket: int) -> None:
        self._dispatcher.revoke(bucket)
        for key, _ in self._resources:
            if self._dispatcher.bucket(key) == bucket:
                self._tidy(key)

    def _changed(self, change: Change[Summary]) -> None:
        if not change.new or (change.old and change.old.uid != change.new.uid):
            self._forget(change.key)
        if change.new and (reason := reason_for(change)):
            self._take_on(change.key, change.new, reason)

    def _take_on(self, key: Key, summary: Summary, reason: Reason) -> None:
        self._dispatcher.enqueue(key, reason)
        for name, due in summary.timers if self._dispatcher.serves(key) else ():
            self._schedules.arm(key, name, due)

    def _tidy(self, key: Key) -> None:
        if not (self._resources.get(key) and self._dispatcher.is_permitted(key)):
            self._forget(key)

    def _forget(self, key: Key) -> None:
        if not self._dispatcher.is_active(key):  # otherwise `_tidy` comes back to it
            self._dispatcher.drop(key)
            self._echoes.forget(key)
            self._related.keep_reads(key, set())
            self._schedules.forget(key)
            self._launcher.forget(key)
            for name in ("", *(schedule.name for schedule in self._watches[key.kind].schedules)):
                del self._failures[Item(key, name)]

    async def _take_turn(self, entry: Entry) -> None:
        key, began = entry.item.key, time.monotonic()
        if entry.reason.priority == Priority.EDIT:
            del self._failures[entry.item]
        try:
            label = self._follow_up(entry.item, await self._reconcile(entry))
        except Gone:
            label = "success"
        except ApiError as error:
            log_for(key).error("could not reconcile; will try again", error=str(error))
            label = self._follow_up(entry.item, Result(retry=True))
        except Exception:  # a fault of ours on one resource must not stop the others
            log_for(key).exception("could not reconcile; will try again")
            self._follow_up(entry.item, Result(retry=True))
            label = "panic"
        self._launcher.metrics.reconciled(
            key.kind, label, began - entry.due, time.monotonic() - began
        )

    async def _reconcile(self, entry: Entry) -> Result:
        key, schedule = entry.item
        watch = self._watches[key.kind]
        resource = await patiently(partial(self._client.get, key))
        if not resource or not watch.selector.parsed.matches(resource["metadata"].get("labels")):
            return Result()
        permitted = partial(self._dispatcher.is_permitted, key)
        run = Run(key, resource, entry.reason, schedule, permitted=permitted, witness=self._related)
        self._echoes.run_started(run)
        try:
            return await self._reconciler.reconcile(run, watch)
        finally:
            self._echoes.run_ended(run)

    def _follow_up(self, item: Item, result: Result) -> str:
        """Queue the next turn, and name this one's result as controller-runtime does."""
        key, outcome, enqueue = item.key, result.outcome, self._dispatcher.enqueue
        failed = result.retry or bool(outcome and not outcome.succeeded)
        if not item.schedule and (outcome or failed):
            self._launcher.metrics.set_failing(key, failed)
        if result.retry:
            self._failures[item] += 1
            cause = Cause.SCHEDULE if item.schedule else Cause.RETRY
            enqueue(key, Reason(cause), RETRY.delay(self._failures[item]), item.schedule)
            return "error"
        del self._failures[item]
        if outcome and outcome.requeue_after is not None and not conditions.is_permanent(outcome):
            enqueue(key, Reason(Cause.REQUEUE), outcome.requeue_after)
        elif result.period:
            enqueue(key, Reason(Cause.PERIOD), result.period)
        if failed:
            return "terminal"
        again = result.period or (outcome and outcome.requeue_after is not None)
        return "requeue_after" if again else "success"

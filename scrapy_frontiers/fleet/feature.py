"""Decide when a worker talks to Redis: once in a turn of the event loop, for all of its pages."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, cast

from twisted.internet.defer import Deferred

from scrapy_frontiers.context import Context, CrawlPart, guarded
from scrapy_frontiers.engine.alarm import Alarm
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.model.nodes import State

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.dispatcher import RedisDispatcher
    from scrapy_frontiers.jobs.feature import Job

logger = logging.getLogger(__name__)

_MAX_UNSENT = 500  # operations
_LEASES_AT_ONCE = 100
_SHORTEST_POLL, _LONGEST_POLL = 0.01, 0.25


class Worker(CrawlPart):
    def __init__(self, context: Context, job: Job) -> None:
        super().__init__(context)
        self._dispatcher = cast("RedisDispatcher", self.frontier.dispatcher)
        self._shards, self._line = self._dispatcher.shards, self._dispatcher.shards.line
        self._checkpoints = job.checkpoints
        self._dispatcher.note_change = self._talk_soon
        self._alarm = Alarm(self.turn)
        self._poll = _SHORTEST_POLL
        self._is_talking = False
        self._is_due = False
        #: The workers that have not been heard of since the queue ran empty, and their deadlines.
        self._silent: dict[str, float] | None = None
        self._seeds_wait: Deferred[None] | None = None

    def _talk_soon(self) -> None:
        """Something has happened that Redis should hear of."""
        if self._shards.unsent >= _MAX_UNSENT and not self._line.is_down:
            self.turn()
        elif not self._is_due:
            self._is_due = True
            self._alarm.set(0)

    def start(self) -> None:
        self._line.has_started, self._line.connection.waits_for_cluster = True, False

    def report_hosts(self) -> None:
        if self._dispatcher.slots.has_news:
            self._talk_soon()

    def hold_start(self) -> Deferred[None] | None:
        """What ``start()`` must wait for, so that an outage cannot fill the memory."""
        if self._line.is_down and self._shards.unsent >= _MAX_UNSENT:
            self._seeds_wait = Deferred()
        return self._seeds_wait

    def start_requests_ended(self) -> None:
        self._dispatcher.run.is_seeding = False
        self._talk_soon()

    @guarded
    def turn(self) -> None:
        if self._is_talking:  # a signal's handler has scheduled a request
            return
        self._is_talking, self._is_due = True, False
        try:
            self._alarm.cancel()
            self._alarm.set(attempt(self._talk, otherwise=_LONGEST_POLL))
        finally:
            self._is_talking = False

    @property
    def fleet_has_work(self) -> bool:
        """A RedisSpider's scheduler says that it has no work while other workers have some."""
        return self._dispatcher.fleet_has_work or self._dispatcher.has_work(0)

    def waits_for_signs_of_life(self) -> bool:
        """A worker that has just died still counts as alive, and may have items to hand over."""
        living = self.frontier.backend.living_workers()
        living.pop(self._line.worker, None)
        if self._silent is None:
            self._silent = living
        self._silent = {name: at for name, at in self._silent.items() if living.get(name) == at}
        return bool(self._silent)

    def leave(self) -> None:
        self._alarm.cancel()
        if attempt(self._dispatcher.leave, otherwise=False) is False:
            logger.warning(
                "Redis is still unavailable, so this worker's latest pages will run again."
            )
        self._dispatcher.report_duplicates()

    def _talk(self) -> float:
        """Return the seconds until the next turn, unless something happens sooner."""
        frontier, dispatcher = self.frontier, self._dispatcher
        engine, scoring = self.context.engine, self.context.scoring
        if not self._line.is_down:  # without Redis, it is not known which links are new
            scoring.drain()
        is_serial = frontier.slots == 1 and (frontier.in_flight or dispatcher.has_grants)
        free = frontier.slots - dispatcher.hosts.active
        if not frontier.slots:  # CONCURRENT_REQUESTS=0 sets no limit
            free = 0 if dispatcher.has_grants else _LEASES_AT_ONCE
        wanted = 0 if is_serial or engine.is_stopping else free
        if self._shards.staged:
            is_starving = not (dispatcher.hosts.active or frontier.nodes.counts[State.PENDING])
            self._checkpoints.checkpoint_soon(now=is_starving or self._shards.unsent >= _MAX_UNSENT)
        if self._line.is_down:
            return _LONGEST_POLL
        had_news = bool(self._shards.unsent)
        wait = dispatcher.exchange(0 if scoring.is_full else wanted)
        dispatcher.report_duplicates()
        if dispatcher.fleet_has_work:
            self._silent = None
        if (seeds := self._seeds_wait) is not None:
            self._seeds_wait = None
            seeds.callback(None)
        if dispatcher.has_grants or not frontier.has_work(0):
            engine.wake()
        is_busy = had_news or dispatcher.has_grants or bool(self._shards.staged)
        self._poll = _SHORTEST_POLL if is_busy else min(1.5 * self._poll, _LONGEST_POLL)
        if dispatcher.needs_reconciling:
            return 0.0
        if wanted > 0:
            return min(self._poll, max(wait, 0.001))
        # The leader ranks the queue from the other workers' pages, so it must hear of them soon.
        is_relied_on = frontier.backend.workers > 1 and frontier.ranker.leads_shard
        return self._poll if self._shards.staged or is_relied_on else _LONGEST_POLL

"""Tell the frontier's hosts what the downloader and the servers allow."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from scrapy_frontiers import clock
from scrapy_frontiers.frontier.hosts import UNLIMITED, SlotLimits
from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.politeness.robots import Robots
from scrapy_frontiers.politeness.waits import Waits

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

_SLOTS_TO_SPARE = 4  # with fewer, holding one would stop downloads and callbacks overlapping
_BURSTS = 10
_BUSY = 0.3  # the share of time on a processor


class Politeness(Feature, PageHandler):
    def __init__(self, context: Context) -> None:
        crawler, config = context.crawler, context.config
        self._engine = context.engine
        self._config = config
        self._hosts = context.frontier.dispatcher.hosts
        self._visits = context.visits
        self._waits = Waits(config)
        self._robots: Robots | None = None
        with suppress(NotConfigured):
            self._robots = Robots(context, self._waits)
        self._needs_news = not context.frontier.ranker.strategy.is_structural
        #: A page keeps its slot until its items are counted: it may bring the last one wanted.
        self._counts_items = config.max_items_per_host > 0
        #: Downloaded pages that still occupy a slot, and how long their downloads took.
        self.held: dict[Visit, float] = {}
        self._looked_at = 0.0, 0.0
        crawler.signals.connect(self._reached_downloader, signals.request_reached_downloader)
        if config.politeness:
            crawler.signals.connect(self._answered, signals.response_downloaded)

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return (self,)

    def sending(self, visit: Visit) -> None:
        if self._robots is not None:
            self._robots.refresh(visit)

    def is_postponed(self, visit: Visit) -> bool:
        """Whether the downloader has handed it back unsent."""
        if self._robots is not None and (until := self._robots.postponed.pop(visit, None)):
            self._hosts.pause(visit.node.host, until)
            visit.is_postponed = True
        if visit.is_postponed:
            self._hosts.release(visit.node.host, None)
        return visit.is_postponed

    def downloaded(self, visit: Visit, result: object) -> bool:
        """Free the host's slot or, for a strategy that reads pages, hold it until the links are
        ranked. They may be the best ones, and a busy process could not use another response sooner.
        """
        is_unsent = visit.started is None and isinstance(result, Request)
        limits = self._hosts.get(visit.node.host).limits if is_unsent else self._read_limits(visit)
        seconds = None if visit.started is None else clock.now() - visit.started
        is_held = self._counts_items or (self._needs_news and limits.concurrency >= _SLOTS_TO_SPARE)
        if is_held and seconds is not None and isinstance(result, Response):
            if not self.held:
                self._looked_at = time.monotonic(), time.process_time()
            self.held[visit] = seconds
        else:
            self._hosts.release(visit.node.host, seconds)
        return True

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        self.release(visit)

    def release(self, visit: Visit) -> None:
        if visit in self.held:
            self._hosts.release(visit.node.host, self.held.pop(visit))

    def release_if_idle(self) -> None:
        """The held pages are waiting for something, such as a database: let others go."""
        if self._counts_items:
            return
        (wall, cpu), self._looked_at = self._looked_at, (time.monotonic(), time.process_time())
        if self._looked_at[1] - cpu < _BUSY * (self._looked_at[0] - wall):
            for visit in list(self.held):
                self.release(visit)

    def _reached_downloader(self, request: Request) -> None:
        now, slot = clock.now(), self._engine.slot_key(request)
        visit = self._visits.get(request)
        if visit is None or visit.started is not None:
            self._hosts.start(slot, now, taken=False)
            return
        visit.started = now
        self._read_limits(visit)
        if slot == visit.node.host and self._config.politeness:
            self._engine.skip_slot_delay(slot)
            now += self._engine.slot_wait(slot)
        self._hosts.start(visit.node.host, now, taken=True)
        if self._robots is not None:
            self._robots.note_start(visit, now)
        self._engine.wake()

    def _answered(self, response: Response, request: Request) -> None:
        visit = self._visits.get(request)
        host = self._engine.slot_key(request) if visit is None else visit.node.host
        now = clock.now()
        if pause := self._waits.pause_after(host, response, now):
            self._hosts.pause(host, now + pause)

    def _read_limits(self, visit: Visit) -> SlotLimits:
        if not self._config.politeness:
            return UNLIMITED
        host, request = visit.node.host, visit.request
        # Where a middleware has chosen another slot, as for a proxy, the downloader paces it.
        is_own_slot = self._engine.slot_key(request) == host
        limits = self._engine.slot_limits(host) if is_own_slot else UNLIMITED
        if limits is None and self._config.store == "redis":
            return self._hosts.get(host).limits  # nothing was sent, and others rely on these
        limits = limits or UNLIMITED
        if self._robots is not None and (delay := self._robots.delay(visit)):
            limits = limits._replace(crawl_delay=delay)
        if self._needs_news and (pages := self._config.max_pages_per_host):
            # A burst would spend the host's budget before its first pages have taught anything.
            limits = limits._replace(concurrency=min(limits.concurrency, max(pages // _BURSTS, 1)))
        self._hosts.limit(host, limits)
        return limits

"""Do for the guard, under another scheduler, what the frontier would."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import DontCloseSpider, IgnoreRequest
from twisted.python.failure import Failure

from scrapy_frontiers.engine.hooks import watch_downloads
from scrapy_frontiers.model.drops import Drop, GuardDrop
from scrapy_frontiers.model.meta import is_redirect
from scrapy_frontiers.yields.tracker import tracker_of

if TYPE_CHECKING:
    from scrapy_frontiers.middlewares.traps.evidence import Evidence

_MAX_HELD = 50_000


class Standalone:
    def __init__(self, crawler: Crawler, evidence: Evidence) -> None:
        self._crawler, self._evidence = crawler, evidence
        self._tracker = tracker_of(crawler)
        self._unsent: set[Request] = set()
        #: Dropped requests, in case their pattern turns out to yield.
        self._held: deque[Request] = deque(maxlen=_MAX_HELD)
        watch_downloads(crawler, self._downloaded, self._finished)
        crawler.signals.connect(self._release, signals.spider_idle)

    def hold(self, request: Request) -> None:
        self._held.append(request)

    def _downloaded(self, request: Request, result: object) -> None:
        self._tracker.note_response(request, result)
        if isinstance(result, Request):
            is_spent = is_redirect(request, result)
        elif isinstance(result, Failure) and isinstance(error := result.value, IgnoreRequest):
            is_spent = isinstance(error, GuardDrop) and error.drop.is_fetched
        else:
            is_spent = True
        if not is_spent:
            self._unsent.add(request)

    def _finished(self, request: Request) -> None:
        if request in self._unsent:
            self._unsent.remove(request)
            self._tracker.forget(request)
        else:
            self._tracker.finish(request)

    def _release(self) -> None:
        held, engine, stats = list(self._held), self._crawler.engine, self._crawler.stats
        assert engine is not None and stats is not None
        self._held.clear()
        for request in held:
            pattern = self._evidence.pattern_of(request)
            if self._evidence.verdicts(pattern.host).is_live(pattern):
                self._tracker.change_drops(pattern, Drop.TRAP_BARREN, -1)
                stats.inc_value("frontier/released/trap")
                engine.crawl(request.replace(dont_filter=True))
            else:
                self._held.append(request)
        if len(self._held) < len(held):
            raise DontCloseSpider

"""Answer the frontier's questions about requests, and count and log what becomes of them."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.utils.request import referer_str

from scrapy_frontiers.frontier.environment import Environment
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.site_stats.feature import uncount
from scrapy_frontiers.site_stats.tracker import outline_of

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_frontiers.engine.engine import Engine
    from scrapy_frontiers.model.hooks import Decision
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.site_stats.tracker import Tracker

logger = logging.getLogger(__name__)


class ScrapyEnvironment(Environment):
    def __init__(
        self,
        crawler: Crawler,
        engine: Engine,
        tracker: Tracker,
        *,
        is_scheduler: bool,
        durable: bool,
    ) -> None:
        self._crawler = crawler
        self._engine = engine
        self._tracker = tracker
        self._is_scheduler = is_scheduler
        self._is_durable = durable
        self._logs_all_drops = crawler.settings.getbool("DUPEFILTER_DEBUG")
        self._logged: set[Drop] = set()
        self.stats: Counter[str] = Counter()
        #: The request for which the frontier itself is sending ``request_dropped``.
        self.dropping: Request | None = None

    def host_of(self, request: Request) -> str:
        return str(self._engine.slot_key(request))

    def due_of(self, request: Request) -> float | None:
        return meta.not_before(request)

    def admitted(self, *, stored: bool) -> None:
        self.count("enqueued", stored=stored)
        if not stored:
            self.stats["scheduler/unserializable"] += 1

    def dropped_late(self, request: Request, drop: Drop, *, was_admitted: bool = False) -> None:
        if was_admitted:
            self.count("enqueued", change=-1)
            self._tracker.note_pending(outline_of(request), -1)
        self.note_drop(request, drop)
        self.announce_drop(request)

    def count(self, action: str, *, stored: bool = True, change: int = 1) -> None:
        if self._is_scheduler:  # or else Scrapy's scheduler counts
            self.stats[f"scheduler/{action}"] += change
            place = "disk" if stored and self._is_durable else "memory"
            self.stats[f"scheduler/{action}/{place}"] += change

    def note_drop(self, request: Request, drop: Drop) -> None:
        is_duplicate = drop is Drop.DUPLICATE
        self.stats["dupefilter/filtered" if is_duplicate else f"frontier/dropped/{drop.value}"] += 1
        if not is_duplicate:
            self._tracker.note_drop(request, drop)
        if self._logs_all_drops or drop not in self._logged:
            self._logged.add(drop)
            logger.log(
                logging.DEBUG if is_duplicate or self._logs_all_drops else logging.INFO,
                "Dropped %s (referer: %s) by the rule '%s'%s",
                *(request, referer_str(request), drop.value),
                "" if self._logs_all_drops else ". Set DUPEFILTER_DEBUG to see each one.",
                extra={"spider": self._crawler.spider},
            )

    def replaced(self, node: Node, request: Request | None) -> None:
        uncount(self._tracker, node, request)

    def note_decision(self, request: Request, decision: Decision) -> None:
        if self._logs_all_drops:
            logger.debug(
                "Decided to %s %s by the rule '%s'",
                *(decision.action.name.lower(), request, decision.rule),
                extra={"spider": self._crawler.spider},
            )

    def announce_drop(self, request: Request) -> None:
        self.dropping = request
        self._crawler.signals.send_catch_log(
            signals.request_dropped, request=request, spider=self._crawler.spider
        )
        self.dropping = None

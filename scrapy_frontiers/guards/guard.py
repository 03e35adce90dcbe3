"""What both guards share: their settings, their store and the way they drop a request."""

from __future__ import annotations

import inspect
import logging
from typing import TYPE_CHECKING

from scrapy import signals

from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.config import Config
from scrapy_frontiers.engine.compatibility import check_version
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.backend import TOTALS, Metadata
from scrapy_frontiers.guards.standalone import Standalone
from scrapy_frontiers.model import events
from scrapy_frontiers.model.arguments import arguments_of
from scrapy_frontiers.model.drops import Drop, GuardDrop
from scrapy_frontiers.model.nodes import ADDED, EXEMPT

if TYPE_CHECKING:
    from collections.abc import Container, Mapping

    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response
    from typing_extensions import Self

    from scrapy_frontiers.guards.feature import Guards
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.site_stats.tracker import Observation, Tracker


logger = logging.getLogger(__name__)


class Guard:
    """Scrapy builds it before the scheduler, so it is handed the crawl's tracker later."""

    _tracker: Tracker

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._config = Config.from_settings(crawler.settings)
        check_version(self._config)
        self._metadata: Metadata = MemoryMetadata()  # until a frontier offers its own
        self._visits: Mapping[Request, Visit] = {}
        self._scheduled: Container[Request] | None = None
        crawler.signals.connect(self._use_frontier, events.frontier_opened)
        crawler.signals.connect(self._use_standalone, events.standalone_opened)
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        try:
            return cls(crawler)
        except FrontierError as error:  # Scrapy 2.13 buries it under an error of its own
            logger.error("%s", error)
            raise

    def callback_ended(self, request: Request, observation: Observation) -> None:
        """See ``tracker.Reader``."""

    def page_read(self, request: Request, observation: Observation) -> None:
        """See ``tracker.Reader``."""

    def _use_frontier(self, guards: Guards) -> None:
        context = guards.context
        self._metadata, self._visits = context.frontier.metadata, context.visits
        self._use(context.tracker, context.visits)

    def _use_standalone(self, standalone: Standalone) -> None:
        self._use(standalone.tracker, standalone.steps)

    def _use(self, tracker: Tracker, scheduled: Container[Request]) -> None:
        self._tracker, self._scheduled = tracker, scheduled
        tracker.add_reader(self)

    def _spider_opened(self) -> None:
        if self._scheduled is None:
            standalone = Standalone(self._crawler, self._config)
            self._crawler.signals.send_catch_log(events.standalone_opened, standalone=standalone)

    def _is_page(self, request: Request) -> bool:
        """False for robots.txt, media and inline downloads, which no scheduler hands out."""
        return request in (self._scheduled or ()) and request.url.startswith(("http:", "https:"))

    def _is_exempt(self, request: Request) -> bool:
        visit = self._visits.get(request)
        return visit is not None and bool(visit.node.flags & (EXEMPT | ADDED))

    def _drop(
        self, request: Request, drop: Drop, message: str, response: Response | None = None
    ) -> GuardDrop:
        assert self._crawler.stats is not None
        self._crawler.stats.inc_value(f"frontier/dropped/{drop.value}")
        self._metadata.increment(TOTALS, f"dropped/{drop.value}")
        self._tracker.note_drop(request, drop)
        return GuardDrop(drop, message, response)


def reader_of(request: Request) -> str | None:
    """A name for the callback and its arguments. None if they cannot be compared with others."""
    if request.callback is not None and not inspect.ismethod(request.callback):
        return None  # a lambda or a partial may carry anything
    # All of a CrawlSpider's rules share one callback.
    return f"{arguments_of(request).hex()} {request.meta.get('rule')}"

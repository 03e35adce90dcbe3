"""What both guards share: their settings, their store and the way they drop a request."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from scrapy.http.request import NO_CALLBACK

from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.backend import TOTALS, Metadata
from scrapy_frontiers.model import events
from scrapy_frontiers.model.drops import Drop, GuardDrop
from scrapy_frontiers.model.nodes import EXEMPT
from scrapy_frontiers.yields.tracker import tracker_of

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from typing_extensions import Self

    from scrapy_frontiers.extensions.context import Context
    from scrapy_frontiers.model.visits import Visit


logger = logging.getLogger(__name__)


class Guard:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._config = Config.from_settings(crawler.settings)
        self._tracker = tracker_of(crawler)
        self._metadata: Metadata = MemoryMetadata()  # until a frontier offers its own
        self._visits: Mapping[Request, Visit] = {}
        crawler.signals.connect(self._use_frontier, events.frontier_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        try:
            return cls(crawler)
        except FrontierError as error:  # Scrapy 2.13 buries it under an error of its own
            logger.error("%s", error)
            raise

    def _use_frontier(self, context: Context) -> None:
        self._metadata, self._visits = context.frontier.metadata, context.visits

    def _is_exempt(self, request: Request) -> bool:
        visit = self._visits.get(request)
        return visit is not None and bool(visit.node.flags & EXEMPT)

    def _drop(self, request: Request, drop: Drop, message: str) -> GuardDrop:
        assert self._crawler.stats is not None
        self._crawler.stats.inc_value(f"frontier/dropped/{drop.value}")
        self._metadata.increment(TOTALS, f"dropped/{drop.value}")
        self._tracker.note_drop(request, drop)
        return GuardDrop(drop, message)


def is_page(request: Request) -> bool:
    """False for robots.txt, media and whatever else does not go to the spider."""
    return request.callback is not NO_CALLBACK and request.url.startswith(("http:", "https:"))

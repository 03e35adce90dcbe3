"""What both guards share: their settings, their store and the way they drop a request."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy.http.request import NO_CALLBACK

from scrapy_frontiers.backends.memory.backend import MemoryBackend
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.backend import TOTALS, Backend
from scrapy_frontiers.model import events
from scrapy_frontiers.model.drops import Drop, GuardDrop

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.crawler import Crawler
    from typing_extensions import Self


logger = logging.getLogger(__name__)


class Guard:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._config = Config.from_settings(crawler.settings)
        self._use_backend(MemoryBackend())  # until a frontier offers its own
        crawler.signals.connect(self._use_backend, events.backend_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        try:
            return cls(crawler)
        except FrontierError as error:  # Scrapy 2.13 buries it under an error of its own
            logger.error("%s", error)
            raise

    def _use_backend(self, backend: Backend) -> None:
        self._metadata = backend.metadata

    def _drop(self, drop: Drop, message: str) -> GuardDrop:
        assert self._crawler.stats is not None
        self._crawler.stats.inc_value(f"frontier/dropped/{drop.value}")
        self._metadata.increment(TOTALS, f"dropped/{drop.value}")
        return GuardDrop(drop, message)


def is_page(request: Request) -> bool:
    """False for robots.txt, media and whatever else does not go to the spider."""
    return request.callback is not NO_CALLBACK and request.url.startswith(("http:", "https:"))

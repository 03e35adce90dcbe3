"""Say what would help a crawl that goes a long way without an item."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.model.hooks import PageHandler

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_LONG_WAY = 200  # requests


class Advice(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._site_stats = context.tracker.site_stats
        self.is_needed = not self.config.has_scorer

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        total = self._site_stats.total
        self.is_needed &= not (total.items or visit.reward)
        if self.is_needed and total.requests >= _LONG_WAY:
            self.is_needed = False
            logger.info(
                "%d requests have brought no item, so there is nothing to learn from yet. To point "
                "the way, set FRONTIER_TOPIC to words on the pages that you want, FRONTIER_GOAL to "
                "one such page, or FRONTIER_MODEL to a model that an earlier crawl has saved.",
                total.requests,
            )

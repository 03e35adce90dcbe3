"""``FRONTIER_MIN_HARVEST``: end the run when too few of the latest pages are relevant."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import PageRecord, State

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import Visit


class Harvest(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budget = self.frontier.dispatcher.budget
        self._recent: deque[bool] = deque()
        self._recently_relevant = 0

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        if record is None or visit.outcome is State.DROPPED:
            return
        is_relevant = record.is_relevant(self.config.relevance_threshold)
        if not (self._recent or is_relevant):
            return  # the harvest cannot fall before the first relevant page
        self._recent.append(is_relevant)
        self._recently_relevant += is_relevant
        if len(self._recent) > (window := self.config.harvest_window):
            self._recently_relevant -= self._recent.popleft()
            if self._recently_relevant / window < self.config.min_harvest:
                self._budget.exhaust("frontier_min_harvest")

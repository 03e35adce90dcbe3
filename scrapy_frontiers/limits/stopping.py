"""End the run when a budget is spent or the harvest has fallen."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from scrapy_frontiers import clock
from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.frontier.extension import Extension
from scrapy_frontiers.model.nodes import PageRecord, State

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit


class Stopping(CrawlExtension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budget = self.frontier.dispatcher.budget
        self._recent: deque[bool] = deque()
        self._recently_relevant = 0

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        if not self.config.min_harvest or record is None or visit.outcome is State.DROPPED:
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

    def starved(self) -> None:
        # An endless start() keeps the spider from ever being idle.
        reason = self._budget.spent
        if reason and len(self.frontier) and not self.frontier.has_work(clock.now()):
            self.context.stop(reason)

    def idle(self) -> None:
        has_more = any(self.frontier.extensions.ask(Extension.has_more))
        if (spent := self._budget.spent) and (len(self.frontier) or has_more):
            self.context.stop(spent)

    def finish_reason(self) -> str | None:
        if not len(self.frontier):
            return None
        if self.config.max_pages_per_host:
            return "frontier_max_pages_per_host"
        if self.config.max_items_per_host:
            return "frontier_max_items_per_host"
        return "frontier_hosts_retired"

"""Estimate the share of the items found so far, and end the run at ``FRONTIER_COVERAGE``."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.limits.stopping_rule import StoppingRule
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.site_stats.skipped import Skipped, skipped

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.site_stats.curve import Estimate


class Coverage(CrawlPart, PageHandler):
    def __init__(self, context: Context, sample_skipped: Callable[[], list[int]]) -> None:
        super().__init__(context)
        self._site_stats = site_stats = context.tracker.site_stats
        share, catch_up = self.config.coverage, context.tracker.catch_up
        self._rule = StoppingRule(self.frontier, site_stats, share, sample_skipped, catch_up)
        self._revisits = context.revisits
        if self.config.coverage and self._revisits:
            raise SettingError(
                "FRONTIER_COVERAGE is for a crawl that looks for items it has not had. It cannot "
                "be used with FRONTIER_CONTINUOUS or ChangeFilterScheduler."
            )
        self._is_starting, self._has_stopped = True, False
        self._recent_until = 0.0
        self._recent: Estimate | None = None
        #: As of the last ``recent_estimate``.
        self.skipped = Skipped()

    @property
    def noun(self) -> str:
        return "items" if self._rule.counts_items else "relevant pages"

    def estimate(self) -> Estimate | None:
        return None if self._revisits else self._rule.estimate()

    def recent_estimate(self, *, is_fresh: bool) -> Estimate | None:
        """An estimate reads every pattern, so it is made less often the longer it takes."""
        if (began := time.monotonic()) >= self._recent_until or is_fresh:
            self._recent, self.skipped = self.estimate(), skipped(self._site_stats)
            self._recent_until = began + 200 * (time.monotonic() - began)
        return self._recent

    def start_requests_ended(self) -> None:
        self._is_starting = False

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        budget = self.frontier.dispatcher.budget
        is_quiet = not (self.frontier.in_flight or self.frontier.withheld)
        if self._has_stopped and is_quiet and not self._rule.is_reached():
            budget.exhaust(None)  # the pages that were in flight have changed the estimate
            self._has_stopped = False
        attempt(self.advance, otherwise=None)

    def advance(self) -> None:
        """In a fleet, one worker decides for all."""
        frontier = self.frontier
        is_open = frontier.ranker.is_leader and not (
            self._is_starting or frontier.dispatcher.budget.spent
        )
        if not (0 < self.config.coverage < 1 and is_open):
            return
        if self._rule.advance():
            frontier.dispatcher.budget.exhaust("frontier_coverage")
            self._has_stopped = True

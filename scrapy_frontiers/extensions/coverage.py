"""Estimate the share of the items found so far, and end the run at ``FRONTIER_COVERAGE``."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import SettingError, UnavailableError
from scrapy_frontiers.extensions.context import Context, CrawlExtension
from scrapy_frontiers.extensions.freshness.freshness import revisits
from scrapy_frontiers.extensions.sampling import Sample
from scrapy_frontiers.yields import coverage
from scrapy_frontiers.yields.tracker import tracker_of

if TYPE_CHECKING:
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.yields.curve import Estimate


_GROWTH = 1.02  # of the crawl between two estimates
_GROWTH_AFTER_A_SURPRISE = 1.2
_MANY = 10  # pending requests of one pattern, at the least


class Coverage(CrawlExtension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ledger = tracker_of(context.crawler).ledger
        self._strategy = self.frontier.ranker.strategy
        self._revisits = revisits(self.frontier)
        if self.config.coverage and self._revisits:
            raise SettingError(
                "FRONTIER_COVERAGE is for a crawl that looks for items it has not had. It cannot "
                "be used with FRONTIER_CONTINUOUS or ChangeFilterScheduler."
            )
        self._sample: Sample | None = None
        self._is_starting = True
        self._due = self._recent_until = 0.0
        self._recent: Estimate | None = None

    @property
    def noun(self) -> str:
        return "items" if self._counts_items else "relevant pages"

    def estimate(self) -> Estimate | None:
        if self._revisits:
            return None
        return coverage.estimate(
            self._ledger,
            len(self.frontier) + self.frontier.in_flight,
            has_topic=self.config.has_scorer,
            is_guided=self._strategy.learns
            or not (self._counts_items or self._strategy.is_structural),
        )

    def recent_estimate(self, *, is_fresh: bool) -> Estimate | None:
        """An estimate reads every pattern, so it is made less often the longer it takes."""
        if (began := time.monotonic()) >= self._recent_until or is_fresh:
            self._recent = self.estimate()
            self._recent_until = began + 200 * (time.monotonic() - began)
        return self._recent

    def start_ended(self) -> None:
        self._is_starting = False

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        self.tick()

    def tick(self) -> None:
        """In a fleet, one worker decides for all."""
        frontier = self.frontier
        is_open = frontier.ranker.leads and not (
            self._is_starting or frontier.dispatcher.budget.spent
        )
        if not (0 < self.config.coverage < 1 and is_open):
            return
        with suppress(UnavailableError):
            if self._sample is not None:
                self._go_on_with(self._sample)
            elif self._ledger.total.requests >= self._due:
                self._due = max(_GROWTH * self._ledger.total.requests, self._due + 1)
                if (found := self.estimate()) and found.remaining and self._is_enough(found):
                    self._sample = Sample(
                        frontier, self._ledger, max(self._may_miss(found) / 2, _MANY)
                    )

    def _go_on_with(self, sample: Sample) -> None:
        if not sample.advance():
            return
        self._sample, found = None, self.estimate()
        expected = sample.expected_finds(counts_items=self._counts_items)
        if found and self._is_enough(found) and expected <= self._may_miss(found):
            self.frontier.dispatcher.budget.exhaust("frontier_coverage")
        else:
            self._due = _GROWTH_AFTER_A_SURPRISE * self._ledger.total.requests

    def _is_enough(self, found: Estimate) -> bool:
        return found.share >= self.config.coverage

    def _may_miss(self, found: Estimate) -> float:
        return found.found * (1 / self.config.coverage - 1)

    @property
    def _counts_items(self) -> bool:
        return coverage.counts_items(self._ledger, has_topic=self.config.has_scorer)

"""Decide whether a crawl, real or replayed, has probably found a given share of its items."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.limits.sampling import QueueSample
from scrapy_frontiers.site_stats import coverage

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.site_stats.curve import Estimate
    from scrapy_frontiers.site_stats.site_stats import SiteStats

_GROWTH = 1.02  # of the crawl between two estimates
_GROWTH_AFTER_A_SURPRISE = 1.2
_MANY = 10  # pending requests of one pattern, at the least


class StoppingRule:
    """The estimate must reach the share, and then survive a sample of the queue."""

    def __init__(
        self,
        frontier: Frontier,
        site_stats: SiteStats,
        share: float,
        sample_skipped: Callable[[], list[int]] = list,
        catch_up: Callable[[], None] = lambda: None,
    ) -> None:
        """``sample_skipped`` queues samples of the skipped requests, and gives their keys.

        ``catch_up`` brings the statistics up to date with all workers' pages.
        """
        self._sample_skipped, self._catch_up = sample_skipped, catch_up
        self._frontier, self._site_stats, self._share = frontier, site_stats, share
        self._has_topic = frontier.config.has_scorer
        self._sample: QueueSample | None = None
        self._due = 0.0
        #: A sample jumps the queue, so the order is then no longer the strategy's alone.
        self.has_sampled = False

    @property
    def counts_items(self) -> bool:
        return coverage.counts_items(self._site_stats, has_topic=self._has_topic)

    def estimate(self) -> Estimate | None:
        frontier, strategy = self._frontier, self._frontier.ranker.strategy
        return coverage.estimate(
            self._site_stats,
            len(frontier) + frontier.in_flight + frontier.withheld,
            has_topic=self._has_topic,
            is_guided=strategy.learns or not (self.counts_items or strategy.is_structural),
        )

    def is_reached(self) -> bool:
        return (found := self.estimate()) is not None and found.share >= self._share

    def advance(self) -> bool:
        """Do what is due, and return whether the crawl may end."""
        requests = self._site_stats.total.requests
        if self._sample is not None:
            return self._go_on_with(self._sample)
        if requests >= self._due:
            self._catch_up()
            self._due = max(_GROWTH * requests, self._due + 1)
            if (found := self.estimate()) and found.remaining and found.share >= self._share:
                many = max(self._may_miss(found) / 2, _MANY)
                self.has_sampled = True
                self._sample = QueueSample(
                    self._frontier, self._site_stats, many, self._sample_skipped
                )
        return False

    def _go_on_with(self, sample: QueueSample) -> bool:
        if not sample.advance():
            return False
        self._catch_up()
        self._sample, found = None, self.estimate()
        expected = sample.expected_finds(counts_items=self.counts_items)
        if found and found.share >= self._share and expected <= self._may_miss(found):
            return True
        self._due = _GROWTH_AFTER_A_SURPRISE * self._site_stats.total.requests
        return False

    def _may_miss(self, found: Estimate) -> float:
        return found.found * (1 / self._share - 1)

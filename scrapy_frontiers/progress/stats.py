"""Stats, and the periodic progress line."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import PageRecord, State
from scrapy_frontiers.site_stats.coverage import describe

if TYPE_CHECKING:
    from scrapy_frontiers.limits.coverage import Coverage
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.site_stats.curve import Estimate

logger = logging.getLogger(__name__)

_SECONDS_IN_A_FLEET = 2.0  # between two readings of the totals, which all workers make


class Stats(CrawlPart, PageHandler):
    def __init__(self, context: Context, coverage: Coverage) -> None:
        super().__init__(context)
        assert context.crawler.stats is not None
        self._collector = context.crawler.stats
        self._interval = context.crawler.settings.getfloat("LOGSTATS_INTERVAL")
        self._logged_at = self._publishes_at = time.monotonic()
        self._coverage = coverage
        self._fetched = self._relevant = 0  # by this process

    def tick(self) -> None:
        now = time.monotonic()
        is_line_due = 0 < self._interval <= now - self._logged_at
        if is_line_due or now >= self._publishes_at:
            self._publishes_at = now + _SECONDS_IN_A_FLEET * (self.frontier.backend.workers > 1)
            self.publish(is_logged=is_line_due)

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        if visit.is_sent and visit.outcome is not State.DROPPED:
            self._fetched += record is not None or visit.is_repeat
            self._relevant += record is not None and record.is_relevant(
                self.config.relevance_threshold
            )

    def count(self) -> None:
        for name, count in self.context.stats.items():
            self._collector.inc_value(name, count)
            if name.startswith("frontier/"):
                self.frontier.metadata.increment(TOTALS, name.removeprefix("frontier/"), count)
        self.context.stats.clear()

    def publish(self, *, is_logged: bool) -> None:
        self.count()
        frontier = self.frontier
        totals = frontier.metadata.counters(TOTALS)
        fetched, relevant = totals["fetched"], totals["relevant"]
        known = fetched + len(frontier) + frontier.in_flight + frontier.nodes.counts[State.DROPPED]
        figures = {
            "fetched": fetched,
            "relevant": relevant,
            "precision": round(relevant / max(fetched, 1), 4),
            "acquisition_rate": round(relevant / max(known, 1), 4),
            "pending": len(frontier),
            "hosts": frontier.dispatcher.host_count,
            "failed": frontier.nodes.counts[State.FAILED],
        }
        if errors := frontier.ranker.errors + self.context.assessor.errors:
            figures["errors"] = errors
        found = self._coverage.recent_estimate(is_fresh=is_logged)
        if found is not None:
            shares = zip(("low", "high", "estimate"), (*found.range, found.share), strict=True)
            figures |= {f"coverage/{name}": round(share, 3) for name, share in shares}
            figures["coverage/remaining"] = round(found.remaining)
        for name, value in figures.items():
            self._collector.set_value(f"frontier/{name}", value)
        if is_logged:
            self._logged_at = time.monotonic()
            logger.info(
                "Fetched %d pages, %d relevant (precision %.2f, acquisition rate %.2f); "
                "%d requests pending on %d hosts%s",
                *(self._fetched, self._relevant, self._relevant / max(self._fetched, 1)),
                *(figures["acquisition_rate"], figures["pending"], figures["hosts"]),
                f"; {self._describe(found, totals['items/new'])}" if found else "",
                extra={"spider": self.context.spider},
            )

    def _describe(self, found: Estimate, items: int) -> str:
        """A crawl that wants only a few items of each host has no use for their share of all."""
        config, noun, hosts = (
            self.config,
            self._coverage.noun,
            self.context.tracker.site_stats.hosts,
        )
        if noun != "items":
            return describe(found, noun)
        has_budgets = config.max_items_per_host or config.max_pages_per_host
        if len(hosts) > 1 and (has_budgets or Off.RETIRED.hosts(self.frontier.metadata)):
            fruitful = sum(host.total.new_items > 0 for host in hosts.values())
            return f"{items} items in the job, from {fruitful} of {len(hosts)} hosts"
        return describe(found._replace(found=items or found.found), noun)

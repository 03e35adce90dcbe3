"""Stats, and the periodic progress line."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.site_stats.coverage import describe

if TYPE_CHECKING:
    from scrapy_frontiers.limits.coverage import Coverage

logger = logging.getLogger(__name__)


class Stats(CrawlPart):
    def __init__(self, context: Context, coverage: Coverage) -> None:
        super().__init__(context)
        assert context.crawler.stats is not None
        self._collector = context.crawler.stats
        self._interval = context.crawler.settings.getfloat("LOGSTATS_INTERVAL")
        self._logged_at = time.monotonic()
        self._coverage = coverage

    @property
    def is_line_due(self) -> bool:
        return 0 < self._interval <= time.monotonic() - self._logged_at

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
                "Fetched %(fetched)d pages, %(relevant)d relevant (precision %(precision).2f, "
                "acquisition rate %(acquisition_rate).2f); "
                "%(pending)d requests pending on %(hosts)d hosts%(found)s",
                figures | {"found": f"; {describe(found, self._coverage.noun)}" if found else ""},
                extra={"spider": self.context.spider},
            )

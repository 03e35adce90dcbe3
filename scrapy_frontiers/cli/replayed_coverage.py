"""Apply the rule of ``FRONTIER_COVERAGE`` to a replay."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.limits.stopping_rule import StoppingRule
from scrapy_frontiers.model.document import EMPTY
from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.site_stats.counts import Outcome
from scrapy_frontiers.site_stats.entries import Entry
from scrapy_frontiers.site_stats.site_stats import SiteStats
from scrapy_frontiers.site_stats.tracker import outline_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy import Request

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.visits import Visit


class ReplayedCoverage(Feature, PageHandler):
    """It keeps only those parts of the site's statistics that the stopping rule reads."""

    def __init__(self, frontier: Frontier, share: float) -> None:
        self._threshold = frontier.config.relevance_threshold
        self._site_stats, self._entry = SiteStats(), Entry()
        self.rule = StoppingRule(frontier, self._site_stats, share)

    def queued(self, node: Node, request: Request) -> None:
        self._entry.pending.append((outline_of(request), +1))

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return (self,)

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        entry, pattern = self._entry, outline_of(visit.request)
        entry.page = Outcome(
            pattern,
            visit.node.url,
            items=visit.items,
            new_items=visit.items,
            is_page=visit.document is not EMPTY,
            is_relevant=record is not None and record.is_relevant(self._threshold),
            queued=len(entry.pending),
        )
        entry.pending.append((pattern, -1))
        self._site_stats.apply(entry)
        self._entry = Entry()

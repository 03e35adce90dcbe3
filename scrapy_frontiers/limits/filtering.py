"""Apply the URL filter to what is already queued, since a command may have changed it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.filters import RULES
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.hooks import Decision, PageHandler
from scrapy_frontiers.model.nodes import EXEMPT, REVISIT

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit


class UrlFiltering(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._filter = self.frontier.filter
        self.read_denials()

    def read_denials(self) -> None:
        self._filter.read_denials(self.frontier.metadata)

    def skip(self, visit: Visit) -> Decision | None:
        node = visit.node
        if not self._filter.rule_against_queued(node) or node.flags & REVISIT:
            return None  # the change filter puts off a revisit, and keeps the page's history
        if node.flags & EXEMPT and Reason.unpack(node.reason).drop in RULES:
            return None
        self.read_denials()  # ``undeny`` may have just queued it
        drop = self._filter.rule_against_queued(node)
        return None if drop is None else Decision.hold(drop)

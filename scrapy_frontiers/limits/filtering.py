"""Apply the URL filter to what is already queued, and keep what it drops for a later retry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy.exceptions import NotConfigured

from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.frontier.filters import RULES
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.nodes import EXEMPT, REVISIT, Node, State

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.visits import Visit

_REMEMBERED = 50_000


class UrlFiltering(CrawlExtension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if not self.frontier.backend.durable:  # no command can reach the crawl
            raise NotConfigured
        self._filter = self.frontier.filter
        #: The keys of links that are stored already. On Redis, looking one up would take a round
        #: trip.
        self._kept: set[int] = set()

    def open(self) -> None:
        self.tick()

    def tick(self) -> None:
        self._filter.read_denials(self.frontier.metadata)

    def filtered(self, node: Node, request: Request, parent: Node | None) -> None:
        frontier = self.frontier
        if node.key in self._kept or frontier.nodes.peek(node.key) is not None:
            return
        if len(self._kept) >= _REMEMBERED:
            self._kept.clear()
        self._kept.add(node.key)
        node.host = frontier.env.host_of(request)
        keep = not frontier.chain.is_secret(node, request.method)
        frontier.nodes.add(node, request, parent.url if parent else "", keep=keep)

    def before_request(self, visit: Visit) -> bool:
        node = visit.node
        if not self._filter.rule_against_queued(node) or node.flags & REVISIT:
            return True  # Freshness puts off a revisit, and keeps the page's history
        if node.flags & EXEMPT and Reason.unpack(node.reason).drop in RULES:
            return True
        self.tick()  # ``undeny`` may have just queued it
        if (drop := self._filter.rule_against_queued(node)) is None:
            return True
        visit.outcome, visit.reason = State.DROPPED, Reason(drop)
        self.frontier.env.dropped_late(visit.request, drop)
        return False

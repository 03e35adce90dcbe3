"""Keep the requests that are set aside, and queue those that the audit asks for."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Protocol

from scrapy import Request, signals
from scrapy.exceptions import DontCloseSpider

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import AUDITED, Drop, Reason, drop_of
from scrapy_frontiers.model.hooks import Action, Decision, PageHandler
from scrapy_frontiers.model.nodes import FIRST, SAMPLE, Node
from scrapy_frontiers.site_stats.tracker import outline_of

if TYPE_CHECKING:
    from collections.abc import Container

    from scrapy.crawler import Crawler

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.guards.standalone import Standalone
    from scrapy_frontiers.guards.traps.audit import Audit
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

_RELEASED = "frontier/released/trap"


class Holding(Protocol):
    def hold(self, request: Request, drop: Drop) -> None: ...

    def sampled_from(self, request: Request) -> Drop | None:
        """If it is a sample, the rule that had set it aside."""


class FrontierHolding(CrawlPart, PageHandler):
    """They are dropped nodes, so a later run or another worker can audit them too."""

    def __init__(self, context: Context, audit: Audit) -> None:
        super().__init__(context)
        self._audit = audit
        self._has_read_job = not self.frontier.backend.durable

    def hold(self, request: Request, drop: Drop) -> None:
        node = self.context.visits[request].node
        self.frontier.skipped.keep_request(node, request)
        self._audit.set_aside(node.key, node.parent, node.url, drop)

    def sampled_from(self, request: Request) -> Drop | None:
        node = self.context.visits[request].node
        if not node.flags & SAMPLE:
            return None
        return (
            Reason.unpack(node.reason).drop or Drop.TRAP_UNPRODUCTIVE
        )  # a sample's redirect has none

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        """Another link to a page that is set aside changes nothing, if its request is kept."""
        if known and (drop := _rule_of(known)) and self.frontier.skipped.has_request(known):
            return Decision(Action.IGNORE, drop.value)
        return None

    def audit(self) -> bool:
        if self.frontier.dispatcher.budget.spent:
            return False
        # A host that still has a queue, although the crawl is idle, is off.
        barred = self.frontier.nodes.queue_sizes() if len(self.frontier) else {}
        while keys := self._next_round(barred):
            if self._release(keys):
                return True
        return False

    def sample_first(self) -> list[int]:
        return self._release(self._next_round(), FIRST)

    def _next_round(self, barred: Container[str] = ()) -> list[int]:
        self.context.tracker.flush()
        # Others may set more aside at any time, so a worker reads the job before it gives up.
        if self._has_read_job:
            keys = self._audit.next_round(barred)
            if keys or not self.frontier.backend.shared:
                return keys
        self._audit.clear()
        for nodes in self.frontier.skipped.scan(AUDITED):
            for node in nodes:
                if drop := _rule_of(node):
                    self._audit.set_aside(node.key, node.parent, node.url, drop)
        self._has_read_job = True
        return self._audit.next_round(barred)

    def _release(self, keys: list[int], flags: int = 0) -> list[int]:
        nodes = [node for node in self.frontier.nodes.get(keys).values() if _rule_of(node)]
        if nodes:
            self.context.stats[_RELEASED] += self.frontier.skipped.sample(nodes, flags)
        return [node.key for node in nodes]


def _rule_of(node: Node) -> Drop | None:
    return drop if (drop := drop_of(node)) and drop.is_audited else None


class StandaloneHolding:
    """Under another scheduler they are in memory, and last only for this run."""

    def __init__(self, crawler: Crawler, standalone: Standalone, audit: Audit) -> None:
        self._crawler, self._audit = crawler, audit
        self._steps, self._tracker = standalone.steps, standalone.tracker
        self._held: dict[int, tuple[Request, Drop]] = {}
        self._keys = count()
        crawler.signals.connect(self._release, signals.spider_idle)

    def hold(self, request: Request, drop: Drop) -> None:
        self._held[key := next(self._keys)] = request, drop
        self._audit.set_aside(key, self._steps[request].parent, request.url, drop)

    def sampled_from(self, request: Request) -> Drop | None:
        return Drop(request.meta[meta.SAMPLE][1]) if self._steps[request].is_sample else None

    def _release(self) -> None:
        engine, stats = self._crawler.engine, self._crawler.stats
        assert engine is not None and stats is not None
        self._tracker.flush()
        keys = self._audit.next_round()
        for request, drop in map(self._held.pop, keys):
            self._tracker.change_drops(outline_of(request), drop, -1)
            stats.inc_value(_RELEASED)
            marked = request.meta | {meta.SAMPLE: (request.url, drop.value)}
            engine.crawl(request.replace(dont_filter=True, meta=marked))
        if keys:
            raise DontCloseSpider

"""Admit requests, lease the best one that may go now, and finish it."""

from __future__ import annotations

import math
import struct
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.acknowledgements import Acknowledgements
from scrapy_frontiers.frontier.admission import Admission
from scrapy_frontiers.frontier.backend import TOTALS, Backend
from scrapy_frontiers.frontier.filters import UrlFilter
from scrapy_frontiers.frontier.outage import Lookups
from scrapy_frontiers.frontier.ranking import Ranker
from scrapy_frontiers.frontier.skipped import SkippedRequests
from scrapy_frontiers.frontier.start_chain import StartChain
from scrapy_frontiers.frontier.start_requests import StartRequests
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.hooks import NO_HANDLERS, Feature, Handlers
from scrapy_frontiers.model.nodes import (
    FIRST,
    IN_FLIGHT,
    PARKED,
    QUEUE_FLAGS,
    QUEUED,
    RERUN,
    UNSTORED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.model.pages import Page
from scrapy_frontiers.model.visits import DiscoveredLink, Filtering, Visit

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from scrapy import Request

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.environment import Environment
    from scrapy_frontiers.model.drops import Drop
    from scrapy_frontiers.strategies.algorithm import Algorithm


class Frontier:
    def __init__(
        self,
        config: Config,
        strategy: Algorithm,
        backend: Backend,
        env: Environment,
        slots: int = 0,
    ) -> None:
        """``slots`` is how many requests may be downloaded at once, or 0 for any number."""
        self.config, self.backend, self.env, self.slots = config, backend, env, slots
        self.nodes, self.graph, self.metadata = backend.nodes, backend.graph, backend.metadata
        self.filter = UrlFilter(config)
        self.features: list[Feature] = []
        self.start_requests = StartRequests(self)
        self.ranker = Ranker(strategy, backend, config)
        # A spider may keep its token in an attribute, so each worker of a fleet runs the chain.
        is_resumed = backend.shared or any(self.nodes.counts.values())
        self.chain = StartChain(config.start_chain, resumed=is_resumed)
        #: Leased and not yet finished, retried or redirected.
        self.in_flight = 0
        #: Through their callbacks, but kept from finishing while they may be refusals.
        self.withheld = 0
        self.dispatcher = backend.create_dispatcher(self)
        self.acks = Acknowledgements(self.dispatcher)
        self.skipped = SkippedRequests(self)
        self.admission = Admission(self)

    def __len__(self) -> int:
        return len(self.dispatcher)

    def has_work(self, now: float) -> bool:
        return self.in_flight + self.withheld > 0 or self.dispatcher.has_work(now)

    def lease(self, now: float) -> Visit | None:
        visit = self.dispatcher.lease(now)
        if visit is None:
            return None
        self.in_flight += 1
        node = visit.node
        if self.ranker.head is not None:
            self.ranker.head.note_lease(node)
        if visit.handlers is NO_HANDLERS:
            visit.is_revisit = bool(node.history or node.flags & RERUN)
            visit.handlers = Handlers([h for each in self.features for h in each.visit(visit)])
        return visit

    def withhold(self, change: int) -> None:
        self.in_flight -= change
        self.withheld += change

    def retry(self, visit: Visit, request: Request) -> None:
        """Run another request for the same node. It costs no budget and keeps its values."""
        self.in_flight -= 1
        self.dispatcher.retry(visit.again(request), self.env.due_of(request))

    def redirect(
        self, visit: Visit, request: Request, page: int, filtering: Filtering
    ) -> Drop | None:
        """Finish the visit in favour of a request for another page, or in its own chain."""
        node = visit.node
        visit.outcome, visit.reason = State.DONE, None
        with self.backend.transaction(node):
            self._read_late_offers(node)
            drop = self.admission.redirect(visit, request, page, filtering)
            links = _pack([page])
            self.graph.add(PageRecord(node.key, node.page, node.parent, links, redirected=True))
            # The redirect's target now has the sums.
            node.values = self.ranker.repeatable_part(node.values)
            self.nodes.update([node], [node.score])
            is_acknowledged = self._acknowledge(visit, None)
        if is_acknowledged:
            self.acks.release_parent(node)
        self._done(visit, None)
        return drop

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        node, record, lookups = visit.node, None, Lookups(self.metadata)
        with self.backend.transaction(node):
            self._read_late_offers(node)
            for handler in visit.handlers:
                handler.finish(visit, page, links)
            if visit.is_repeat:
                self._rank_stored_links(visit)
            else:
                if visit.reason and not page.items:
                    page.relevance = 0.0
                self._rank(visit, page, links)
                record = self._record(visit, page, links)
            is_acknowledged = self._acknowledge(visit, record)
        if is_acknowledged:
            self.acks.release_parent(node)
        self.ranker.advance(record)
        if record is not None and lookups.have_missed:
            self.run_again(node.key)
        self._done(visit, record)

    def prefetch(self, visit: Visit, links: Sequence[DiscoveredLink]) -> None:
        """Let the backend read in one go what several pages that are about to finish will need."""
        node, keys = visit.node, self.admission.keys_to_read(visit, links)
        if node.parent is not None and not self.nodes.is_remote(node.parent, node.key):
            keys.append(node.parent)  # it may earn credit
        self.nodes.prefetch([*keys, node.key] if self.ranker.strategy.credits_fetched else keys)

    def requeue(self, nodes: Sequence[Node], flags: int = 0) -> None:
        """Queue stored requests again. ``flags`` replace those that they last had in the queue."""
        for node in nodes:
            node.flags, node.due = (node.flags & ~QUEUE_FLAGS) | flags, None
            if not node.values:  # it was dropped before any page had made it an offer
                node.values = self.ranker.seed
                self.nodes.update([node], [node.score])
        for node, score in zip(nodes, self.ranker.scores(nodes), strict=True):
            self.nodes.move(node, State.PENDING, score)

    def bring_forward(self, node: Node) -> None:
        """Put a pending request at the front of its queue."""
        node.flags = (node.flags & ~PARKED) | FIRST
        self.nodes.move(node, State.PENDING, math.inf)

    def run_again(self, key: int) -> None:
        """Have the spider see a page again or, if its request is not stored, yield it again."""
        node, passed = self.nodes.find(key), set[int]()
        while node is not None and node.state not in QUEUED | IN_FLIGHT:
            if not node.flags & UNSTORED:
                self.requeue([node], RERUN)
                return
            self.nodes.move(node, State.DROPPED, node.score)
            passed.add(node.key)  # requests that were made again may be each other's parents
            if node.parent is None or node.parent in passed:
                return
            node = self.nodes.find(node.parent)

    def _read_late_offers(self, node: Node) -> None:
        if self.ranker.strategy.credits_fetched:
            node.values = (self.nodes.find(node.key) or node).values

    def _rank(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        node = visit.node
        page.values = node.values
        self.admission.rank(visit, page, links, final=True)
        if self.ranker.merge_own_offer(node, page):
            self.nodes.update([node], [node.score])

    def _rank_stored_links(self, visit: Visit) -> None:
        """Under OPIC, an unchanged page passes its cash on to its stored links."""
        node = visit.node
        if self.ranker.strategy.credits_fetched and (last := self.graph.get(node.key)):
            links = [DiscoveredLink("", key=key) for key in self.nodes.get(last.link_keys)]
            self._rank(visit, Page(node.url, links, depth=node.depth), links)

    def _record(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> PageRecord:
        node = visit.node
        record = PageRecord(
            node.key,
            node.page,
            node.parent,
            _pack(link.page_key for link in links),
            relevance=page.relevance,
            new_items=page.new_items,
            reward=page.reward,
            values=page.values,
            features=b"" if visit.answer is Answer.REFUSED else node.features,  # nothing to learn
        )
        earlier = self.graph.get(node.key) if node.history or node.flags & RERUN else None
        self.graph.add(record)
        if visit.outcome is not State.DROPPED:
            threshold = self.config.relevance_threshold
            was_relevant = earlier is not None and earlier.is_relevant(threshold)
            self.metadata.increment(TOTALS, "fetched", int(earlier is None))
            self.metadata.increment(
                TOTALS, "relevant", record.is_relevant(threshold) - was_relevant
            )
        return record

    def _done(self, visit: Visit, record: PageRecord | None) -> None:
        self.start_requests.note_page(visit.node)
        for handler in visit.handlers:
            handler.done(visit, record)

    def _acknowledge(self, visit: Visit, record: PageRecord | None) -> bool:
        node = visit.node
        self.in_flight -= 1
        node.due = None
        for handler in visit.handlers:
            handler.save(visit, record)
        self.chain.end(node)
        return self.acks.acknowledge(
            node, visit.outcome, visit.reason.pack() if visit.reason else None
        )


def _pack(keys: Iterable[int]) -> bytes:
    distinct = dict.fromkeys(keys)
    return struct.pack(f"<{len(distinct)}q", *distinct)

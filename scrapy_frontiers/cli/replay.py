"""Crawl a recording again, through the real frontier and a real strategy."""

from __future__ import annotations

from collections import deque
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.frontier.hosts import SlotLimits
from scrapy_frontiers.strategies.algorithm import Algorithm

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.cli.corpus import Corpus, RecordedPage
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.jobs.about import About
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.strategies.base import Offer


class LastInFirstOut(Algorithm):
    """The order of Scrapy's own scheduler, to compare with."""

    merges = ("min",)  # a link that is found again keeps its place
    seeds_first = reads_links = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._places = count(1)

    def offers(self, page: Page) -> Iterable[Offer]:
        return [next(self._places) for _ in page.links]


class Step(NamedTuple):
    page: int
    #: How many pages are known after it, fetched or not.
    known: int


def replay(corpus: Corpus, frontier: Frontier, about: About) -> Iterator[Step]:
    """One step for each request. As many are in flight as the crawl allowed, and end in turn."""
    for seed in corpus.seeds:
        frontier.admission.add_root(seed.request, seed.page, seed.filtering, is_seed=True)
    flying: deque[Visit] = deque()
    while True:
        while len(flying) < about.concurrency and (leased := frontier.lease(0)):
            frontier.dispatcher.hosts.limit(
                leased.node.host, SlotLimits(about.concurrency_per_host)
            )
            flying.append(leased)
        if not flying:
            return
        visit = flying.popleft()
        frontier.dispatcher.hosts.release(visit.node.host, None)
        _finish(frontier, visit, corpus.pages[visit.node.page])
        yield Step(visit.node.page, frontier.backend.nodes.counts.total())


def _finish(frontier: Frontier, visit: Visit, known: RecordedPage) -> None:
    fetched = known.fetched
    # A page may redirect to itself, as to set a cookie, and would then do so for ever here.
    if (
        fetched.redirected
        and known.requests
        and not frontier.admission.is_in_chain(known.requests[0].page, visit.node)
    ):
        recorded = known.requests[0]
        frontier.redirect(visit, recorded.request, recorded.page, recorded.filtering)
        return
    visit.document, visit.items, visit.reward = known.document, fetched.new_items, fetched.reward
    discover = frontier.admission.discover
    for recorded in () if fetched.redirected else known.requests:
        discover(visit, recorded.request, recorded.page, recorded.filtering)
    page, links = visit.take_page(final=True)
    page.relevance = fetched.relevance
    for link in links:
        if link.is_open:
            scored = known.links[link.page_key]
            link.url, link.embedding = scored.url, scored.embedding
            link.anchor_relevance, link.context_relevance = (
                scored.anchor_relevance,
                scored.context_relevance,
            )
    frontier.finish(visit, page, links)

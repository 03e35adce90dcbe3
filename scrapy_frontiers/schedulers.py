"""The classes for Scrapy's ``SCHEDULER`` setting."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from scrapy.core.scheduler import BaseScheduler
from scrapy.utils.defer import deferred_from_coro

from scrapy_frontiers.crawl.duplicates import custom_filter, warn_if_persistent
from scrapy_frontiers.crawl.factory import open_crawl
from scrapy_frontiers.model.meta import skips_filter
from scrapy_frontiers.strategies.adaptive import AdaptiveAStar, ChangeFilter
from scrapy_frontiers.strategies.astar import AStar
from scrapy_frontiers.strategies.best_first import BestFirst
from scrapy_frontiers.strategies.fish import FishSearch, SharkSearch
from scrapy_frontiers.strategies.opic import Opic
from scrapy_frontiers.strategies.pagerank import PageRank
from scrapy_frontiers.strategies.traversal import (
    BreadthFirst,
    DepthFirst,
    LargeSitesFirst,
)

if TYPE_CHECKING:
    from scrapy import Request, Spider
    from scrapy.crawler import Crawler
    from scrapy.dupefilters import BaseDupeFilter
    from twisted.internet.defer import Deferred
    from typing_extensions import Self

    from scrapy_frontiers.crawl.crawl import Crawl
    from scrapy_frontiers.strategies.base import Strategy


class FrontierScheduler(BaseScheduler):
    """Orders requests by a strategy: a subclass's own, or else ``FRONTIER_STRATEGY``."""

    strategy: ClassVar[type[Strategy] | None] = None
    supports_skip_dupefilter_once = True

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self._crawl: Crawl | None = None
        self._dupefilter: BaseDupeFilter | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        self._spider = spider
        self._crawl = open_crawl(self.crawler, self.strategy, is_scheduler=True)
        self._dupefilter = custom_filter(self.crawler)
        if self._dupefilter is None:
            is_own = type(self).enqueue_request is FrontierScheduler.enqueue_request
            self._crawl.is_only_filter = is_own
            return None
        opening = self._dupefilter.open()
        if self._crawl.frontier.backend.durable:
            warn_if_persistent(self._dupefilter)
        return opening

    def close(self, reason: str) -> Deferred[None] | None:
        if self._crawl is None:
            return None
        closing = deferred_from_coro(self._crawl.close(reason))
        if (dupefilter := self._dupefilter) is not None:
            closing.addCallback(lambda _: dupefilter.close(reason))
        return closing

    def enqueue_request(self, request: Request) -> bool:
        assert self._crawl is not None
        if self._dupefilter is None or skips_filter(request):
            return self._crawl.enqueue(request)
        seen = bool(self._dupefilter.request_seen(request))
        is_accepted = self._crawl.enqueue(request, seen)
        if seen and not is_accepted:
            self._dupefilter.log(request, self._spider)
        return is_accepted

    def next_request(self) -> Request | None:
        return None if self._crawl is None else self._crawl.next_request()

    def has_pending_requests(self) -> bool:
        return self._crawl is not None and bool(self._crawl.has_work())

    def __len__(self) -> int:
        return 0 if self._crawl is None else len(self._crawl.frontier)


class BreadthFirstScheduler(FrontierScheduler):
    """Pages nearest to a start page first."""

    strategy = BreadthFirst


class DepthFirstScheduler(FrontierScheduler):
    """The leftmost link first, with backtracking."""

    strategy = DepthFirst


class PageRankScheduler(FrontierScheduler):
    """The highest PageRank in the graph known so far first."""

    strategy = PageRank


class OPICScheduler(FrontierScheduler):
    """The page that has been paid the most cash by its parents first."""

    strategy = Opic


class LargeSitesFirstScheduler(FrontierScheduler):
    """The host with the most pending pages first."""

    strategy = LargeSitesFirst


class BestFirstScheduler(FrontierScheduler):
    """The highest estimated relevance first."""

    strategy = BestFirst


class FishSearchScheduler(FrontierScheduler):
    """Links of relevant pages first; branches without any die."""

    strategy = FishSearch


class SharkSearchScheduler(FrontierScheduler):
    """Fish search with graded scores from anchors and their context."""

    strategy = SharkSearch


class AStarScheduler(FrontierScheduler):
    """The lowest sum of path cost and weighted gap to the goal first."""

    strategy = AStar


class AdaptiveAStarScheduler(FrontierScheduler):
    """A* that learns, as it crawls, which links lead to the goal."""

    strategy = AdaptiveAStar


class ChangeFilterScheduler(FrontierScheduler):
    """Each run passes on only the pages that are new or have changed since the last."""

    strategy = ChangeFilter

"""The classes for ``SCHEDULER_PRIORITY_QUEUE``, under Scrapy's own scheduler."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar
from weakref import WeakValueDictionary

from scrapy import Request, signals

from scrapy_frontiers.crawl.factory import open_crawl
from scrapy_frontiers.model import meta
from scrapy_frontiers.strategies.adaptive import AdaptiveAStar
from scrapy_frontiers.strategies.astar import AStar
from scrapy_frontiers.strategies.best_first import BestFirst
from scrapy_frontiers.strategies.fish import FishSearch, SharkSearch
from scrapy_frontiers.strategies.opic import Opic
from scrapy_frontiers.strategies.pagerank import PageRank
from scrapy_frontiers.strategies.traversal import BreadthFirst, DepthFirst, LargeSitesFirst

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from typing_extensions import Self

    from scrapy_frontiers.crawl.crawl import Crawl
    from scrapy_frontiers.strategies.base import Strategy

# With JOBDIR, Scrapy builds a memory queue and then a disk queue. They share one
# frontier, and the later one answers for it.
_latest: WeakValueDictionary[int, _FrontierQueue] = WeakValueDictionary()


class _FrontierQueue:
    _strategy: ClassVar[type[Strategy]]

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._is_latest = True
        self._crawl: Crawl
        if (earlier := _latest.get(id(crawler))) is None:
            self._crawl = open_crawl(crawler, self._strategy, is_scheduler=False)
            crawler.signals.connect(self._filtered, signals.request_dropped)
            crawler.signals.connect(self._crawl.close, signals.spider_closed)
        else:
            self._crawl, earlier._is_latest = earlier._crawl, False
        _latest[id(crawler)] = self

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: object, **kwargs: object) -> Self:
        return cls(crawler)

    def push(self, request: Request) -> None:
        if meta.is_retry(request) and not request.dont_filter:
            request.meta[meta.SKIP_DUPEFILTER_ONCE] = True  # Scrapy's scheduler has removed it
        if not self._crawl.enqueue(request, None if meta.skips_filter(request) else False):
            self._crawl.env.announce_drop(request)

    def pop(self) -> Request | None:
        return self._crawl.next_request() if self._is_latest else None

    def close(self) -> list[int]:
        """The state that Scrapy keeps for a queue. The frontier keeps its own."""
        return []

    def __len__(self) -> int:
        # Scrapy closes the spider when this is 0, so work in hand counts and blocked work not.
        if not (self._is_latest and self._crawl.has_work()):
            return 0
        return max(len(self._crawl.frontier), 1)

    def _filtered(self, request: Request) -> None:
        """Scrapy filters duplicates before ``push``, but a link found again is evidence."""
        if request is not self._crawl.env.dropping and not request.dont_filter:
            self._crawl.enqueue(request, True)


class BreadthFirstPriorityQueue(_FrontierQueue):
    _strategy = BreadthFirst


class DepthFirstPriorityQueue(_FrontierQueue):
    _strategy = DepthFirst


class PageRankPriorityQueue(_FrontierQueue):
    _strategy = PageRank


class OPICPriorityQueue(_FrontierQueue):
    _strategy = Opic


class LargeSitesFirstPriorityQueue(_FrontierQueue):
    _strategy = LargeSitesFirst


class BestFirstPriorityQueue(_FrontierQueue):
    _strategy = BestFirst


class FishSearchPriorityQueue(_FrontierQueue):
    _strategy = FishSearch


class SharkSearchPriorityQueue(_FrontierQueue):
    _strategy = SharkSearch


class AStarPriorityQueue(_FrontierQueue):
    _strategy = AStar


class AdaptiveAStarPriorityQueue(_FrontierQueue):
    _strategy = AdaptiveAStar

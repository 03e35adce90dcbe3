"""The bundled algorithms, by the names that their schedulers have."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.strategies.adaptive import AdaptiveAStar
from scrapy_frontiers.strategies.algorithm import Algorithm, Custom
from scrapy_frontiers.strategies.astar import AStar
from scrapy_frontiers.strategies.best_first import BestFirst
from scrapy_frontiers.strategies.fish import FishSearch, SharkSearch
from scrapy_frontiers.strategies.opic import Opic
from scrapy_frontiers.strategies.pagerank import PageRank
from scrapy_frontiers.strategies.traversal import BreadthFirst, DepthFirst, LargeSitesFirst

if TYPE_CHECKING:
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.strategies.base import Strategy

BUNDLED: dict[str, type[Algorithm]] = {
    "BreadthFirst": BreadthFirst,
    "DepthFirst": DepthFirst,
    "PageRank": PageRank,
    "OPIC": Opic,
    "LargeSitesFirst": LargeSitesFirst,
    "BestFirst": BestFirst,
    "FishSearch": FishSearch,
    "SharkSearch": SharkSearch,
    "AdaptiveAStar": AdaptiveAStar,
    "AStar": AStar,
}


def build_strategy(cls: type[Strategy], config: Config) -> Algorithm:
    if issubclass(cls, AStar) and not (config.has_scorer or issubclass(cls, AdaptiveAStar)):
        cls = AdaptiveAStar  # with no text to compare, only items can give an estimate
    strategy = cls(config)
    return strategy if isinstance(strategy, Algorithm) else Custom(strategy, config)

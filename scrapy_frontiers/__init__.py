"""Schedulers for Scrapy that fetch the pages that matter first."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from scrapy_frontiers import signals

if TYPE_CHECKING:
    from scrapy_frontiers.addon import Addon
    from scrapy_frontiers.cli.graph import link_graph
    from scrapy_frontiers.errors import FrontierError
    from scrapy_frontiers.middlewares.checksum import ChecksumDedupMiddleware
    from scrapy_frontiers.middlewares.traps import SpiderTrapMiddleware
    from scrapy_frontiers.model.pages import Link, Page
    from scrapy_frontiers.pqueues import (
        AdaptiveAStarPriorityQueue,
        AStarPriorityQueue,
        BestFirstPriorityQueue,
        BreadthFirstPriorityQueue,
        DepthFirstPriorityQueue,
        FishSearchPriorityQueue,
        LargeSitesFirstPriorityQueue,
        OPICPriorityQueue,
        PageRankPriorityQueue,
        SharkSearchPriorityQueue,
    )
    from scrapy_frontiers.relevance.scorer import Scorer, Topic
    from scrapy_frontiers.schedulers import (
        AdaptiveAStarScheduler,
        AStarScheduler,
        BestFirstScheduler,
        BreadthFirstScheduler,
        ChangeFilterScheduler,
        DepthFirstScheduler,
        FishSearchScheduler,
        FrontierScheduler,
        LargeSitesFirstScheduler,
        OPICScheduler,
        PageRankScheduler,
        SharkSearchScheduler,
    )
    from scrapy_frontiers.strategies.base import Strategy

__version__ = "0.4.0"
__all__ = [
    "AStarPriorityQueue",
    "AStarScheduler",
    "AdaptiveAStarPriorityQueue",
    "AdaptiveAStarScheduler",
    "Addon",
    "BestFirstPriorityQueue",
    "BestFirstScheduler",
    "BreadthFirstPriorityQueue",
    "BreadthFirstScheduler",
    "ChangeFilterScheduler",
    "ChecksumDedupMiddleware",
    "DepthFirstPriorityQueue",
    "DepthFirstScheduler",
    "FishSearchPriorityQueue",
    "FishSearchScheduler",
    "FrontierError",
    "FrontierScheduler",
    "LargeSitesFirstPriorityQueue",
    "LargeSitesFirstScheduler",
    "Link",
    "OPICPriorityQueue",
    "OPICScheduler",
    "Page",
    "PageRankPriorityQueue",
    "PageRankScheduler",
    "Scorer",
    "SharkSearchPriorityQueue",
    "SharkSearchScheduler",
    "SpiderTrapMiddleware",
    "Strategy",
    "Topic",
    "link_graph",
    "signals",
]

# The module of each name, by the name's ending. They are imported on first use.
_MODULES = {
    "Scheduler": "schedulers",
    "PriorityQueue": "pqueues",
    "Strategy": "strategies.base",
    "Scorer": "relevance.scorer",
    "Topic": "relevance.scorer",
    "Page": "model.pages",
    "Link": "model.pages",
    "Error": "errors",
    "Addon": "addon",
    "link_graph": "cli.graph",
    "DedupMiddleware": "middlewares.checksum",
    "TrapMiddleware": "middlewares.traps",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = next(module for ending, module in _MODULES.items() if name.endswith(ending))
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return list(__all__)

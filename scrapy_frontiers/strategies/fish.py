"""Fish search (De Bra and Post) and shark search (Hersovici et al.)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.strategies.algorithm import Algorithm

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.strategies.base import Offer


def _is_relevant(page: Page, config: Config) -> bool:
    return page.relevance >= config.relevance_threshold


def _depth_below(page: Page, full: int, config: Config) -> float:
    """The depth left to a page's children; below zero, the branch is dead."""
    return full if _is_relevant(page, config) else page.values[1] - 1


class FishSearch(Algorithm):
    merges = ("max", "max")
    reads_links = False
    value_names = ("best offer", "depth left")
    drop = Drop.FISH_DEPTH

    def seed(self) -> Offer:
        return 1.0, self.config.fish_depth

    def offers(self, page: Page) -> Iterable[Offer | None]:
        config = self.config
        depth = _depth_below(page, config.fish_depth, config)
        if depth < 0:
            return [None] * len(page.links)
        if _is_relevant(page, config):
            score, width = 1.0, int(config.fish_boost * config.fish_width)
        else:
            score, width = 0.5, config.fish_width
        return [(score if link.index < width else 0.0, depth) for link in page.links]


class SharkSearch(Algorithm):
    merges = ("max", "max", "max")
    value_names = ("best offer", "depth left", "inherited relevance")
    drop = Drop.SHARK_DEPTH

    def seed(self) -> Offer:
        return 1.0, self.config.shark_depth, 0.0

    def offers(self, page: Page) -> Iterator[Offer | None]:
        config = self.config
        beta, gamma = config.shark_anchor_weight, config.shark_inherited_weight
        depth = _depth_below(page, config.shark_depth, config)
        inherited = config.shark_decay * max(
            page.relevance, 0 if _is_relevant(page, config) else page.values[2]
        )
        for link in page.links:
            context = (
                1.0
                if link.anchor_relevance >= config.relevance_threshold
                else link.context_relevance
            )
            nearby = beta * link.anchor_relevance + (1 - beta) * context
            score = gamma * inherited + (1 - gamma) * nearby
            yield (score, depth, inherited) if depth >= 0 else None

"""Best first: the link with the highest estimated relevance goes next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.strategies.algorithm import Algorithm

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Link, Page, Values
    from scrapy_frontiers.strategies.base import Merge, Offer

EVIDENCE_NAMES = "sum of its parents' relevance", "parents", "best match of the link itself"
EVIDENCE: tuple[Merge, ...] = ("add", "add", "max")


def evidence(page: Page, link: Link) -> Values:
    return page.relevance, 1.0, link.relevance


def estimate(pooled: Values, config: Config) -> float:
    """From 0 to 1. A single good parent counts for less than several."""
    total, parents, own = pooled[:3]
    inherited = total / (parents + config.parent_shrinkage) if parents else 0.0
    return config.parent_weight * inherited + (1 - config.parent_weight) * own


class BestFirst(Algorithm):
    merges = EVIDENCE
    value_names = EVIDENCE_NAMES

    def offers(self, page: Page) -> Iterable[Offer]:
        return [evidence(page, link) for link in page.links]

    def score(self, values: Values) -> float:
        return estimate(values, self.config)

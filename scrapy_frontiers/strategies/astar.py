"""A*: the link with the lowest f = g + w * h goes next."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from scrapy_frontiers.strategies.algorithm import Algorithm
from scrapy_frontiers.strategies.best_first import EVIDENCE, EVIDENCE_NAMES, estimate, evidence

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.pages import Link, Page, Values
    from scrapy_frontiers.strategies.base import Offer

COST = len(EVIDENCE)


class AStar(Algorithm):
    merges = (*EVIDENCE, "min")
    value_names: ClassVar[tuple[str, ...]] = (*EVIDENCE_NAMES, "g, the cost of the path")

    def offers(self, page: Page) -> Iterable[Offer]:
        return self._path_offers(page)

    def _path_offers(self, page: Page) -> list[Values]:
        cost = page.values[COST] + self.config.astar_hop_cost + 1 - page.relevance
        return [(*evidence(page, link), cost) for link in page.links]

    def score(self, values: Values) -> float:
        return -(values[COST] + self.config.astar_weight * (1 - estimate(values, self.config)))

    def explain(self, values: Values, score: float) -> dict[str, float]:
        parts = {"h, the gap to the goal": self._gap(values, score)}
        return super().explain(values, score) | parts | {"w": self.config.astar_weight}

    def _gap(self, values: Values, score: float) -> float:
        return 1 - estimate(values, self.config)

    def merit(self, node: Node, link: Link) -> float:
        return estimate(node.values, self.config)

"""Adaptive A* (after Koenig and Likhachev): h is learned from the pages already fetched."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from scrapy_frontiers.learning.experience import MAX_PAGES
from scrapy_frontiers.learning.features import Paths, describe
from scrapy_frontiers.learning.model import LinkModel
from scrapy_frontiers.learning.regression import sigmoid
from scrapy_frontiers.model.nodes import ROOT
from scrapy_frontiers.strategies.algorithm import Graph, PeriodicTask
from scrapy_frontiers.strategies.astar import COST, AStar
from scrapy_frontiers.strategies.pagerank import locate

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.pages import Link, Page, Values
    from scrapy_frontiers.strategies.base import Offer


class AdaptiveAStar(AStar):
    """The values are A*'s and five more: see ``learning.model.Pooled``."""

    merges = (*AStar.merges, "max", "add", "add", "add", "add")
    value_names = (*AStar.value_names, "best match of its anchor", "sum of its parents' rewards")
    memory = MAX_PAGES
    learns = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.model = LinkModel(config)
        self._paths = Paths()

    def offers(self, page: Page) -> Iterable[Offer]:
        experience, share = self.model.experience, 1 / max(len(page.links), 1)
        reward = experience.reward(page)
        promise = experience.promise(page, (link.page_key for link in page.links))
        return [
            (*offer, link.anchor_relevance, reward, reward * share, share, promise)
            for offer, link in zip(self._path_offers(page), page.links, strict=True)
        ]

    def scores(self, nodes: Sequence[Node]) -> Iterable[float]:
        # Worth falls by a fixed factor at each hop, so minus its logarithm is a cost-to-go.
        gap = np.logaddexp(0, -self.model.logits(nodes, exploring=True))
        # The logarithm keeps a long chain of pages from pricing itself out.
        cost = np.log1p([node.values[COST] for node in nodes])
        scores: list[float] = (-cost - self.config.astar_weight * gap).tolist()
        return scores

    @property
    def demotion(self) -> float:
        """One step divides a link's worth by about three.

        It is small, since the model knows more than the guard.
        """
        return self.config.astar_weight

    def _gap(self, values: Values, score: float) -> float:
        """As the model had it when the link was last ranked."""
        return (-score - math.log1p(values[COST])) / (self.config.astar_weight or math.inf)

    def merit(self, node: Node, link: Link) -> float:
        if self.config.has_scorer:
            return super().merit(node, link)
        (worth,) = sigmoid(self.model.logits([node], exploring=False))
        return float(worth) / (1 - self.config.adaptive_discount)  # 1 for a sure item

    def add_features(self, page: Page, link: Link, known: bytes) -> bytes:
        return describe(page, link, known, self._paths)

    def observe(self, page: PageRecord) -> None:
        self.model.observe(page)

    def recalled(self) -> None:
        self.model.refit_now()

    def periodic_tasks(self) -> Sequence[PeriodicTask]:
        # They are two tasks, so that learning goes on while a huge queue is being ranked again.
        refit = PeriodicTask(lambda _: self.model.refit(), at_least_every=1000, reads_graph=False)
        return refit, PeriodicTask(self._rerank)

    def take_fit(self) -> bytes | None:
        return self.model.take_fit()

    def adopt(self, fit: bytes) -> None:
        self.model.adopt(fit)

    def _rerank(self, graph: Graph) -> Iterator[int]:
        if not self.model.take_news(at_least_every=graph.head_size / 2):
            return
        keys, promises = self.model.experience.promises()
        for batch in graph.own_open_nodes():
            nodes = [node for node in batch if not node.flags & ROOT]  # their place is fixed
            places, found = locate(keys, np.array([node.page for node in nodes], np.int64))
            known = (node for node, is_known in zip(nodes, found, strict=True) if is_known)
            for node, promise in zip(known, promises[places[found]].tolist(), strict=True):
                node.values = (*node.values[:-1], promise)
            graph.rerank(nodes)
            yield len(batch) + 10

    def close(self) -> None:
        self.model.save()


class ChangeFilter(AdaptiveAStar):
    """Under this strategy each run is a pass over the last one's pages: see ``changes``."""

    revisits = True

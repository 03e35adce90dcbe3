"""PageRank over the graph known so far, recomputed as it grows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from scrapy_frontiers.strategies.algorithm import Algorithm, Graph, PeriodicTask

if TYPE_CHECKING:
    from collections.abc import Generator, Iterable, Iterator, Sequence

    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.pages import Page, Values
    from scrapy_frontiers.strategies.base import Offer

Keys = NDArray[np.int64]
Indexes = NDArray[np.intp]

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 200
_EDGES_PER_STEP = 100_000


class PageRank(Algorithm):
    """The value is the rank that flows in. Offers keep it roughly right between passes."""

    merges = ("add",)
    value_names = ("rank from its parents",)
    reads_links = False

    def offers(self, page: Page) -> Iterable[Offer]:
        share = self.config.pagerank_damping * self.score(page.values) / max(len(page.links), 1)
        return [(share,)] * len(page.links)

    def score(self, values: Values) -> float:
        return 1 - self.config.pagerank_damping + values[0]

    def importance(self, values: Values, page: PageRecord | None) -> float:
        return self.score(values)

    def periodic_tasks(self) -> Sequence[PeriodicTask]:
        return [PeriodicTask(self._refresh, spans_shards=True)]

    def _refresh(self, graph: Graph) -> Iterator[int]:
        damping = self.config.pagerank_damping
        keys, ranks = yield from pagerank(graph, damping)
        for nodes in graph.all_nodes() if self.config.continuous else graph.open_nodes():
            places, found = locate(keys, np.array([node.page for node in nodes], np.int64))
            known = [node for node, is_known in zip(nodes, found, strict=True) if is_known]
            for node, rank in zip(known, ranks[places[found]].tolist(), strict=True):
                # Rounding lets equal ranks tie, whatever order they were summed in.
                node.values = (round(rank - (1 - damping), 12),)
            graph.rescore(known)
            yield len(nodes) + 10


def pagerank(
    graph: Graph, damping: float
) -> Generator[int, None, tuple[Keys, NDArray[np.float64]]]:
    """Return sorted page keys and their ranks, yielding the cost of each step."""
    keys = yield from _page_keys(graph)
    blocks = yield from _edges(graph, keys)
    ranks = np.full(len(keys), 1 - damping)
    for _ in range(_MAX_ITERATIONS):
        previous, ranks = ranks, np.full(len(keys), 1 - damping)
        for sources, degrees, targets in blocks:
            shares = damping * previous[sources] / np.maximum(degrees, 1)
            np.add.at(ranks, targets, np.repeat(shares, degrees))
            yield len(targets) // 400 + 2
        if np.abs(ranks - previous).sum() <= _TOLERANCE * len(keys):
            break
        yield len(keys) // 500
    return keys, ranks


def _page_keys(graph: Graph) -> Generator[int, None, Keys]:
    parts = [np.empty(0, np.int64)]
    for nodes in graph.all_nodes():
        parts.append(np.array([node.page for node in nodes], np.int64))
        yield len(nodes) // 2
    keys = np.concatenate(parts)
    keys.sort()  # a repeated key does no harm: searches find its first place
    yield len(keys) // 100
    return keys


def _edges(
    graph: Graph, keys: Keys
) -> Generator[int, None, list[tuple[Indexes, Indexes, Indexes]]]:
    """The graph as blocks of sources, their degrees and their targets."""
    blocks = []
    counted = np.zeros(len(keys), bool)
    for batch in graph.pages():
        places, found = locate(keys, np.array([page.page for page in batch], np.int64))
        sources: list[int] = []
        links: list[bytes] = []
        size = 0
        for page, source, is_known in zip(batch, places.tolist(), found, strict=True):
            # A start page is often fetched twice, but votes once.
            if is_known and not counted[source]:
                counted[source] = True
                sources.append(source)
                links.append(page.links)
                size += len(page.links) // 8
            if size >= _EDGES_PER_STEP or (sources and page is batch[-1]):
                blocks.append(_block(keys, sources, links))
                yield len(sources) // 2 + size // 10
                sources, links, size = [], [], 0
    return blocks


def _block(keys: Keys, sources: list[int], links: list[bytes]) -> tuple[Indexes, Indexes, Indexes]:
    targets, found = locate(keys, np.frombuffer(b"".join(links), "<i8"))
    owners = np.repeat(np.arange(len(sources)), [len(packed) // 8 for packed in links])
    return np.array(sources), np.bincount(owners[found], minlength=len(sources)), targets[found]


def locate(keys: Keys, wanted: Keys) -> tuple[Indexes, NDArray[np.bool_]]:
    """The place of each wanted key among sorted keys, and whether it is there."""
    if not len(keys):
        return np.zeros(len(wanted), np.intp), np.zeros(len(wanted), bool)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return places, keys[places] == wanted

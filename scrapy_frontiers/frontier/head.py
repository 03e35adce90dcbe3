"""Keep only the head of a queue in exact order, where each change of a score costs a write."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from statistics import median
from typing import TYPE_CHECKING

from cachetools import LRUCache

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.model.nodes import Node

#: A request in the tail is stored with its last score minus this, so that it sorts after the head.
_TAIL = 1e9
_RECENT_LEASES, _MOST_HOSTS = 16, 10_000


def true_score(stored: float) -> float:
    return stored + _TAIL if stored < -_TAIL / 2 else stored


class Head:
    """The *head* of a host's queue is the requests that may go soon, and the rest is its *tail*.

    Each method gives the scores to store, with None where the stored one will do.
    """

    def __init__(self, tolerance: float) -> None:
        """A score that moves by less than ``tolerance`` is left as it is."""
        self._tolerance = tolerance
        self._leased: LRUCache[str, deque[float]] = LRUCache(_MOST_HOSTS)

    def note_lease(self, node: Node) -> None:
        if math.isfinite(node.score):
            recent = self._leased.setdefault(node.host, deque(maxlen=_RECENT_LEASES))
            recent.append(true_score(node.score))

    def of_new(self, node: Node) -> float:
        return node.score if node.score >= self._bar(node.host) else node.score - _TAIL

    def of_changed(self, nodes: Sequence[Node], scores: Sequence[float]) -> list[float | None]:
        bars = {host: self._bar(host) for host in {node.host for node in nodes}}
        return [
            score if self._matters(node, score, bars[node.host]) else None
            for node, score in zip(nodes, scores, strict=True)
        ]

    def of_ranked(
        self, nodes: Sequence[Node], scores: Sequence[float], share: float
    ) -> list[float | None]:
        """The nodes are a random part of the queue. The best ``share`` of them go into the head."""
        by_host: defaultdict[str, list[float]] = defaultdict(list)
        for node, score in zip(nodes, scores, strict=True):
            by_host[node.host].append(score)
        bars = {
            host: sorted(own)[-min(math.ceil(share * len(own)) + 1, len(own))]
            for host, own in by_host.items()
        }
        return [
            (score - _TAIL if score < bars[node.host] else score)
            if self._matters(node, score, bars[node.host])
            else None
            for node, score in zip(nodes, scores, strict=True)
        ]

    def _bar(self, host: str) -> float:
        """The least score in the head: the median of the host's latest leases."""
        recent = self._leased.get(host, deque())
        return median(recent) if len(recent) == _RECENT_LEASES else -math.inf

    def _matters(self, node: Node, score: float, bar: float) -> bool:
        return max(score, node.score) >= bar and abs(score - node.score) >= self._tolerance

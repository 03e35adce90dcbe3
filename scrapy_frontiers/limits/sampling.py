"""Before a crawl ends on an estimate, sample the parts of its queue that could disprove it."""

from __future__ import annotations

import heapq
import random
from itertools import islice
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.model.nodes import IN_FLIGHT, Node, State

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.site_stats import SiteStats

_BATCHES_AT_ONCE = 10
_MOST_AT_RANDOM, _ONE_IN = 50, 40  # of the requests so far
_LISTINGS = 3


class QueueSample:
    """One request of each large untried pattern and of each main listing, and a few at random."""

    def __init__(
        self,
        frontier: Frontier,
        site_stats: SiteStats,
        many: float,
        sample_skipped: Callable[[], list[int]],
    ) -> None:
        self._sample_skipped = sample_skipped
        self._frontier, self._site_stats = frontier, site_stats
        self._dice = random.Random(f"{frontier.config.seed} {site_stats.total.requests}")
        self._wanted = _patterns_to_try(site_stats, many)
        self._size = min(site_stats.total.requests // _ONE_IN + 1, _MOST_AT_RANDOM)
        self._lots: list[tuple[float, int]] = []
        self._chosen: list[int] = []
        self._scan: Iterator[list[Node]] | None = frontier.nodes.scan({State.PENDING})
        self._deadline = 0

    def advance(self) -> bool:
        """Do a slice of the work. Return whether the sample has been fetched."""
        if self._scan is not None:
            batches = list(islice(self._scan, _BATCHES_AT_ONCE))
            for nodes in batches:
                self._choose(nodes)
            if len(batches) < _BATCHES_AT_ONCE:
                self._scan = None
                self._bring_forward()
            return False
        states = (node.state for node in self._frontier.nodes.get(self._chosen).values())
        # Priorities or a host's budget may keep some of it waiting for ever.
        is_late = self._site_stats.total.requests > self._deadline
        return is_late or not any(state is State.PENDING or state in IN_FLIGHT for state in states)

    def expected_finds(self, *, counts_items: bool) -> float:
        """In the whole queue, if it is like the part that was drawn at random."""
        frontier = self._frontier
        pages = filter(None, (frontier.graph.get(key) for _, key in self._lots))
        threshold = frontier.config.relevance_threshold
        found = sum(p.new_items if counts_items else p.is_relevant(threshold) for p in pages)
        return found * len(frontier) / self._size

    def _choose(self, nodes: list[Node]) -> None:
        lots = [(self._dice.random(), node.key) for node in nodes]
        self._lots = heapq.nsmallest(self._size, self._lots + lots)
        for node in nodes if self._wanted else ():
            if (pattern := self._site_stats.pattern_of(node.url)) in self._wanted:
                self._wanted.remove(pattern)
                self._chosen.append(node.key)

    def _bring_forward(self) -> None:
        nodes = self._frontier.nodes
        self._chosen += [key for _, key in self._lots]
        self._chosen += attempt(self._sample_skipped, otherwise=[])
        self._deadline = self._site_stats.total.requests + 4 * len(self._chosen) + 50
        for node in nodes.get(self._chosen).values():
            if node.state is State.PENDING:
                self._frontier.bring_forward(node)


def _patterns_to_try(site_stats: SiteStats, many: float) -> set[Pattern]:
    """Without their callbacks, which a node does not know."""
    waiting = [
        (pattern, counts) for pattern, counts in site_stats.pattern_counts() if counts.pending > 0
    ]
    untried = [pattern for pattern, t in waiting if not t.requests and t.pending >= many]
    # One waiting request of a pattern that has added many may be the next page of a list.
    lists = ((t.queued / t.pending, pattern) for pattern, t in waiting if t.requests)
    longest = [pattern for links, pattern in heapq.nlargest(_LISTINGS, lists) if links >= many]
    return {pattern._replace(callback="") for pattern in untried + longest}

"""The trap guard's rule, as docs/guards.rst states it."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import TYPE_CHECKING

from scrapy_frontiers.patterns.outlines import Pattern, nodes_of
from scrapy_frontiers.site_stats.rates import FADE, Evidence

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from scrapy_frontiers.site_stats.hosts import HostStats

#: A pattern gets this many requests before it is judged.
_TRIAL = 3
_NONE: Mapping[Pattern, int] = {}
_WORTH, _REWARD = attrgetter("worth"), attrgetter("reward")


class TrapRule:
    """What the guard decides for the patterns of one host. They must be folded, as in its model."""

    def __init__(self, host: HostStats, patience: int) -> None:
        self._host, self._model, self._patience = host, host.model, patience
        self._threshold = FADE**patience
        self._mean: Callable[[Evidence], float] = _WORTH if host.items_decide else _REWARD

    def is_to_finish(self, pattern: Pattern) -> bool:
        return not self._patience or self._model.is_to_finish(pattern)

    def is_unproductive(self, pattern: Pattern) -> bool:
        """Whether its rate is below that of a perfect pattern after ``patience`` fruitless
        requests.
        """
        if self.is_to_finish(pattern):
            return False
        mean = _REWARD if pattern.is_section else self._mean
        return self._model.rate(pattern, mean, 1.0) < self._threshold

    def is_set_aside(self, pattern: Pattern) -> bool:
        """A pattern is tried before it is judged, unless the whole host has run dry."""
        if not self.is_unproductive(pattern):
            return False
        is_untried = self._tries(pattern) < _TRIAL and not self.is_in_trap(pattern)
        return not is_untried or self._mean(self._model[pattern.root]) < self._threshold

    def is_in_trap(self, pattern: Pattern, on_the_way: Mapping[Pattern, int] = _NONE) -> bool:
        """Whether it is in a part of the site that keeps linking to more of itself, and brings
        nothing. More samples there would only reveal more such links. The requests that are
        ``on_the_way`` to each node are taken to bring nothing either.
        """
        if pattern.has_wildcard and self._tries(pattern) < _TRIAL:
            return False
        return any(
            part.grows
            and part.dry + on_the_way.get(node, 0) >= self._patience + 2 * part.led_to_item
            for node in nodes_of(pattern)
            if node != pattern.root and (part := self._model[node])
        )

    def promise(self, pattern: Pattern) -> float:
        """Its own rate, with the benefit of the doubt: 1 if it is untried."""
        node = self._model[self._model.least_tried(pattern)]
        doubt = FADE**node.requests
        return doubt + (1 - doubt) * self._mean(node)

    def samples_left(self, root: Pattern, set_aside: int) -> int:
        """The audit's budget grows with the pages that led to items, and begins again after a find.

        It is doubled if that is enough to fetch all that is set aside.
        """
        host = self._model[root]
        # The model gave no reward for items while the spider still looked like an archiver.
        had_item = self._host.total.fruitful if self._host.items_decide else 0
        budget = 3 * self._patience + max(host.led_to_item, had_item) // 3
        return budget * (2 if host.samples + set_aside <= 2 * budget else 1) - host.samples

    def share_of_samples(self, pattern: Pattern, size: int) -> float:
        """The audit spends more on a pattern with many requests, and on one that once led to an
        item.
        """
        return math.sqrt(size + 10) * (3 if self._model[pattern].led_to_item else 1)

    def _tries(self, pattern: Pattern) -> int:
        return self._model.tries(self._model.least_tried(pattern))

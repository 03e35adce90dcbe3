"""Weighted set cover, by the greedy rule: the most for each request comes first."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Hashable, Sequence, Set

    from scrapy_frontiers.patterns.globs import Glob
    from scrapy_frontiers.plans.survey import SurveyedPage

#: What a further rule costs, in requests. It makes one listing of everything beat many small ones.
_COST_OF_A_RULE = 2
#: The targets that unfetched pages may cover count for this share of those that are known.
_HOPE = 0.8


@dataclass(eq=False)
class Option:
    """To follow some kinds of links: what that fetches, and which targets it covers."""

    kinds: frozenset[Glob]
    pages: set[SurveyedPage]
    covers: set[Hashable]
    #: Its pages that a trial could fetch, and how many targets each may cover.
    untried: list[SurveyedPage] = field(default_factory=list)
    promise: float = 0.0
    shows: int = 0

    def hope(self, wanted: Set[Hashable]) -> float:
        """How many more of the targets it may cover than it is known to."""
        if not self.untried:
            return 0.0
        return min(self.promise * len(self.untried), len(wanted) - len(self.covers & wanted))


def cheapest_cover(
    options: Sequence[Option], targets: Set[Hashable], least: float = 0
) -> list[Option]:
    """An option must cover ``least`` targets for each request, with those that others cover too.

    If the best option is one that needs a trial, it alone is returned.
    """
    wanted, fetched, chosen = set(targets), set[object](), []

    def worth(option: Option) -> float:
        gain = len(option.covers & wanted) + _HOPE * option.hope(wanted)
        cost = sum(page not in fetched for page in option.pages)
        is_dense = len(option.covers) + _HOPE * option.hope(wanted) >= least * cost
        return gain / (cost + _COST_OF_A_RULE) if is_dense else 0.0

    # An option's worth mostly falls as others are chosen, so only the head needs a new look.
    queue = [(-worth(option), number) for number, option in enumerate(options)]
    heapq.heapify(queue)
    while queue and wanted:
        option = options[number := heapq.heappop(queue)[1]]
        if not (value := worth(option)):
            continue
        if queue and value < -queue[0][0]:
            heapq.heappush(queue, (-value, number))
        elif option.hope(wanted):
            return [option]
        else:
            chosen.append(option)
            option.untried = []
            wanted -= option.covers
            fetched |= option.pages
    return _without_spares(chosen, targets)


def _without_spares(chosen: list[Option], targets: Set[Hashable]) -> list[Option]:
    """An early choice, such as a page of best sellers, may be covered by the later ones."""
    times = Counter(target for option in chosen for target in option.covers & targets)
    needed = []
    for option in sorted(chosen, key=lambda option: len(option.covers)):
        if all(times[target] > 1 for target in option.covers & targets):
            times.subtract(option.covers & targets)
        else:
            needed.append(option)
    return needed

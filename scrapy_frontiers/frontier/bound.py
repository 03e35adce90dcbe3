"""How much the skipped requests may hold, judged by the samples that were taken of them."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterable

#: The chance that the samples would miss more than the bound allows for.
_RISK = 0.01


class Group(NamedTuple):
    """Skipped pages of one kind, the samples of that kind, and how many of those were finds."""

    skipped: int
    samples: int
    finds: int = 0


def most_missed(groups: Iterable[Group]) -> int:
    """How many of the skipped pages could be finds too."""
    missed, without_finds = 0, []
    for group in groups:
        if group.finds:
            missed += _with_finds(group)
        else:
            without_finds.append(group)
    return missed + _without_finds(without_finds)


def _without_finds(groups: list[Group]) -> int:
    """The worst case is taken, in which the finds lie in the groups that were sampled least."""
    missed, chance = 0, 1.0
    for pages, samples, _ in sorted(groups, key=lambda each: each.samples / max(sum(each), 1)):
        if not samples:
            missed += pages
            continue
        for left in range(pages, 0, -1):
            chance *= left / (left + samples)  # that one more such page was not drawn
            if chance < _RISK:
                return missed
            missed += 1
    return missed


def _with_finds(group: Group) -> int:
    pages, samples, finds = group

    def is_unlikely(missed: int) -> bool:
        """Whether the samples would hardly have had so few finds, if so many were missed."""
        hits, others = missed + finds, pages + samples - missed - finds
        ways = (_log_ways(hits, n) + _log_ways(others, samples - n) for n in range(finds + 1))
        all_ways = _log_ways(pages + samples, samples)
        return sum(math.exp(each - all_ways) for each in ways) < _RISK

    return bisect_left(range(pages + 1), True, key=is_unlikely) - 1


def _log_ways(total: int, chosen: int) -> float:
    if chosen > total:
        return -math.inf
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)

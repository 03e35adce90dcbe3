"""How much the trap guard has skipped, and how many items that may have cost."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.model.drops import Drop

if TYPE_CHECKING:
    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.counts import Counts
    from scrapy_frontiers.site_stats.hosts import HostStats
    from scrapy_frontiers.site_stats.site_stats import SiteStats

#: The chance that the samples would miss more pages with items than the bound allows for.
_RISK = 0.01
_OF_TRAPS = {drop.value for drop in Drop if drop.value.startswith("trap/")}
_AUDITED = {drop.value for drop in Drop if drop.is_audited}


class Skipped(NamedTuple):
    skipped: int = 0
    sampled: int = 0
    missing_at_most: int = 0

    def __str__(self) -> str:
        return (
            f"The guards skipped {_count(self.skipped, 'request')} and sampled {self.sampled:,} "
            f"more, so at most {_count(self.missing_at_most, 'item')} may be missing."
        )


def skipped(site_stats: SiteStats) -> Skipped:
    requests = sum(_dropped(counts, _OF_TRAPS) for _, counts in site_stats.pattern_counts())
    groups = [group for host in site_stats.hosts.values() for group in _groups(host)]
    total = site_stats.total
    items_a_page = max(total.new_items / max(total.fruitful, 1), 1)
    return Skipped(requests, total.samples, math.ceil(most_missed(groups) * items_a_page))


def most_missed(groups: list[tuple[int, int]]) -> int:
    """How many of the skipped pages could hold items, although no sample did.

    Each group is a number of skipped pages, and of random samples of the same kind. The worst
    case is taken, in which the items lie in the groups that were sampled least.
    """
    missed, chance = 0, 1.0
    for pages, samples in sorted(groups, key=lambda group: group[1] / max(sum(group), 1)):
        if not samples:
            missed += pages
            continue
        for left in range(pages, 0, -1):
            chance *= left / (left + samples)  # that one more such page was not drawn
            if chance < _RISK:
                return missed
            missed += 1
    return missed


def _groups(host: HostStats) -> Iterator[tuple[int, int]]:
    sizes: Counter[Pattern] = Counter()
    for pattern, counts in host.pattern_counts():
        if counts.dropped:
            sizes[host.model.least_tried(host.node_of(pattern))] += _dropped(counts, _AUDITED)
            yield _dropped(counts, _OF_TRAPS - _AUDITED), 0
    for node, size in sizes.items():
        yield size, host.model[node].samples - host.model[node].unanswered


def _dropped(counts: Counts, rules: set[str]) -> int:
    return sum(count for rule, count in counts.dropped.items() if rule in rules)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

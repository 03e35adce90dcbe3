"""How much the trap guard has skipped, and how many items that may have cost."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.frontier.bound import Group, most_missed
from scrapy_frontiers.model.drops import AUDITED, Drop

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.counts import Counts
    from scrapy_frontiers.site_stats.hosts import HostStats
    from scrapy_frontiers.site_stats.site_stats import SiteStats

_OF_TRAPS = {drop.value for drop in Drop if drop.value.startswith("trap/")}
_AUDITED = {drop.value for drop in AUDITED}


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


def _groups(host: HostStats) -> Iterator[Group]:
    sizes: Counter[Pattern] = Counter()
    for pattern, counts in host.pattern_counts():
        if counts.dropped:
            sizes[host.model.least_tried(host.node_of(pattern))] += _dropped(counts, _AUDITED)
            yield Group(_dropped(counts, _OF_TRAPS - _AUDITED), 0)
    for node, size in sizes.items():
        yield Group(size, host.model[node].samples - host.model[node].unanswered)


def _dropped(counts: Counts, rules: set[str]) -> int:
    return sum(count for rule, count in counts.dropped.items() if rule in rules)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

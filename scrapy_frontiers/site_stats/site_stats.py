"""What a job's requests have brought, for each host and pattern, in bounded memory."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

from scrapy_frontiers.patterns.outlines import Pattern, outline
from scrapy_frontiers.site_stats.counts import Counts, Credit
from scrapy_frontiers.site_stats.curve import Curves
from scrapy_frontiers.site_stats.hashes import Facts, HashSet
from scrapy_frontiers.site_stats.hosts import HostStats
from scrapy_frontiers.site_stats.rates import Reward

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence

    from scrapy_frontiers.site_stats.entries import Entry
    from scrapy_frontiers.site_stats.hosts import HostRecord

_MAX_PATTERNS = 30_000


class SiteStats:
    """It changes only by entries, so that another worker or a later run can do the same."""

    def __init__(self) -> None:
        self.items = HashSet(megabytes=16)
        self.texts = Facts(megabytes=16, most_news=150)
        self.facts = Facts(megabytes=8, most_news=300)
        self.total = Counts()
        self.curves = Curves.empty()
        #: The host that was used last comes last.
        self.hosts: OrderedDict[str, HostStats] = OrderedDict()
        self.size = 0

    def host(self, name: str) -> HostStats:
        if name not in self.hosts:
            self.hosts[name] = HostStats()
            self.size += 1
        return self.hosts[name]

    def pattern_counts(self) -> Iterator[tuple[Pattern, Counts]]:
        return (row for host in self.hosts.values() for row in host.pattern_counts())

    def pattern_of(self, url: str, callback: str = "") -> Pattern:
        pattern = outline(url, callback)
        host = self.hosts.get(pattern.host)
        return pattern if host is None else host.tree.fold(pattern)

    def remember(self, entry: Entry) -> None:
        """Take in the hashes of another process."""
        self.items.load(entry.items)
        self.texts.load(entry.texts)
        self.facts.load(entry.urls)

    def apply(self, entry: Entry) -> Reward:
        """Return what its page has earned."""
        reward = Reward.NONE
        for name, change in entry.early_links:
            self.host(name).record.census.links += change
        if (page := entry.page) is not None:
            host = self.host(page.pattern.host)
            self.hosts.move_to_end(page.pattern.host)
            self.size -= len(host)
            reward = host.add(page)
            self.size += len(host)
            self.total.add(page)
            self.curves.add(page)
        for pattern, change in entry.pending:
            self._open(pattern).pending += change
        for pattern, change in entry.refused:
            self._open(pattern).refused += change
        for pattern, rule, change, url in entry.drops:
            counts = self._open(pattern)
            if change < 0 and not counts.dropped.get(rule):  # its callback was not known
                counts = self.host(pattern.host).counts_with_drops(pattern, rule) or counts
            counts.dropped[rule] = max(counts.dropped.get(rule, 0) + change, 0)
            counts.dropped_example = counts.dropped_example or url
        for credit in (*entry.credits, *map(Credit, entry.routes)):
            self._open(pattern := outline(credit.url))
            self.host(pattern.host).credit(pattern, credit)
        for name, rule, agrees in entry.aliases:
            rules = self.host(name).aliases
            agreed, disagreed = rules.get(rule, (0, 0))
            rules[rule] = agreed + agrees, disagreed + (not agrees)
        self._make_room()
        return reward

    def replace_hosts(
        self, names: Iterable[str], records: Mapping[str, HostRecord], *, is_own: bool
    ) -> None:
        """Those of one shard. Unless this process keeps that, they are the first to make room."""
        old = {name: self.hosts.pop(name) for name in {*names, *(records.keys() & self.hosts)}}
        self.size -= sum(1 + len(host) for host in old.values())
        for name in records if is_own else reversed(list(records)):
            host = self.hosts[name] = HostStats(records[name])
            host.version = old[name].version + 1 if name in old else 0
            self.hosts.move_to_end(name, last=is_own)
            self.size += 1 + len(host)
        self._make_room()

    def add_up(self, shards: Sequence[tuple[Counts, Curves]]) -> None:
        """Take the figures of the whole job from those of its shards."""
        self.total = Counts()
        for total, _ in shards:
            self.total.merge(total)
        self.curves = Curves.merged([curves for _, curves in shards])

    def _make_room(self) -> None:
        while self.size > _MAX_PATTERNS:
            self.size -= 1 + len(self.hosts.popitem(last=False)[1])

    def _open(self, pattern: Pattern) -> Counts:
        host = self.host(pattern.host)
        before = len(host)
        counts = host.open(pattern)
        self.size += len(host) - before
        return counts

"""The yield of each pattern of one host."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import msgspec

from scrapy_frontiers.yields.patterns import Pattern, PatternTree, Place, Scope
from scrapy_frontiers.yields.tallies import Outcome, Tally

_MAX_PATTERNS = 3000
_SECTION = 50  # URLs under one name
_NOTHING = Tally()
#: A spider is an archiver if so few pages lack an item, and its items come from so many patterns.
_FEW_PAGES, _MANY_PATTERNS = 0.05, 4


class HostRecord(msgspec.Struct):
    """The fields are stored by name."""

    total: Tally = msgspec.field(default_factory=Tally)
    tallies: dict[Pattern, Tally] = {}
    wild: set[Place] = set()
    sections: set[tuple[str, ...]] = set()
    #: For each rule of ``middlewares.aliases``, the pages that agreed with it and that did not.
    aliases: dict[str, tuple[int, int]] = {}


class HostYields:
    def __init__(self, record: HostRecord | None = None) -> None:
        self.record = record = record or HostRecord()
        self.total, self.aliases = record.total, record.aliases
        self.tree = PatternTree(record.wild, record.sections)
        #: It grows whenever a page is added.
        self.version = 0
        self._regroup()

    def __len__(self) -> int:
        return len(self.record.tallies)

    def __getitem__(self, pattern: Pattern) -> Tally:
        """Only to be read."""
        return self.record.tallies.get(pattern, _NOTHING)

    def tallies(self, *scopes: Scope) -> Iterator[tuple[Pattern, Tally]]:
        scopes = scopes or (Scope.EXACT,)
        return (entry for entry in self.record.tallies.items() if entry[0].scope in scopes)

    @property
    def is_selective(self) -> bool:
        """Whether some of its pages yield items and some do not, so that items mean something."""
        total = self.total
        if not (total.items and total.itemless):
            return False
        if total.itemless > _FEW_PAGES * total.requests:
            return True
        return sum(tally.items > 0 for _, tally in self.tallies()) < _MANY_PATTERNS

    def open(self, pattern: Pattern) -> Tally:
        """The tally to change, for a pattern that need not be folded."""
        pattern = self.tree.fold(pattern)
        if pattern not in self.record.tallies:
            if len(self) >= _MAX_PATTERNS:
                self._forget_smallest()
            self.record.tallies[pattern] = Tally()
            if pattern.scope is Scope.EXACT and self._learn(pattern):
                self._regroup()
                return self.open(pattern)
        return self.record.tallies[pattern]

    def add(self, page: Outcome) -> None:
        self.version += 1
        weight = page.weight
        self.total.add(page, weight)
        for link, _ in page.links:
            self.open(link)
        self.open(page.pattern).add(page, weight)
        if page.is_judged:
            pattern = self.tree.fold(page.pattern)
            for group in pattern.groups():
                self.open(group).add(page, weight)
            self._add_leads(pattern, page.links)

    def _add_leads(self, pattern: Pattern, links: list[tuple[Pattern, int]]) -> None:
        own = self.open(pattern)
        for link, count in links:
            link = self.tree.fold(link)
            if link == pattern:
                own.own_links += count
            else:
                own.add_lead(link)

    def _learn(self, pattern: Pattern) -> bool:
        """Return whether a place has turned wild. Its names with many URLs stay apart."""
        if (place := self.tree.learn(pattern)) is None:
            return False
        folder, parameter = place
        sizes: Counter[tuple[str, ...]] = Counter()
        for other, tally in self.tallies():
            if not parameter and other.path[: len(folder)] == folder != other.path:
                sizes[other.path[: len(folder) + 1]] += tally.requests + tally.pending
        self.tree.sections.update(path for path, size in sizes.items() if size >= _SECTION)
        return True

    def _regroup(self) -> None:
        """Fold the patterns, until that makes no further place wild."""
        while True:
            tallies: dict[Pattern, Tally] = {}
            for old, tally in self.record.tallies.items():
                pattern = self.tree.fold(old)
                tally.leads = {self.tree.fold(lead): at for lead, at in tally.leads.items()}
                if pattern.scope is Scope.VALUE and not pattern.selectors:
                    continue
                if tallies.setdefault(pattern, tally) is not tally:
                    tallies[pattern].merge(tally)
            self.record.tallies = tallies
            self.tree.forget_names()
            if not any(self._learn(pattern) for pattern, _ in self.tallies()):
                return

    def _forget_smallest(self) -> None:
        def size(entry: tuple[Pattern, Tally]) -> tuple[bool, int, int]:
            return bool(entry[1].fruitful or entry[1].route), entry[1].requests, entry[1].pending

        by_size = sorted(self.record.tallies.items(), key=size)
        self.record.tallies = dict(by_size[_MAX_PATTERNS // 4 :])
        self._regroup()

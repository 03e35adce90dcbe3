"""The account of one host: counts for each pattern, and the model that they feed."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, TypeVar

import msgspec

from scrapy_frontiers.patterns.outlines import Pattern, PatternTree, Place, Scope
from scrapy_frontiers.site_stats.counts import Census, Counts, Credit, Novelty, Outcome
from scrapy_frontiers.site_stats.rates import Evidence, Reward, SiteModel

if TYPE_CHECKING:
    from collections.abc import Iterator

T = TypeVar("T", Counts, Evidence)

_MAX_PATTERNS = 3000
_MAX_NODES = 3 * _MAX_PATTERNS
_SECTION = 50  # URLs under one name


class HostRecord(msgspec.Struct):
    """The fields are stored by name."""

    total: Counts = msgspec.field(default_factory=Counts)
    census: Census = msgspec.field(default_factory=Census)
    pattern_counts: dict[Pattern, Counts] = msgspec.field(default_factory=dict, name="tallies")
    evidence: dict[Pattern, Evidence] = {}
    wild: set[Place] = set()
    sections: set[tuple[str, ...]] = set()
    #: For each rule of ``traps.aliases``, the pages that agreed with it and that did not.
    aliases: dict[str, tuple[int, int]] = {}


class HostStats:
    def __init__(self, record: HostRecord | None = None) -> None:
        self.record = record = record or HostRecord()
        self.total, self.aliases = record.total, record.aliases
        self.tree = PatternTree(record.wild, record.sections)
        self.model = SiteModel(record.evidence)
        #: It grows whenever the model changes.
        self.version = 0
        self._regroup()

    def __len__(self) -> int:
        return len(self.record.pattern_counts)

    def pattern_counts(self) -> Iterator[tuple[Pattern, Counts]]:
        return iter(self.record.pattern_counts.items())

    def node_of(self, pattern: Pattern) -> Pattern:
        """The pattern as the model knows it: folded, and without the callback, which a queued
        request does not show.
        """
        return self.tree.fold(pattern._replace(callback="") if pattern.callback else pattern)

    @property
    def is_archive(self) -> bool:
        return self.record.census.is_archive

    @property
    def items_decide(self) -> bool:
        """False until the first item, and for a spider that yields one for every page."""
        return self.total.items > 0 and not self.is_archive

    def reward_of(self, page: Outcome) -> Reward:
        if page.new_items and not (page.is_snapshot and self.is_archive):
            return Reward.ITEM
        if page.novelty is None:  # without a body to judge, even an archiver's item counts
            return Reward.CONTENT if page.new_items else Reward.NONE
        pattern = self.node_of(page.pattern)
        if self.items_decide:
            is_new = page.novelty is Novelty.TEXT and pattern.is_section
        else:
            # Pages that differ by a number may be products, or "page 11 has no results".
            is_leaf = pattern.is_record_like and not (page.own_links or self.model[pattern].grows)
            is_new = page.novelty >= (Novelty.DISTINCT if is_leaf else Novelty.DATA)
        return Reward.CONTENT if is_new else Reward.NONE

    def passes_credit(self, page: Outcome, reward: Reward, to: Pattern) -> bool:
        """Whether a page on the way to this one earns a part of its reward."""
        if reward is Reward.ITEM or self.items_decide:
            return reward is Reward.ITEM
        # Each sort order links to an export of its own, which is no reason to go on with them.
        is_own = page.novelty is Novelty.TEXT or self.node_of(page.pattern).is_plain
        return is_own or not self.model[to].grows

    def open(self, pattern: Pattern) -> Counts:
        """The counts to change, for a pattern that need not be folded."""
        pattern = self.tree.fold(pattern)
        if pattern not in self.record.pattern_counts:
            if len(self) >= _MAX_PATTERNS or len(self.model.evidence) >= _MAX_NODES:
                self._forget_smallest()
            self.record.pattern_counts[pattern] = Counts()
            if self._learn(pattern):
                self._regroup()
                return self.open(pattern)
        return self.record.pattern_counts[pattern]

    def counts_with_drops(self, pattern: Pattern, rule: str) -> Counts | None:
        """One of the same pattern under any callback, from which the rule has dropped some."""
        own = self.tree.fold(pattern)[:3]
        return next(
            (t for p, t in self.pattern_counts() if p[:3] == own and t.dropped.get(rule)), None
        )

    def add(self, page: Outcome) -> Reward:
        self.version += 1
        self.total.add(page)
        self.open(page.pattern).add(page)
        self.record.census.add(page)
        pattern, reward = self.node_of(page.pattern), self.reward_of(page)
        if page.is_answer:
            own, *wider = self.model.open(pattern)
            # A page with many links to its own kind counts more.
            weight = min(max(page.like_links, 1), 3)
            own.add(reward, page.new_items, page.own_links, weight)
            growth = page.queued if page.like_links else 0
            for evidence in wider:
                evidence.add(reward, page.new_items, growth, weight)
        self._count(pattern, reward, is_sample=page.is_sample, is_answer=page.is_answer)
        return reward

    def credit(self, pattern: Pattern, credit: Credit) -> None:
        self.version += 1
        if credit.reward is Reward.ITEM:
            counts = self.open(pattern)
            counts.route, counts.leads_to = (
                counts.route or credit.url,
                counts.leads_to or credit.target,
            )
        for evidence in self.model.open(pattern := self.node_of(pattern)):
            evidence.credit(credit.reward, credit.share)
        self._count(pattern, credit.reward, is_sample=credit.is_sample, is_answer=True)

    def _count(self, pattern: Pattern, reward: Reward, *, is_sample: bool, is_answer: bool) -> None:
        """Count samples and finds.

        A reward resets ``dry``, but that of a sample only if it is an item.
        """
        is_in_vain = is_sample and not (reward or self.model.is_to_finish(pattern))
        for evidence in self.model.open(pattern) if reward or is_in_vain else ():
            if is_in_vain:
                evidence.samples += 1
                evidence.unanswered += not is_answer
            elif not is_sample:
                evidence.dry = 0
            elif reward is Reward.ITEM:
                evidence.finds += 1
                evidence.dry = evidence.samples = evidence.unanswered = 0

    def _learn(self, pattern: Pattern) -> bool:
        """Return whether a place in the URL has just become a wildcard.

        Its names with many URLs stay.
        """
        if (place := self.tree.learn(pattern)) is None:
            return False
        folder, parameter = place
        sizes: Counter[tuple[str, ...]] = Counter()
        for other, counts in self.pattern_counts():
            if not parameter and other.path[: len(folder)] == folder != other.path:
                sizes[other.path[: len(folder) + 1]] += counts.requests + counts.pending
        self.tree.sections.update(path for path, size in sizes.items() if size >= _SECTION)
        return True

    def _regroup(self) -> None:
        """Fold the patterns again, until no further place becomes a wildcard."""
        while True:
            self.record.pattern_counts = self._folded(self.record.pattern_counts)
            self.tree.forget_names()
            if not any(self._learn(pattern) for pattern, _ in self.pattern_counts()):
                break
        self.record.evidence = self.model.evidence = self._folded(self.model.evidence)

    def _folded(self, by_pattern: dict[Pattern, T]) -> dict[Pattern, T]:
        folded: dict[Pattern, T] = {}
        for pattern, value in by_pattern.items():
            if (first := folded.setdefault(self.tree.fold(pattern), value)) is not value:
                first.merge(value)
        return folded

    def _forget_smallest(self) -> None:
        def counts_size(entry: tuple[Pattern, Counts]) -> tuple[bool, int, int]:
            counts = entry[1]
            return bool(counts.fruitful or counts.route), counts.requests, counts.pending

        def node_size(entry: tuple[Pattern, Evidence]) -> tuple[int, Scope]:
            return entry[1].requests, entry[0].scope

        pattern_counts = sorted(self.pattern_counts(), key=counts_size)
        self.record.pattern_counts = dict(pattern_counts[-_MAX_PATTERNS * 3 // 4 :])
        nodes = sorted(self.model.evidence.items(), key=node_size)
        self.model.evidence = dict(nodes[-_MAX_NODES * 3 // 4 :])
        self._regroup()

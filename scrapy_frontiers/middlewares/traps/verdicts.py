"""Decide from the yields of a host's patterns which of them to go on fetching."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from scrapy_frontiers.yields.patterns import ANY, NUMBER, Pattern, Scope

if TYPE_CHECKING:
    from scrapy_frontiers.yields.hosts import HostYields
    from scrapy_frontiers.yields.tallies import Tally

#: Pages that show what a pattern is like. The first page of any pattern looks new.
TRIAL = 3
_LONGEST_WAY = 3  # patterns before one that yields
#: The views of a host share so many times the patience, and each has at least so small a part.
_SHARES = 6


class Verdicts:
    """Valid until the host's next page. All patterns here are folded."""

    def __init__(self, host: HostYields, patience: int) -> None:
        self._host, self._patience = host, patience
        self.version = host.version

    @cached_property
    def is_selective(self) -> bool:
        return self._host.is_selective

    def is_live(self, pattern: Pattern) -> bool:
        """Whether it still yields, or is the way to a pattern that does."""
        return self.is_sought(pattern) or pattern in self._live[1]

    def is_sought(self, pattern: Pattern) -> bool:
        """Whether a new link to it makes a page worth its request."""
        return self._has_items(self._host[pattern]) or pattern in self._live[0]

    def has_yielded(self, pattern: Pattern) -> bool:
        return self.is_selective and self._host[pattern].fruitful > 0

    def is_cut(self, pattern: Pattern, *, is_vouched: bool, in_flight: int) -> bool:
        """A link is vouched for if a page that brought something led to it.

        Late in a dry spell, the pattern's requests in flight are taken to bring nothing either.
        """
        host, own = self._host, self._host[pattern]
        window = self._window(pattern)
        if self._has_items(own):
            return False
        # A pattern with few URLs never gathers evidence of its own. It is one combination of many.
        is_small = own.requests + own.pending + sum(own.dropped.values()) < window
        groups = [pattern]
        if not (pattern.parameters and self._has_items(host[pattern.shape]) and is_small):
            groups += [
                group
                for group in pattern.groups()
                if not is_vouched
                or self._is_choice_of_view(group)
                or (group.scope is Scope.PARAMETER and is_small)
                or (group.scope is Scope.FOLDER and own.distinct <= 1 and own.requests >= TRIAL)
            ]
        is_worn = any(
            self._dry_spell(group, pattern, is_vouched=is_vouched) + min(in_flight, window / 3)
            >= (window if group is pattern or self._is_choice_of_view(group) else self._patience)
            for group in groups
        )
        return is_worn and not self.is_live(pattern)

    def is_demoted(self, pattern: Pattern) -> bool:
        """Whether it has been sampled in vain, so that it should wait for all others."""
        own = self._host[pattern]
        dry = min(own.since_lead, own.since_item if self.is_selective else own.since_new)
        if dry < self._window(pattern) / 3:
            return False
        return not (self._has_items(own) or pattern in self._ways_to_goals)

    def is_view(self, pattern: Pattern) -> bool:
        """Whether most of its pages were about something that had been fetched before them."""
        groups = filter(self._is_choice_of_view, pattern.groups())
        return any(_is_mostly_views(self._host[each]) for each in (pattern, *groups))

    def has_choice(self, pattern: Pattern) -> bool:
        return any(self._host.tree.varies(pattern, name) for name, _ in pattern.selectors)

    def _is_choice_of_view(self, group: Pattern) -> bool:
        """Whether it is like ``?do=edit`` or ``/blame/``, whose patterns are judged as one."""
        if group.scope is Scope.FOLDER:
            tally = self._host[group]
            return not (tally.items or group.has_wildcard) and _is_mostly_views(tally)
        return group.scope is Scope.VALUE and self._host.tree.varies(group, group.parameters[0][0])

    def _dry_spell(self, group: Pattern, pattern: Pattern, *, is_vouched: bool) -> int:
        tally = self._host[group]
        dry = min(tally.since_lead, tally.since_item) if self.is_selective else tally.since_lead
        if self.is_selective and self._is_variant(pattern):
            # In a path, a further name may as well be a page of its own.
            is_same_page = 2 * tally.views > tally.requests and (
                pattern.parameters or pattern.path[-1].startswith((ANY, NUMBER))
            )
            return dry if is_same_page else min(dry, tally.since_new)
        if is_vouched:
            # The end of one list says little of the start of another, until that repeats too.
            repeats = tally.since_distinct - 2 * self._host[pattern].distinct
            return min(dry, repeats, _SHARES * tally.vouched_repeats)
        return max(min(dry, tally.since_new), tally.unvouched_in_vain)

    def _is_variant(self, pattern: Pattern) -> bool:
        return self.has_choice(pattern) or self.is_view(pattern)

    def _window(self, pattern: Pattern) -> float:
        """How long a dry spell cuts it."""
        is_suspect = len(pattern.parameters) > 1 or self._is_variant(pattern)
        return self._short_window if self.is_selective and is_suspect else self._patience

    @cached_property
    def _short_window(self) -> float:
        views = sum(
            tally.requests >= TRIAL and not tally.fruitful and self._is_variant(pattern)
            for pattern, tally in self._host.tallies()
        )
        return self._patience * min(1, max(_SHARES / max(views, 1), 1 / _SHARES))

    def _has_items(self, tally: Tally) -> bool:
        if not (self.is_selective and tally.fruitful):
            return False
        return tally.since_item < self._patience + 2 * tally.longest_gap

    def _has_content(self, pattern: Pattern, tally: Tally) -> bool:
        if tally.distinct < TRIAL or tally.since_distinct >= min(
            tally.distinct, self._patience / 3
        ):
            return False
        if self.is_selective and self._is_variant(pattern):
            return False
        return tally.since_new < TRIAL or (_is_leaf(pattern, tally) and not self.is_view(pattern))

    @cached_property
    def _live(self) -> tuple[set[Pattern], set[Pattern]]:
        """The patterns that are worth finding links to, and others that are worth fetching."""
        with_content = {p for p, tally in self._host.tallies() if self._has_content(p, tally)}
        # Each sort order links to a query or an export of its own, which is no reason to go on.
        goals = {
            pattern
            for pattern in with_content
            if self._host[pattern].since_new < TRIAL
            or all(value == NUMBER for _, value in pattern.parameters)
        }
        lists = {
            pattern
            for pattern in self._ways_to(with_content - goals, self._window, steps=1)
            if _is_leaf(pattern, self._host[pattern])
        }
        ways = self._ways_to(goals, self._window_for_content)
        return self._ways_to_items | ways, with_content | lists

    def _window_for_content(self, pattern: Pattern) -> float:
        """Where items decide, a view is not kept for its links to pages that have none."""
        return 0 if self.is_selective and self.is_view(pattern) else self._window(pattern)

    @cached_property
    def _ways_to_items(self) -> set[Pattern]:
        with_items = {p for p, tally in self._host.tallies() if self._has_items(tally)}
        return self._ways_to(with_items, lambda _: self._patience)

    @property
    def _ways_to_goals(self) -> set[Pattern]:
        return self._ways_to_items if self.is_selective else self._live[0]

    def _ways_to(
        self, goals: set[Pattern], window: Callable[[Pattern], float], steps: int = _LONGEST_WAY
    ) -> set[Pattern]:
        """The goals, and the patterns that have lately had new links to them."""
        found = set(goals)
        others = [entry for entry in self._host.tallies() if entry[1].leads]
        for step in range(steps):
            goals = {
                pattern
                for pattern, tally in others
                if pattern not in found
                and (met := goals & tally.leads.keys())
                and tally.requests - max(map(tally.leads.__getitem__, met))
                < min(window(pattern), self._patience / _SHARES if step else self._patience)
            }
            found |= goals
        return found


def _is_mostly_views(tally: Tally) -> bool:
    return tally.requests >= TRIAL and 2 * tally.views > tally.requests


def _is_leaf(pattern: Pattern, tally: Tally) -> bool:
    """Whether it neither feeds itself nor is a combination of many parameters."""
    return 2 * tally.own_links < tally.requests and len(pattern.parameters) <= 2


def features(pattern: Pattern) -> list[str]:
    """The parts of a pattern that each deserve a trial. A page's own name is not one."""
    is_view = ANY in pattern.path[:-1] or NUMBER in pattern.path[:-1]
    names = pattern.path if is_view or pattern.parameters else pattern.path[:-1]
    return [f"{pattern.host} {part}" for part in (*names, *pattern.parameters, pattern.callback)]

"""Choose the kinds of links that reach every item with the fewest requests."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.plans.cover import Option, cheapest_cover
from scrapy_frontiers.plans.survey import Reached, Status, Survey, SurveyedPage, items_of

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable, Iterator, Set

    from scrapy_frontiers.patterns.globs import Glob

#: Records may link to each other, but a new one is surest to be in a listing. So a listing is
#: followed even then, if it has this many records for each request.
_WORTH_LISTING = 3
#: A trial needs this many targets for each page, since a view of one record is never cheaper than
#: the record. A kind that is mostly fetched is tried anyway: its gaps may cost a whole other kind.
_WORTH_A_TRIAL = 2
#: The records, their listings, the pages that lead to those, and so on.
_LEVELS = 4


class Trial(NamedTuple):
    """Pages to fetch before the choice can be made, since they may be the cheapest way."""

    kinds: frozenset[Glob]
    pages: list[SurveyedPage]
    #: The further pages of these kinds that it may take to reach all.
    allowance: int


class _NeedsTrial(Exception):
    def __init__(self, trial: Trial) -> None:
        self.trial = trial


def choose_kinds(
    survey: Survey, reached: Reached, may_try: Callable[[frozenset[Glob]], bool]
) -> set[Glob] | Trial:
    """The kinds to follow, beside the rules that have ``reached`` some pages already."""
    try:
        return _Search(survey, reached, may_try).run()
    except _NeedsTrial as need:
        return need.trial


class _Search:
    def __init__(
        self, survey: Survey, reached: Reached, may_try: Callable[[frozenset[Glob]], bool]
    ) -> None:
        self._survey, self._may_try, self._given = survey, may_try, reached
        self._kinds: set[Glob] = set()
        #: By kind, the links of the pages that are fetched in any case.
        self._entries: defaultdict[Glob, set[SurveyedPage]] = defaultdict(set)
        for link in {link for page in reached for link in page.links}:
            self._entries[link.kind].add(link)

    def run(self) -> set[Glob]:
        survey = self._survey
        if not (wanted := survey.items - items_of(self._given)):
            return set()
        holders = self._take(self._options(lambda page: page.items, routes=False), wanted)
        pages = (page for kind in self._kinds for page in survey.by_kind[kind])
        targets: dict[SurveyedPage, Hashable] = {p: p.items for p in pages if p.items & wanted}
        for _ in range(_LEVELS if holders else 0):
            if not (targets := self._lead_to(targets)):
                break
        missing = survey.items - items_of(self._reach())
        for page in survey.ways if missing else ():
            if page.items & missing:
                missing -= page.items
                self._kinds |= survey.kinds_on_the_way(page)
        return self._kinds

    def _lead_to(self, targets: dict[SurveyedPage, Hashable]) -> dict[SurveyedPage, Hashable]:
        """Choose listings of the targets. Return those listings that nothing leads to yet."""
        wanted = set(targets.values())

        def listed_by(page: SurveyedPage) -> Set[Hashable]:
            if page in targets or page.items in wanted or page.is_sitemap:
                return frozenset()
            return {targets[link] for link in page.links if link in targets}

        options = self._options(listed_by, routes=True)
        unlisted = wanted.difference(*map(listed_by, self._given))
        taken = self._take(options, unlisted, _WORTH_LISTING)
        unlisted.difference_update(*(option.covers for option in taken))
        taken += self._take(options, unlisted - set(map(targets.get, self._reach())))
        reached, ways = self._reach(), self._survey.ways
        lost = {p for option in taken for p in option.pages if p not in reached and listed_by(p)}
        return {page: page for page in lost if ways[page] not in lost}

    def _take(self, options: list[Option], wanted: Set[Hashable], least: float = 0) -> list[Option]:
        taken = cheapest_cover(options, wanted, least)
        for option in taken:
            if option.untried:
                allowance = math.ceil(1.5 * len(wanted - option.covers) / option.promise)
                raise _NeedsTrial(Trial(option.kinds, option.untried, allowance))
            self._kinds |= option.kinds
        return taken

    def _options(
        self, covered_by: Callable[[SurveyedPage], Set[Hashable]], *, routes: bool
    ) -> list[Option]:
        covers = {page: own for page in self._survey.pages if (own := covered_by(page))}
        by_kind: defaultdict[Glob, set[Hashable]] = defaultdict(set)
        for page, own in covers.items():
            by_kind[page.kind].update(own)
        times = Counter(target for own in by_kind.values() for target in own)
        options = []
        for kind in sorted(by_kind.keys() & self._survey.by_kind.keys()):
            members, own = self._survey.by_kind[kind], by_kind[kind]
            # A trial can only show that a kind covers what others do too.
            has_rivals = 2 * sum(times[target] > 1 for target in own) > len(own)
            answered = sum(page.status is Status.ANSWERED for page in members)
            promise = len(own) / max(answered, 1)
            is_promising = promise >= _WORTH_A_TRIAL or 2 * answered > len(members)
            for kinds, pages in self._ways_to(kind, covers if routes else ()):
                covered = {target for page in pages for target in covers.get(page, ())}
                option = Option(kinds, pages, covered, promise=promise)
                if has_rivals and is_promising and self._may_try(kinds):
                    option.untried = [p for p in pages if p.status is Status.SET_ASIDE]
                options.append(option)
        return options

    def _ways_to(
        self, kind: Glob, useful: Iterable[SurveyedPage]
    ) -> Iterator[tuple[frozenset[Glob], set[SurveyedPage]]]:
        """Two options for a kind: the pages on its shortest route from the start, and all of its
        pages.
        """
        survey, members = self._survey, self._survey.by_kind[kind]
        pages: set[SurveyedPage] = set()
        if useful:
            kinds = min(
                map(survey.kinds_on_the_way, members[:50]), key=lambda k: (len(k), sorted(k))
            )
            start = (page for each in kinds for page in self._entries.get(each, ()))
            pages = set(survey.reach(lambda source, link: link.kind in kinds, start))
            yield kinds, pages
        if not useful or any(page in useful and page not in pages for page in members):
            sources = (source for page in members if (source := survey.ways[page]) is not None)
            yield frozenset([kind]), {*pages, *members, *sources}.difference(survey.roots)

    def _reach(self) -> Reached:
        return self._survey.reach(lambda source, link: link.kind in self._kinds, self._given)

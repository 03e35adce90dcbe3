"""Choose the kinds of links that reach every item with the fewest requests."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from statistics import median_high
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.model.redaction import redact
from scrapy_frontiers.model.urls import split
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
#: A kind that adds less than this share of items is not followed for them.
_FEW, _MOST_STRAYS = 0.25, 1000


class Trial(NamedTuple):
    """Pages to fetch before the choice can be made, since they may be the cheapest way."""

    kinds: frozenset[Glob]
    pages: list[SurveyedPage]
    #: The further pages of these kinds that it may take to reach all.
    allowance: int


class Choice(NamedTuple):
    kinds: set[Glob]
    #: Records to fetch by their URLs, in place of the many links of their kind.
    strays: list[SurveyedPage]


class _NeedsTrial(Exception):
    def __init__(self, trial: Trial) -> None:
        self.trial = trial


def choose_kinds(
    survey: Survey, reached: Reached, may_try: Callable[[frozenset[Glob]], bool]
) -> Choice | Trial:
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

    def run(self) -> Choice:
        survey = self._survey
        if not (wanted := survey.items - items_of(self._given)):
            return Choice(set(), [])
        options, strays = self._options(lambda page: page.items, routes=False), []
        for option, own in list(self._strays(options, wanted)):
            options.remove(option)
            strays += own
        wanted -= items_of(strays)
        holders = self._take(options, wanted)
        pages = (page for kind in self._kinds for page in survey.by_kind[kind])
        targets: dict[SurveyedPage, Hashable] = {p: p.items for p in pages if p.items & wanted}
        for level in range(_LEVELS if holders else 0):
            if not (targets := self._lead_to(targets, are_records=not level)):
                break
        missing = survey.items - items_of(self._reach()) - items_of(strays)
        for page in survey.ways if missing else ():
            if page.items & missing:
                missing -= page.items
                self._kinds |= survey.kinds_on_the_way(page)
        return Choice(self._kinds, strays)

    def _strays(
        self, options: list[Option], wanted: Set[Hashable]
    ) -> Iterator[tuple[Option, list[SurveyedPage]]]:
        """Each kind that adds only a few items to its plain form, with the pages of those."""
        covers = {kind: option.covers for option in options for kind in option.kinds}
        for option in options:
            (kind,) = option.kinds
            plain = covers.get(kind._replace(parameters=()), set()) if kind.parameters else set()
            own = (option.covers & wanted) - plain
            if 0 < len(own) <= min(_FEW * len(plain), _MOST_STRAYS):
                members = (p for p in self._survey.by_kind[kind] if p.status is Status.ANSWERED)
                pages = list({page.items: page for page in members if page.items & own}.values())
                if own <= items_of(pages) and all(map(self._is_stray, pages)):
                    yield option, pages

    def _is_stray(self, page: SurveyedPage) -> bool:
        """Whether its link is another record's recommendation, and not one of its own views."""
        source = self._survey.ways[page]
        is_of_another = source and source.items and split(source.url).path != split(page.url).path
        return bool(is_of_another) and redact(page.url) == page.url

    def _lead_to(
        self, targets: dict[SurveyedPage, Hashable], *, are_records: bool
    ) -> dict[SurveyedPage, Hashable]:
        """Choose listings of the targets. Return those listings that nothing leads to yet.

        Records get the listings that show most of their items, and of those the cheapest.
        """
        wanted = set(targets.values())

        def listed_by(page: SurveyedPage) -> Set[Hashable]:
            if page in targets or page.items in wanted or page.is_sitemap:
                return frozenset()
            return {targets[link] for link in page.links if link in targets}

        options = self._options(listed_by, routes=True)
        unlisted, taken = set(wanted), list[Option]()
        for least in sorted({0, *(o.shows for o in options if are_records)}, reverse=True):
            unlisted.difference_update(*(listed_by(p) for p in self._given if p.shows >= least))
            rich = [option for option in options if option.shows >= least]
            taken += self._take(rich, unlisted, _WORTH_LISTING)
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
            shows = median_high([page.shows for page in members if page.shows] or [0])
            is_promising = promise >= _WORTH_A_TRIAL or 2 * answered > len(members)
            for kinds, pages in self._ways_to(kind, covers if routes else ()):
                covered = {target for page in pages for target in covers.get(page, ())}
                option = Option(kinds, pages, covered, promise=promise, shows=shows)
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

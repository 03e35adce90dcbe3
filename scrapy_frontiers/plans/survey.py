"""A site as a crawl has found it: its pages, their links and their items."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from scrapy_frontiers.patterns.globs import Glob
    from scrapy_frontiers.plans.plan import Plan, Rule

#: In the search for short ways, what it costs to follow a link of a page with items or a sitemap.
_DETOUR = 20.0


class Status(Enum):
    ANSWERED = auto()
    #: It gave no real answer, so nothing is known of it.
    FAILED = auto()
    #: The trap guard holds it, and would let it go for a trial.
    SET_ASIDE = auto()
    SKIPPED = auto()


@dataclass(slots=True, eq=False)
class SurveyedPage:
    """A redirect or a copy has the links and the items of the page that it stands for."""

    key: int
    url: str
    kind: Glob
    status: Status = Status.ANSWERED
    links: list[SurveyedPage] = field(default_factory=list)
    #: Their identities.
    items: frozenset[int] = frozenset()
    is_sitemap: bool = False
    #: How much its rows show of their records' items.
    shows: int = 0


#: Pages, each with the one through which it was first reached.
Reached = dict[SurveyedPage, SurveyedPage | None]


class Survey:
    def __init__(self, roots: list[SurveyedPage], known: Iterable[SurveyedPage] = ()) -> None:
        """It holds only what can be reached from the roots, and from the plan's own URLs."""
        self.roots = sorted(roots, key=lambda page: page.url)
        self.known = sorted(known, key=lambda page: page.url)
        self.pages = self.reach(lambda source, link: True)
        self.items = items_of(self.pages)

    @cached_property
    def by_kind(self) -> dict[Glob, list[SurveyedPage]]:
        """The pages that a link leads to."""
        kinds: defaultdict[Glob, list[SurveyedPage]] = defaultdict(list)
        for page, source in self.pages.items():
            if source is not None:
                kinds[page.kind].append(page)
        return dict(kinds)

    def reach(
        self,
        follows: Callable[[SurveyedPage, SurveyedPage], bool],
        start: Iterable[SurveyedPage] | None = None,
    ) -> Reached:
        """A page counts as reached through a listing wherever one links to it."""
        reached: Reached = dict.fromkeys([*self.roots, *self.known] if start is None else start)
        listings, others = deque[SurveyedPage](), deque[SurveyedPage]()
        for page in reached:
            (others if page.items or page.is_sitemap else listings).append(page)
        while listings or others:
            source = (listings or others).popleft()
            for link in source.links:
                if link not in reached and follows(source, link):
                    reached[link] = source
                    (others if link.items or link.is_sitemap else listings).append(link)
        return reached

    def rules_of(self, plan: Plan) -> dict[SurveyedPage, Rule]:
        """For each page that the plan names. A wildcard for records names no numbered page."""
        named = ((page, rule) for page in self.pages if (rule := plan.rule_for(page.url)))
        return {
            page: rule
            for page, rule in named
            if rule.is_edited or rule.glob.is_numbered or not page.kind.is_numbered
        }

    def reach_by(
        self, rules: dict[SurveyedPage, Rule], known: Iterable[SurveyedPage] = ()
    ) -> Reached:
        def follows(source: SurveyedPage, link: SurveyedPage) -> bool:
            return link in rules and not rules[link].skips(is_from_items=bool(source.items))

        return self.reach(follows, [*self.roots, *known])

    @cached_property
    def ways(self) -> Reached:
        """The cheapest way to each page, nearest first. A kind with few pages is a cheap step."""
        ways: Reached = {}
        best = dict.fromkeys(self.known, _DETOUR) | dict.fromkeys(self.roots, 0.0)
        queue: list[tuple[float, str, int, SurveyedPage, SurveyedPage | None]] = [
            (best[page], page.url, number, page, None) for number, page in enumerate(best)
        ]
        tolls = {kind: 1 + math.log2(len(pages)) for kind, pages in self.by_kind.items()}
        pushed = len(queue)
        while queue:
            cost, _, _, page, source = heapq.heappop(queue)
            if page in ways:
                continue
            ways[page], cost = source, cost + _DETOUR * bool(page.items or page.is_sitemap)
            for link in (link for link in page.links if link not in ways):
                total = cost + (0.01 if link.kind == page.kind else tolls.get(link.kind, 1))
                if total < best.get(link, math.inf):
                    best[link], pushed = total, pushed + 1
                    heapq.heappush(queue, (total, link.url, pushed, link, page))
        return ways

    def kinds_on_the_way(self, page: SurveyedPage) -> frozenset[Glob]:
        return self._routes[page]

    @cached_property
    def _routes(self) -> dict[SurveyedPage, frozenset[Glob]]:
        routes: dict[SurveyedPage, frozenset[Glob]] = {}
        for page, source in self.ways.items():
            before = frozenset() if source is None else routes[source]
            routes[page] = before if source is None or page.kind in before else before | {page.kind}
        return routes


def items_of(pages: Iterable[SurveyedPage]) -> set[int]:
    return {item for page in pages for item in page.items}

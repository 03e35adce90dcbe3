"""Compare a plan with what a crawl has found, and make the next plan."""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from scrapy_frontiers.plans.drafting import draft
from scrapy_frontiers.plans.plan import HostPlan, Plan, Role, Rule, twin_of
from scrapy_frontiers.plans.routes import Trial
from scrapy_frontiers.plans.survey import Status, Survey, SurveyedPage
from scrapy_frontiers.plans.words import meaningless_parameters

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Container, Iterable, Mapping

    from scrapy_frontiers.patterns.globs import Glob

#: A host that brings less than this share of its last crawl's items has changed.
_ENOUGH, _NEARLY_ALL = 0.8, 0.98
#: If more than this share of a host's pages have failed, the crawl says little about the plan.
_FEW_FAILURES = _FEW = 0.1


class Revision:
    """``stopped`` are the hosts that a budget, a pause or a block has kept from their end."""

    def __init__(self, survey: Survey, plan: Plan, stopped: set[str]) -> None:
        self._survey, self._plan = survey, plan
        self._named = survey.rules_of(plan)
        self._hosts = {page.kind.host for page in survey.pages}
        self.stopped = stopped
        #: By host.
        self.items = _count_items(survey.pages)

    def shortfalls(self) -> dict[str, int]:
        """The hosts that have brought far fewer items, each with the number of last time."""
        return {
            name: host.expected_items
            for name, host in self._plan.hosts.items()
            if self.items[name] + self.items[twin_of(name)] < _ENOUGH * host.expected_items
            and name not in self.stopped
        }

    def detour(self, taken: Container[Glob]) -> Glob | None:
        """A skipped pattern that may lead to the items which a failed listing has cost."""
        share = _NEARLY_ALL if taken else 1
        hosts = (
            host
            for name, host in self._plan.hosts.items()
            if name in self.failing - self.stopped
            and self.items[name] < share * host.expected_items
        )
        rules = (r for host in hosts for r in host.rules if r.role is Role.SKIP and r.leads_to)
        open_rules = (rule for rule in rules if rule.glob not in taken and not rule.is_banned)
        best = max(open_rules, key=lambda rule: rule.leads_to / max(rule.pages, 1), default=None)
        return best.glob if best else None

    def unreached(self) -> set[str]:
        """The hosts with a URL in the plan for which the crawl could make no request."""
        fetched = {page.url for page in (*self._survey.known, *self._survey.roots)}
        return {
            name for name, host in self._plan.hosts.items() if not fetched.issuperset(host.urls)
        }

    def finds(self, samples: Collection[int]) -> Counter[str]:
        """By host, the items that only these requests have led to."""
        others = self._survey.reach(lambda source, link: link.key not in samples)
        return self.items - _count_items(others)

    def suspects(self, hosts: Iterable[str]) -> set[str]:
        """The hosts to crawl in full.

        Hosts that only lead to others are included, since the change may be there.
        """
        leading = (name for name, host in self._plan.hosts.items() if not host.expected_items)
        return (self._hosts - self.stopped) & {*hosts, *leading} if hosts else set()

    def next_plan(
        self,
        crawled_in_full: Collection[str],
        may_try: Callable[[frozenset[Glob]], bool],
    ) -> Plan | Trial:
        old, outdated = self._plan.hosts, self._outdated() & {*crawled_in_full}
        rules = (rule for host in old.values() for rule in host.rules)
        kept = [rule for rule in rules if rule.is_edited or rule.glob.host not in outdated]
        # A crawl with far fewer items may have met a block that nothing else shows.
        doubtful = self.shortfalls().keys() - outdated
        new = draft(self._survey, kept, may_try, doubtful)
        if isinstance(new, Trial):
            return new
        fetched = Counter(p.kind.host for p in self._survey.pages if p.status in _FETCHED)
        hosts = dict(old)
        for name in filter(self._is_sound, self._hosts):
            before, host = old.get(name, HostPlan()), new.hosts.get(name, HostPlan())
            is_full = name in crawled_in_full or name not in old
            host.full_crawl = max(fetched[name], host.requests) if is_full else before.full_crawl
            host.ignored = before.ignored
            if name not in old or name in outdated:
                host.ignored = {**before.ignored, **self._meaningless.get(name, {})}
            if self.items[name] or any(r.leads_to or r.is_edited for r in host.rules):
                hosts[name] = host
        for name in old:  # it has moved
            if not self.items[name] and self.items[twin_of(name)] and twin_of(name) in new.hosts:
                hosts.pop(name, None)
        return Plan(self._plan.spider, hosts)

    def without_trials(self) -> Plan:
        plan = self.next_plan((), lambda kinds: False)
        assert isinstance(plan, Plan)
        return plan

    @cached_property
    def _meaningless(self) -> Mapping[str, Mapping[str, int]]:
        return meaningless_parameters(self._survey.pages)

    def _outdated(self) -> set[str]:
        """The hosts that have items which the plan would not reach, even by exploring patterns it
        lacks.
        """
        named = self._named

        def follows(source: SurveyedPage, link: SurveyedPage) -> bool:
            return link not in named or not named[link].skips(is_from_items=bool(source.items))

        reached = self._survey.reach(follows)
        return self.suspects([*(self.items - _count_items(reached)), *self._poorly_listed()])

    def _poorly_listed(self) -> set[str]:
        """The hosts on which a skipped listing shows more of many records than the plan's do."""
        best = _most_shown(self._survey.pages)
        followed = _most_shown(self._survey.reach_by(self._named)) if best else {}
        poor = Counter(page.kind.host for page in best if best[page] > followed.get(page, 0))
        return {host for host, count in poor.items() if count > _FEW * self.items[host]}

    def _is_sound(self, host: str) -> bool:
        if host in self.stopped or (self.stopped and not self.items[host]):
            return False
        if (
            host in self._plan.hosts
            and self._plan.hosts[host].expected_items
            and not self.items[host]
        ):
            return False
        return host not in self.failing

    @cached_property
    def failing(self) -> set[str]:
        """The hosts on which a page has failed that the plan relies on, or many pages have."""
        counts: defaultdict[str, Counter[Status]] = defaultdict(Counter)
        failing = set()
        for page in self._survey.pages:
            rule: Rule | None = self._named.get(page)
            if rule is None or rule.role is not Role.SKIP:
                counts[page.kind.host][page.status] += 1
                if page.status is Status.FAILED and rule is not None and rule.leads_to:
                    failing.add(page.kind.host)
        return failing | {
            name
            for name, count in counts.items()
            if name in self._plan.hosts
            and count[Status.FAILED] > _FEW_FAILURES * count[Status.ANSWERED]
        }


_FETCHED = Status.ANSWERED, Status.FAILED


def _most_shown(listings: Iterable[SurveyedPage]) -> dict[SurveyedPage, int]:
    rich = sorted((page for page in listings if page.shows), key=lambda page: page.shows)
    return {link: page.shows for page in rich for link in page.links if link.items}


def _count_items(pages: Iterable[SurveyedPage]) -> Counter[str]:
    return Counter(host for host, _ in {(p.kind.host, item) for p in pages for item in p.items})

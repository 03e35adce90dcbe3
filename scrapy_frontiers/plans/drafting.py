"""Write down as rules what a survey has shown, keeping the rules that still hold."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_frontiers.patterns.globs import Glob, joined, parts_of
from scrapy_frontiers.plans.plan import HostPlan, Plan, Role, Rule
from scrapy_frontiers.plans.routes import Trial, choose_kinds
from scrapy_frontiers.plans.survey import Reached, Status, Survey, SurveyedPage, items_of

if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterable

#: More names than these in one place become a wildcard.
_NAMES_TO_FOLLOW, _NAMES_TO_SKIP, _MOST_NAMES = 2, 12, 32
#: A rule is not narrowed to save fewer pages than this, or a smaller share than this.
_FEW_PAGES, _SMALL_SHARE = 10, 0.1
_MOST_NARROWED = 20  # rules: each costs a walk through the survey


def draft(
    survey: Survey,
    kept: list[Rule],
    may_try: Callable[[frozenset[Glob]], bool],
    doubtful: Container[str] = (),
) -> Plan | Trial:
    """The plan has the ``kept`` rules, with new counts, and those that it takes beside them.

    The ``doubtful`` hosts may have hidden pages, so they lose no rule and skip nothing more.
    """
    rules = [replace(rule) for rule in kept]
    named = survey.rules_of(_plan_of(rules))
    listed = items_of(survey.reach_by(named))
    known = [page for page in survey.known if page.items - listed]
    choice = choose_kinds(survey, survey.reach_by(named, known), may_try)
    if isinstance(choice, Trial):
        return choice
    kinds, known = choice.kinds, known + choice.strays
    if kinds:
        holders = {kind for kind in kinds if items_of(survey.by_kind[kind])}
        globs = [*_widened(survey, holders), *_widened(survey, kinds - holders)]
        new = [Rule(glob, Role.LISTING) for glob in globs]
        for rule in (rule for rule in rules if not rule.is_edited):
            rule.except_from_items = False
        own = {rule.glob for rule in rules if rule.role is not Role.SKIP}
        rules += [rule for rule in new if rule.glob not in own]
        _narrow(survey, survey.rules_of(_plan_of(rules)))
        named = survey.rules_of(_plan_of(rules))
    listed = items_of(survey.reach_by(named)) if known else listed
    known = [page for page in known if page.items - listed]
    reached = survey.reach_by(named, known)
    used = {named[page] for page, source in reached.items() if source is not None}
    rules = [
        rule
        for rule in rules
        if rule in used or rule.is_edited or rule.role is Role.SKIP or rule.glob.host in doubtful
    ]
    named = survey.rules_of(_plan_of(rules))
    skipped = {link for page in reached for link in page.links if link not in reached}
    unnamed = [page for page in skipped if page not in named and page.kind.host not in doubtful]
    rules = _with_skips(survey, rules, unnamed)
    named = survey.rules_of(_plan_of(rules))
    _count(rules, named, reached, skipped)
    plan = _plan_of(sorted(rules, key=_place))
    for name, count in Counter(page.kind.host for page in reached).items():
        plan.hosts.setdefault(name, HostPlan()).requests = count
    for page in sorted(known, key=lambda page: page.url):
        plan.hosts[page.kind.host].urls += (page.url,)
    return plan


def _plan_of(rules: Iterable[Rule]) -> Plan:
    plan = Plan()
    for rule in rules:
        plan.hosts.setdefault(rule.glob.host, HostPlan()).rules.append(rule)
    return plan


def _place(rule: Rule) -> tuple[int, str]:
    """A person's rules stay in their own order."""
    return (-1, "") if rule.is_edited else (list(Role).index(rule.role), str(rule.glob))


def _widened(survey: Survey, kinds: set[Glob]) -> Iterable[Glob]:
    """Replace a list of names by a wildcard.

    If three categories have items, the fourth is followed too, although it is empty today.
    """
    by_shape: defaultdict[object, list[Glob]] = defaultdict(list)
    for kind in survey.by_kind:
        by_shape[kind.shape].append(kind)

    def may_widen(wide: Glob, narrow: list[Glob]) -> bool:
        if not _NAMES_TO_FOLLOW < len(narrow) <= _MOST_NAMES:
            return len(narrow) > _MOST_NAMES
        sizes = Counter[bool]()
        for kind in by_shape[wide.shape]:
            if wide.matches(parts_of((pages := survey.by_kind[kind])[0].url)):
                sizes[kind in kinds] += len(pages)
        return sizes[False] <= max(_FEW_PAGES, _SMALL_SHARE * sizes[True])

    return joined(kinds, may_widen)


def _narrow(survey: Survey, named: dict[SurveyedPage, Rule]) -> None:
    """Follow only as much as is needed.

    Each article of a wiki links to an index of its own, but that of the start page is enough.
    """
    reached = survey.reach_by(named)
    entries = Counter(named[page] for page, source in reached.items() if source and source.items)
    sizes = Counter(named[page] for page, source in reached.items() if source)
    for rule in sorted(entries, key=lambda r: (-entries[r], str(r.glob)))[:_MOST_NARROWED]:
        if rule.is_edited:
            continue
        rule.except_from_items = True
        fewer = survey.reach_by(named)
        is_worth_it = len(reached) - len(fewer) > _SMALL_SHARE * sizes[rule]
        if is_worth_it and items_of(fewer) == items_of(reached):
            reached = fewer
        else:
            rule.except_from_items = False


def _is_skipped_whole(wide: Glob, narrow: list[Glob]) -> bool:
    """Whether one wildcard may skip them all.

    Sections are named one by one, so that a new section is not skipped.
    """
    return len(narrow) > (_MOST_NAMES if len(wide.parts) == 1 else _NAMES_TO_SKIP)


def _with_skips(survey: Survey, rules: list[Rule], unnamed: list[SurveyedPage]) -> list[Rule]:
    """A kind of which every page has failed stays unnamed, so that the next crawl tries it."""
    new: dict[Glob, Rule] = {}
    for kind in {page.kind for page in unnamed}:
        pages = survey.by_kind[kind]
        tried = [page for page in pages if page.status is Status.ANSWERED]
        if tried or all(page.status is not Status.FAILED for page in pages):
            records = {
                each.items
                for page in tried
                for each in (page, *page.links)
                if each.items and each is not survey.pages[page]
            }
            new[kind] = Rule(kind, Role.SKIP, tried=len(tried), leads_to=len(records))
    if not new:
        return rules
    old = {r.glob: r for r in rules if r.role is Role.SKIP and not (r.is_edited or r.note)}
    parts, skips = old | new, []
    for glob, members in joined(parts, _is_skipped_whole).items():
        skips.append(rule := Rule(glob, Role.SKIP))
        rule.tried = sum(parts[member].tried for member in members)
        rule.leads_to = max(parts[member].leads_to for member in members)
    return [rule for rule in rules if rule is not old.get(rule.glob)] + skips


def _count(
    rules: list[Rule], named: dict[SurveyedPage, Rule], reached: Reached, skipped: set[SurveyedPage]
) -> None:
    pages = Counter(named[p] for p in skipped if p in named and named[p].role is Role.SKIP)
    items, leads_to, seen = Counter[Rule](), Counter[Rule](), set[int]()
    holders = {named[page] for page, source in reached.items() if source and page.items}
    through: dict[SurveyedPage, frozenset[Rule]] = {}
    for page, source in reached.items():
        if source is None:
            through[page] = frozenset()
            seen |= page.items
            continue
        rule, before = named[page], through[source]
        # Categories may share a pattern with their products, which still lead nowhere.
        is_counted = bool(page.items) or rule not in holders
        through[page] = before | {rule} if is_counted and rule not in before else before
        pages[rule] += 1
        items[rule] += len(new := page.items - seen)
        leads_to.update(before if new else ())
        seen |= new
    for rule in rules:
        rule.pages, rule.items = pages[rule], items[rule]
        if rule.role is not Role.SKIP:
            rule.leads_to, rule.tried = leads_to[rule], 0
            if rule.pages and not rule.is_edited:
                rule.role = Role.ITEMS if rule.items else Role.LISTING

"""Learn which differences between a host's URLs make no difference to the page."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.site_stats.alias_rules import (
    PAGES_TO_BE_SURE,
    proven_rules,
    rules_of,
    token_rule,
    without,
)

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.guards.traps.novelty import Content
    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.tracker import Tracker

_MAX_RULES, _MAX_RULES_PER_URL, _MAX_LINKS = 200, 6, 300
_UNREAD = "unread"  # in place of a mark


class Sent(NamedTuple):
    """A fact: a request was sent whose URL is this one, after the rule has been applied to it."""

    reader: str
    url: str
    rule: str = ""


class Read(NamedTuple):
    """A fact: a page with this URL, after the rule, was read. ``mark`` is its content's digest."""

    reader: str
    url: str
    rule: str = ""
    mark: str = ""


class Voted(NamedTuple):
    """A fact: this content, or this token, has already voted for the rule."""

    host: str
    rule: str
    voter: str


class Refuted(NamedTuple):
    """A fact: the rule is wrong for URLs of this pattern, even if it holds for others.

    An empty rule stands for any rule that was in force.
    """

    rule: str
    pattern: str


class Canonical(NamedTuple):
    """A fact: a page has named itself without this part as its canonical, and that was true."""

    host: str
    rule: str


class Sampled(NamedTuple):
    """A fact: the audit has fetched another spelling of this URL's path."""

    url: str


class Aliases:
    """A ``reader`` is a callback with its arguments. Requests with two readers are no aliases."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._site_stats, self._facts = (
            tracker,
            tracker.site_stats,
            tracker.site_stats.facts,
        )

    def is_refuted(self, url: str) -> bool:
        """Whether a URL that was set aside as an alias has since turned out not to be one."""
        was_wrong = self._facts.has(Refuted("", str(self._site_stats.pattern_of(url))))
        return was_wrong or without(url, self._proven(url)) == without(url)

    def rule_against(self, url: str, reader: str) -> str | None:
        """The rule by which the page has been asked for already under another URL."""
        if not (proven := self._proven(url)) or self._facts.has(Sent(reader, own := without(url))):
            return None
        plain = without(url, proven)
        if not any(self._facts.has(Sent(reader, plain, rule)) for rule in ("", *proven)):
            return None
        return next((rule for rule in proven if without(url, [rule]) != own), None)

    def note_sample(self, url: str) -> None:
        self._facts.note(Sampled(without(url, self._proven(url))))

    def is_tracking(self, pattern: Pattern) -> bool:
        """Whether it has a token that true canonical links leave out."""
        proven = proven_rules(self._site_stats.host(pattern.host).aliases)
        rules = (f"{name}=*" for name in pattern.data_names)
        return any(r in proven and self._facts.has(Canonical(pattern.host, r)) for r in rules)

    def is_sampled(self, url: str) -> bool:
        """A page may link to ever more spellings of itself, so only the first is a sample."""
        plain = without(url, self._proven(url))
        return split(plain).parameters == split(url).parameters and self._facts.has(Sampled(plain))

    def note_sent(self, url: str, reader: str) -> None:
        self._facts.note(Sent(reader, without(url)))
        proven = self._proven(url)
        for rule in self._candidates(url):
            self._facts.note(Sent(reader, without(url, [rule, *proven]), rule))

    def record(
        self, url: str, reader: str, content: Content, items: list[int], *, has_new_item: bool
    ) -> None:
        """Let a page vote on each rule that would make it an alias of an earlier one.

        A page's recommendations may differ in each response. So one that names the earlier page as
        its canonical need only have the same ``items``, and links of the same kinds.
        """
        facts, own, proven = self._facts, without(url), self._proven(url)
        if facts.has(Read(reader, own)):
            return
        in_force = [rule for rule in proven if without(url, [rule]) != own]
        for rule in dict.fromkeys(in_force + self._candidates(url)):
            rules = [rule, *proven]
            plain, marks = without(url, rules), {_mark(content), _mark(content, rules)}
            is_canonical = bool(items) and without(content.document.canonical, proven) == plain
            if is_canonical:
                marks.add(_mark_of_items(content, items))
            are_new = [facts.note(Read(reader, plain, "", mark)) for mark in marks]
            is_same = not all(are_new)
            is_again = not facts.note(Read(reader, plain, rule))
            # The plain page's links may have the token that its URL lacks, so only its text counts.
            may_have_same_text = any(
                facts.has(Read(reader, plain, "", mark)) for mark in (content.signature, _UNREAD)
            )
            if is_same and not has_new_item:
                self._agree(url, rule, content)
                if is_canonical:
                    facts.note(Canonical(split(url).host, rule))
            elif is_canonical and not has_new_item:
                continue
            elif is_again or (
                facts.has(Read(reader, plain)) and (has_new_item or not may_have_same_text)
            ):
                self._tracker.note_alias(split(url).host, rule, agrees=False)
                for name in (rule, "") if rule in in_force else (rule,):
                    facts.note(Refuted(name, str(self._site_stats.pattern_of(url))))
        of_items = _mark_of_items(content, items) if items and content.document.canonical else ""
        for mark in dict.fromkeys(("", content.signature, _mark(content), of_items)):
            facts.note(Read(reader, own, "", mark))

    def record_unread(self, url: str, reader: str) -> None:
        """Only a new item can then show that another URL is no alias of this one."""
        for mark in ("", _UNREAD):
            self._facts.note(Read(reader, without(url), "", mark))

    def record_redirect(self, url: str, target: str) -> None:
        for rule in self._candidates(url) if without(url) != without(target) else ():
            if without(url, [rule]) == without(target, [rule]):
                self._tracker.note_alias(split(url).host, rule, agrees=True)

    def _agree(self, url: str, rule: str, content: Content) -> None:
        """Count a vote for the rule.

        Each content and each token votes once, since a page that repeats may be an error page.
        """
        parts = split(url)
        voters = [content.signature]
        voters += [pair for pair in parts.parameters if rule == token_rule(pair)]
        votes = [Voted(parts.host, rule, voter) for voter in voters]
        if any(map(self._facts.has, votes)):
            return
        for vote in votes:
            self._facts.note(vote)
        for _ in range(1 + (content.document.canonical == without(url, [rule]))):
            self._tracker.note_alias(parts.host, rule, agrees=True)

    def _proven(self, url: str) -> list[str]:
        rules = proven_rules(self._site_stats.host(split(url).host).aliases)
        pattern_of = self._site_stats.pattern_of
        return [rule for rule in rules if not self._facts.has(Refuted(rule, str(pattern_of(url))))]

    def _candidates(self, url: str) -> list[str]:
        """The rules that would change the URL, and that pages have not yet disproved."""
        known = self._site_stats.host(split(url).host).aliases
        untested = (0, 0) if len(known) < _MAX_RULES else (0, PAGES_TO_BE_SURE)
        rules = dict.fromkeys(rules_of(url, known))
        votes = ((rule, *known.get(rule, untested)) for rule in rules)
        return [r for r, yes, no in votes if no < PAGES_TO_BE_SURE or yes > 5 * no][
            :_MAX_RULES_PER_URL
        ]


def _mark(content: Content, rules: Iterable[str] = ()) -> str:
    links = islice(content.document.targets, _MAX_LINKS)
    tidy = {without(link, rules) for link in links} if rules else links
    return digest(content.signature, *sorted(tidy))


def _mark_of_items(content: Content, items: list[int]) -> str:
    paths = (split(link).path.split("/") for link in islice(content.document.targets, _MAX_LINKS))
    folders = {f"{len(path)} {path[1] * (len(path) > 2)}" for path in paths if len(path) > 1}
    return digest(*sorted(folders), *map(str, sorted(items)))

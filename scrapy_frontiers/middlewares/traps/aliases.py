"""Learn which differences between a host's URLs make no difference to the page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.yields.patterns import split

if TYPE_CHECKING:
    from scrapy_frontiers.middlewares.traps.novelty import Content
    from scrapy_frontiers.yields.patterns import Pattern
    from scrapy_frontiers.yields.tracker import Tracker

_SLASHES, _INDEX, _CASE, _TOKENS = "slashes", "index file", "letter case", "tokens"
_INDEX_FILE = re.compile(r"/(?:index|default)\.\w{3,5}$", re.IGNORECASE)
_SEGMENT_TOKEN = re.compile(r"/(?=[^/]*\d)\w{8,}(?=/)")
_VALUE_TOKEN = re.compile(r"(?!\d{4}-\d\d)(?=.*\d).{6,}|.{16,}")
_PARTS = re.compile(r"([^/]*//[^/?#]*)?([^?#;]*)[?;]?([^#]*)")
_PAGES_TO_BE_SURE = 3
_CHECKS = 2  # for each pattern, before the rule is trusted there
_MAX_RULES, _MAX_RULES_PER_URL, _MAX_LINKS = 200, 6, 300


class Aliases:
    """A rule names a part of the URL. Without that part, two aliases are the same URL."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._ledger, self._urls = tracker, tracker.ledger, tracker.ledger.urls

    def rule_against(self, url: str, pattern: Pattern) -> str | None:
        """The rule by which the page has been fetched already under another URL."""
        if not (rules := self._proven(pattern.host)) or self._urls.has(f"fetched {_plain(url)}"):
            return None
        urls, plain = self._urls, _without(url, rules)
        rule = next((rule for rule in rules if _without(url, [rule]) != _plain(url)), rules[0])
        is_known = any(urls.has(f"fetched {name} {plain}") for name in ("", *rules))
        is_sent = urls.has(f"sent without {plain}") and not urls.has(f"sent {_plain(url)}")
        if not (is_known or is_sent) or urls.count_up(f"checked {rule} {pattern}", _CHECKS):
            return None
        return rule

    def note_sent(self, url: str, host: str) -> None:
        """Where each link has a fresh token, several aliases would be in flight at once."""
        if any(map(is_token, rules := self._proven(host))):
            self._urls.note(f"sent {_plain(url)}")
            self._urls.note(f"sent without {_without(url, rules)}")

    def may_learn_from(self, url: str, host: str) -> bool:
        return bool(self._candidates(url, host))

    def record(self, url: str, host: str, content: Content | None) -> bool:
        """Note a page that was fetched. Return whether it has turned out to be an alias."""
        urls, proven = self._urls, self._proven(host)
        if not urls.note(f"fetched {_plain(url)}"):
            return False
        rules, is_alias = self._candidates(url, host), False
        if content is not None:
            for rule in rules:
                is_alias |= self._test([rule, *proven], url, host, content)
            own = _plain(url)
            urls.note(f"read {own}")
            urls.note(f"read {own} {content.signature}")
            urls.note(f"read {own} {_with_links(content, ())}")
        urls.note(f"fetched  {_without(url, proven)}")
        for rule in rules:
            urls.note(f"fetched {rule} {_without(url, [rule, *proven])}")
        return is_alias

    def _test(self, rules: list[str], url: str, host: str, content: Content) -> bool:
        """Whether the first rule makes it an alias. The other rules are proven."""
        urls, rule, plain = self._urls, rules[0], _without(url, rules)
        marks = {_with_links(content, ()), _with_links(content, rules)}
        is_same = False in [urls.note(f"read {plain} {mark}") for mark in marks]
        is_again = not urls.note(f"read {rule} {plain}")
        if is_same:
            # One page that repeats may be an error page. Several must.
            if not urls.note(f"agreed {host} {rule} {content.signature}"):
                return rule in rules[1:]
            for _ in range(1 + (content.document.canonical == plain)):
                self._tracker.note_alias(host, rule, agrees=True)
        # The plain page's links may have the token that its URL lacks, so only its text counts.
        elif is_again or (
            urls.has(f"read {plain}") and not urls.has(f"read {plain} {content.signature}")
        ):
            self._tracker.note_alias(host, rule, agrees=False)
        return is_same

    def record_redirect(self, url: str, target: str) -> None:
        host = split(url).host
        for rule in self._candidates(url, host):
            if _plain(url) != _plain(target) and _without(url, [rule]) == _without(target, [rule]):
                self._tracker.note_alias(host, rule, agrees=True)

    def _proven(self, host: str) -> list[str]:
        return [
            rule
            for rule, (agreed, disagreed) in self._ledger.host(host).aliases.items()
            if agreed >= _PAGES_TO_BE_SURE + 10 * disagreed
        ]

    def _candidates(self, url: str, host: str) -> list[str]:
        """The rules that would change the URL, and that pages have not yet disproved."""
        known = self._ledger.host(host).aliases
        untested = (0, 0) if len(known) < _MAX_RULES else (0, _PAGES_TO_BE_SURE)
        counts = ((rule, *known.get(rule, untested)) for rule in dict.fromkeys(_rules_of(url)))
        rules = [rule for rule, yes, no in counts if no < _PAGES_TO_BE_SURE or yes > 5 * no]
        return rules[:_MAX_RULES_PER_URL]


def _with_links(content: Content, rules: Iterable[str]) -> str:
    links = islice(content.document.targets, _MAX_LINKS)
    tidy = {_without(link, rules) for link in links} if rules else links
    return digest(content.signature, *sorted(tidy))


def is_token(rule: str) -> bool:
    return rule == _TOKENS or rule.endswith("=*") or rule.startswith("segment ")


def _rules_of(url: str) -> Iterator[str]:
    _, path, pairs = _parts(url)
    tokens = [_segment_rule(match) for match in _SEGMENT_TOKEN.finditer(path)]
    tokens += (rule for rule in map(_parameter_rule, pairs) if is_token(rule))
    yield from tokens + [_TOKENS] * (len(tokens) > 1)
    yield from filter(None, map(_parameter_rule, pairs))
    if "//" in path or (path.endswith("/") and path != "/"):
        yield _SLASHES
    if _INDEX_FILE.search(path):
        yield _INDEX
    if path != path.lower():
        yield _CASE


def _segment_rule(match: re.Match[str]) -> str:
    return f"segment {match.string.count('/', 0, match.start())}"


def _parameter_rule(pair: str) -> str:
    """None is made of a small number: that page 2 is page 1 in one list says nothing of another."""
    name, _, value = pair.partition("=")
    if _VALUE_TOKEN.fullmatch(value):
        return f"{name}=*"
    return f"{name}=word" if not value.lstrip("-").isdigit() else ""


def _parts(url: str) -> tuple[str, str, list[str]]:
    match = _PARTS.match(url)
    assert match is not None
    return match[1] or "", match[2] or "/", [pair for pair in re.split("[&;?]", match[3]) if pair]


def _plain(url: str) -> str:
    return _without(url, ())


def _without(url: str, rules: Iterable[str]) -> str:
    origin, path, pairs = _parts(url)
    if names := set(rules):

        def applies(rule: str) -> bool:
            return rule in names or (_TOKENS in names and is_token(rule))

        pairs = [pair for pair in pairs if not applies(_parameter_rule(pair))]
        path = _SEGMENT_TOKEN.sub(lambda m: "" if applies(_segment_rule(m)) else m[0], path)
        path = _INDEX_FILE.sub("/", path) if _INDEX in names else path
        path = "/" + "/".join(filter(None, path.split("/"))) if _SLASHES in names else path
        path = path.lower() if _CASE in names else path
    return origin + path + "?" * bool(pairs) + "&".join(sorted(pairs))

"""Rules for aliases. Each names a part of a URL, without which two aliases are the same URL."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

_SLASHES, _INDEX, _CASE, _TOKENS = "slashes", "index file", "letter case", "tokens"
_INDEX_FILE = re.compile(r"/(?:index|default)\.\w{3,5}$", re.IGNORECASE)
_SEGMENT_TOKEN = re.compile(r"/(?=[^/]*\d)\w{8,}(?=/)")
_VALUE_TOKEN = re.compile(r"(?!\d{4}-\d\d)(?=.*\d).{6,}|.{16,}")
PAGES_TO_BE_SURE = 3


def proven_rules(votes: Mapping[str, tuple[int, int]]) -> list[str]:
    """``votes`` has, for each rule, the pages that agreed with it and those that did not."""
    return [rule for rule, (yes, no) in votes.items() if yes >= PAGES_TO_BE_SURE + 10 * no]


def is_token(rule: str) -> bool:
    name, _, value = rule.partition("=")
    return name == _TOKENS or name.startswith("segment ") or value == "*" or bool(token_rule(rule))


def rules_of(url: str, votes: dict[str, tuple[int, int]]) -> Iterator[str]:
    _, path, pairs, _ = split(url)
    tokens = [
        *map(_segment_rule, _SEGMENT_TOKEN.finditer(path)),
        *filter(None, map(token_rule, pairs)),
    ]
    yield from tokens + [_TOKENS] * (len(tokens) > 1)
    for pair in pairs:
        # Numbers get no rule: that page 2 repeats page 1 in one list says nothing of another. Nor
        # do single tokens, once several have been tested, since they would only fill the table.
        is_decided = sum(votes.get(token_rule(pair), ())) >= PAGES_TO_BE_SURE
        if token_rule(pair) or not pair.partition("=")[2].lstrip("-").isdigit():
            yield from [pair[:100]] * (not is_decided)
    if "//" in path or (path.endswith("/") and path != "/"):
        yield _SLASHES
    if _INDEX_FILE.search(path):
        yield _INDEX
    if path != path.lower():
        yield _CASE


def _segment_rule(match: re.Match[str]) -> str:
    return f"segment {match.string.count('/', 0, match.start())}"


def token_rule(pair: str) -> str:
    name, _, value = pair.partition("=")
    return f"{name}=*" if _VALUE_TOKEN.fullmatch(value) else ""


def without(url: str, rules: Iterable[str] = ()) -> str:
    origin, path, pairs, _ = split(url)
    if names := set(rules):

        def is_stripped(rule: str) -> bool:
            return rule in names or bool(rule and _TOKENS in names)

        pairs = tuple(p for p in pairs if not (p in names or is_stripped(token_rule(p))))
        path = _SEGMENT_TOKEN.sub(lambda m: "" if is_stripped(_segment_rule(m)) else m[0], path)
        path = _INDEX_FILE.sub("/", path) if _INDEX in names else path
        path = "/" + "/".join(filter(None, path.split("/"))) if _SLASHES in names else path
        path = path.lower() if _CASE in names else path
    return origin + path + "?" * bool(pairs) + "&".join(sorted(pairs))

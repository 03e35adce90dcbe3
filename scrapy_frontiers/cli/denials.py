"""Regular expressions for URL patterns, and the ones that a job would have gained most by."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.patterns.entries import any_of
from scrapy_frontiers.patterns.outlines import ANY, NUMBER, Pattern, PatternTree

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.site_stats.counts import Counts
    from scrapy_frontiers.site_stats.hosts import HostStats
    from scrapy_frontiers.site_stats.site_stats import SiteStats

_MOST_ENTRIES = 8
_MOST_CANDIDATES = 60
_LEAST_SHARE, _LEAST_REQUESTS = 0.01, 3  # that an entry must save
_SPECIAL = re.compile(r"([\\.^$*+?()\[\]{}|])")
_DIGITS, _ANY_SEGMENT = r"[\d_.,-]+", "[^/?]+"
_END_OF_PATH = "/?([?;#]|$)"


class Saving(NamedTuple):
    entry: str
    requests: int
    pending: int


class _Candidate(NamedTuple):
    host: str
    expression: str
    #: The parameter whose value it names.
    parameter: str = ""
    #: The segments that it names, and whether it also matches all below them.
    path: tuple[str, ...] | None = None
    is_prefix: bool = False


def expression_for(pattern: Pattern) -> str:
    """It also matches the pattern's URLs with further parameters, if it has any."""
    path = _path(pattern.host, pattern.path, number=_DIGITS)
    if not pattern.parameters:
        return f"{path}/?(#|$)"
    pairs = (_parameter(*pair, number=f"{_DIGITS}([&;#]|$)") for pair in pattern.parameters)
    return f"{path}/?(?=[?;])" + "".join(f"(?=.*{pair})" for pair in pairs)


def expression_for_url(url: str) -> str:
    """It matches the URL, and those below it or with further parameters."""
    return f"^{escape(url)}" + ("" if url.endswith("/") else "([/?&;#]|$)")


def best_denials(site_stats: SiteStats) -> list[Saving]:
    """The entries for FRONTIER_DENY that would have saved the most requests.

    No entry matches a page that brought a new item, or a page on the way to one. Each pattern is
    tested by one example, since an entry matches all of its URLs or none.
    """
    if not site_stats.total.new_items:
        return []
    potential, needed = Counter[_Candidate](), set[_Candidate]()
    for pattern, counts in site_stats.pattern_counts():
        if counts.fruitful or counts.route:
            needed.update(_candidates(pattern))
        elif counts.requests:
            potential.update(dict.fromkeys(_candidates(pattern), counts.requests))
    ranked = (candidate for candidate, _ in potential.most_common() if candidate not in needed)
    matches = {
        candidate.expression: _matches(candidate, site_stats.hosts[candidate.host])
        for candidate, _ in zip(ranked, range(_MOST_CANDIDATES), strict=False)
    }
    return _choose(matches, max(_LEAST_SHARE * site_stats.total.requests, _LEAST_REQUESTS))


def _choose(matches: dict[str, dict[Pattern, Counts]], least: float) -> list[Saving]:
    """Greedily take the entry that saves the most further requests. The shorter one wins a tie."""
    chosen: list[Saving] = []
    covered: set[Pattern] = set()

    def saving(entry: str) -> Saving:
        rest = [counts for pattern, counts in matches[entry].items() if pattern not in covered]
        return Saving(entry, sum(t.requests for t in rest), sum(max(t.pending, 0) for t in rest))

    while matches and len(chosen) < _MOST_ENTRIES:
        best = max(map(saving, matches), key=lambda s: (s.requests, -len(s.entry)))
        if best.requests < least:
            break
        chosen.append(best)
        covered.update(matches.pop(best.entry))
    return chosen


def _matches(candidate: _Candidate, host: HostStats) -> dict[Pattern, Counts]:
    """Nothing, if it may match a page that is needed."""
    denies, found = any_of("FRONTIER_DENY", [candidate.expression]), {}
    for pattern, counts in host.pattern_counts():
        is_match = denies(counts.route or counts.example)
        if counts.fruitful or counts.route:
            if is_match or _may_be_among(candidate, pattern, host.tree):
                return {}
        elif is_match:
            found[pattern] = counts
    return found


def _may_be_among(candidate: _Candidate, pattern: Pattern, tree: PatternTree) -> bool:
    """Whether a wildcard of the pattern may stand for a name in the candidate."""
    if (path := candidate.path) is None:
        return (candidate.parameter, ANY) in pattern.parameters
    if len(path) > len(pattern.path) or (len(path) < len(pattern.path) and not candidate.is_prefix):
        return False
    return all(
        own == other
        or (own[0] in (ANY, NUMBER) and other.endswith(own[1:]))
        or (other[0] == ANY and (pattern.path[:place], "") in tree.wild)
        for place, (own, other) in enumerate(zip(path, pattern.path, strict=False))
    )


def _candidates(pattern: Pattern) -> Iterator[_Candidate]:
    host, path = pattern.host, pattern.path
    for depth in range(len(path) + 1):
        yield _Candidate(host, f"{_path(host, path[:depth])}([/?;#]|$)", "", path[:depth], True)
    yield _Candidate(host, _path(host, path) + _END_OF_PATH, "", path)
    if path and path[-1][0] in (ANY, NUMBER) and path[-1][1:]:
        yield _Candidate(host, f"{_path(host, ())}/[^?]*{escape(path[-1][1:])}([?;#]|$)")
    for name, value in pattern.parameters:
        if NUMBER not in name:
            anywhere = f"{_path(host, ())}/.*"
            yield _Candidate(host, anywhere + _parameter(name, ANY))
            if value not in (ANY, NUMBER):
                yield _Candidate(host, anywhere + _parameter(name, value), name)


def _path(host: str, segments: Sequence[str], number: str = _ANY_SEGMENT) -> str:
    wild = {ANY: _ANY_SEGMENT, NUMBER: number}
    parts = (wild[s[0]] + escape(s[1:]) if s[0] in wild else escape(s) for s in segments)
    return "/".join([f"^https?://{escape(host)}", *parts])


def _parameter(name: str, value: str, number: str = "") -> str:
    start = "[?&;]" + escape(name).replace(NUMBER, r"\d+")
    if value in (ANY, NUMBER):
        return f"{start}={number if value == NUMBER else ''}"
    return f"{start}={'' if value else '?'}{escape(value)}([&;#]|$)"


def escape(text: str) -> str:
    """``re.escape`` would also mark every hyphen, which is harder to read."""
    return _SPECIAL.sub(r"\\\1", text)

"""Recognise one more view of a page that has been fetched, such as its history."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from scrapy_frontiers.yields.patterns import ANY, NUMBER, Pattern, extension_of, split

if TYPE_CHECKING:
    from scrapy_frontiers.yields.hashes import Facts

_MOST_EXTRAS = 6
#: A hash, a long number or the like. Only its start counts, since sites shorten hashes.
_TOKEN = re.compile(r"(?<![a-z0-9])(?=[a-z]*[0-9])([a-z0-9]{8,10})[a-z0-9]*")
_SHORTEST_NAME = 4


def note_subject(urls: Facts, url: str, pattern: Pattern) -> bool:
    """Return whether a page about the same thing, and with no more extras, came before.

    The subject is what the pattern's wildcards stand for. The extras are all the rest.
    """
    host, segments, parameters = split(url)
    data = [(name, value) for name, value in parameters if (name, value) not in pattern.selectors]
    wild = [n for n, segment in enumerate(pattern.path, 1) if segment[0] in (ANY, NUMBER)]
    end = len(segments) if data or not wild else wild[-1]
    if not (data or wild):
        return False
    path = "/".join(segments[:end])
    extension = extension_of(path)
    subject = f"subject {host} {path.removesuffix(extension)} {sorted(data)}"
    extras = min(len(segments) - end + len(pattern.selectors) + bool(extension), _MOST_EXTRAS)
    is_view = any(urls.has(f"{subject} {fewer}") for fewer in range(extras + 1))
    urls.note(f"{subject} {extras}")
    return is_view and extras > 0


class Records:
    """Knows the pages that had new items by the tokens and names in their URLs, on any path."""

    def __init__(self, urls: Facts) -> None:
        self._urls = urls

    def note(self, url: str, pattern: Pattern) -> None:
        """What several records share, such as a session's token, tells none of them."""
        host, segments, parameters = split(url)
        data = [pair[1] for pair in parameters if pair not in pattern.selectors]
        is_first = self._urls.note(f"record {host}")  # nothing shows yet what it shares
        for key in _tokens(host, segments + data) | _names(host, segments[-1:] + data):
            if not self._urls.note(f"record {key}") or is_first:
                self._urls.note(f"shared {key}")

    def has_token_in(self, url: str) -> bool:
        return self._has_any(_tokens(*_parts(url)))

    def has_name_in(self, url: str) -> bool:
        """Weaker than a token: two things may have the same name."""
        return self._has_any(_names(*_parts(url)))

    def _has_any(self, keys: set[str]) -> bool:
        has = self._urls.has
        return any(has(f"record {key}") and not has(f"shared {key}") for key in keys)


def _parts(url: str) -> tuple[str, list[str]]:
    host, segments, parameters = split(url)
    return host, segments + [value for _, value in parameters]


def _tokens(host: str, parts: list[str]) -> set[str]:
    return {f"{host} {token}" for token in _TOKEN.findall(unquote_plus(" ".join(parts)).lower())}


def _names(host: str, parts: list[str]) -> set[str]:
    names = (unquote_plus(part).lower() for part in parts if not part.isdigit())
    return {f"{host} {name}" for name in names if len(name) >= _SHORTEST_NAME}

"""Recognise one more view of a page that has been fetched, such as its history."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.yields.patterns import ANY, NUMBER, Pattern, extension_of, split

if TYPE_CHECKING:
    from scrapy_frontiers.yields.hashes import Facts

_MOST_EXTRAS = 6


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

"""What a page's URL and content say of the listing that it belongs to."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance.responses import document_of

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy.http import Response

_PAGE = r"(?:page|pagina|seite|strona|pg|p)"
_PARAMETER = re.compile(
    rf"(?i)(?:\w*[_$-])?(?:{_PAGE}(?:d|_?(?:no|nr|num|number|index|token|info))?|offset"
    r"|start(?:_?(?:index|at|row))?|from|skip|cursor|after|before|next|continue)(?:%5D|])?="
    r"|page(?:%5B|\[)(?:number|offset|cursor|after)"
)
_IN_A_PATH = re.compile(r"(?i)[/_-](?:page|pagina|seite|strona|index)[/_-]?\d+(?:\.\w+)?(?=/|$)")
_NUMBER = re.compile(r"\d{1,18}")

_HEADERS = "X-Total-Count", "X-Total", "X-WP-Total", "Total-Count"
_COUNT = r"(\d{1,3}(?:[,. ]\d{3}){1,2}|\d{1,9})"
_IN_JSON = re.compile(
    rb'(?i)"(?:total(?:_?(?:count|results|items|elements|hits))?|count|numFound|nbHits)"'
    rb'\s*:\s*"?(\d{1,9})\b'
)
_IN_TEXT = re.compile(
    rf"(?i)\b(?:\d\s*(?:[-\u2013]|to)\s*[\d,.]+\s+of|total:?)\s+{_COUNT}"
    rf"|(?<![\d.,]){_COUNT}\s+(?:results|products|items|rows|records|entries|matches)\b"
)


def listing_of(url: str) -> str:
    """The URL without a page number or a cursor that has one of the usual names."""
    parts = split(url)
    others = sorted(pair for pair in parts.parameters if not _PARAMETER.match(pair))
    return f"{parts.host}{_IN_A_PATH.sub('', parts.path).rstrip('/')}?{'&'.join(others)}"


def is_numbered(url: str) -> bool:
    parts = split(url)
    return any(map(_PARAMETER.match, parts.parameters)) or bool(_IN_A_PATH.search(parts.path))


def is_next(url: str, later: str) -> bool:
    """For pages numbered in another way: one number has grown, or none as in a POST."""
    if _NUMBER.split(url) != _NUMBER.split(later):
        return later.rstrip("/") == url.rstrip("/") + "/2"
    steps = [b - a for a, b in zip(numbers_in(url), numbers_in(later), strict=True) if a != b]
    is_offset = split(url).path == split(later).path
    return not steps or (len(steps) == 1 and (steps[0] == 1 or (is_offset and steps[0] > 0)))


def numbers_in(url: str) -> Iterator[int]:
    return map(int, _NUMBER.findall(url))


def stated_total(response: Response) -> int | None:
    """It may be some other number, so it counts only where it has proved steady."""
    for name in _HEADERS:
        if (value := (response.headers.get(name) or b"")[:9]).isdigit():
            return int(value)
    if response.body.lstrip()[:1] == b"{":
        return max(map(int, _IN_JSON.findall(response.body)), default=None)
    found = _IN_TEXT.search(document_of(response).text)
    return int(re.sub(r"\D", "", found[1] or found[2])) if found else None

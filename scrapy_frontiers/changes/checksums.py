"""Digests of what a response says."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from enum import IntEnum
from typing import TYPE_CHECKING

from lxml import etree
from scrapy.http import HtmlResponse, Response, TextResponse

from scrapy_frontiers.model.arguments import spelled_out
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.parsing import is_xpath
from scrapy_frontiers.relevance import signatures

if TYPE_CHECKING:
    from scrapy_frontiers.model.document import Element

#: The name of a form's field or of an attribute whose value is new in each response.
SECRET = re.compile(r"csrf|token|nonce", re.IGNORECASE)
_PAGING = re.compile(rb"(?i)next|cursor|continu|pagina|total|range$|\b(pages?|count|offset|more)\b")
_OF_THE_SERVER = re.compile(rb"(?i)limit|cache|time|request|quer|nextjs|speed")
_PAGE_LINK = re.compile(rb"""(?i)rel=["']?(next|prev|last)""")


def short_digest(*parts: str | bytes) -> bytes:
    return bytes.fromhex(digest(*parts)[:16])


class Method(IntEnum):
    """What a checksum covers. The numbers are stored."""

    BYTES = 2
    TEXT = 5
    # See ``old_checksums``.
    TEXT_AND_LINKS = 0
    TEXT_AND_DATA = 1
    CONTENT = 3
    RESPONSE = 4


def of_content(response: Response, selector: str | None, method: int) -> bytes:
    if method == Method.BYTES:
        return short_digest(str(response.status), response.body)
    parts = list(map(_text_of_part, select(response, selector))) or _text(response)
    return short_digest(str(response.status), *parts)


def paging_headers(response: Response) -> list[bytes]:
    """Those from which a callback may learn of further pages."""
    found: list[bytes] = []
    for name, values in sorted((name.title(), values) for name, values in response.headers.items()):
        if name == b"Link":
            found += filter(_PAGE_LINK.search, b",".join(values).split(b"<"))
        elif _PAGING.search(name) and not _OF_THE_SERVER.search(name):
            found += [name, *values]
    return found


def select(response: Response, query: str | None) -> list[Element]:
    """Elements or values. Empty where the query is not for this kind of response."""
    if not (query and isinstance(response, TextResponse)):
        return []
    try:
        if response.selector.type == "json":
            found = response.jmespath(query)
        else:
            found = response.xpath(query) if is_xpath(query) else response.css(query)
    except Exception:  # each language has errors of its own
        return []
    return [part.root for part in found]


def _text(response: Response) -> list[str | bytes]:
    if not response.body:
        return [response.headers.get(name) or b"" for name in ("ETag", "Last-Modified")]
    if not isinstance(response, TextResponse):
        return [response.body]
    with suppress(ValueError, RecursionError):
        return [json.dumps(json.loads(response.text), sort_keys=True)]
    is_html = isinstance(response, HtmlResponse) and etree.iselement(response.selector.root)
    return [signatures.text_of(response.selector.root) if is_html else response.body]


def _text_of_part(part: Element) -> str | bytes:
    if not etree.iselement(part):
        return spelled_out(part)
    # A script, an image or a meta tag that the user chose has no text to show.
    attributes = [pair for pair in sorted(part.items()) if not SECRET.search(pair[0])]
    return signatures.text_of(part) or spelled_out([part.text, attributes])

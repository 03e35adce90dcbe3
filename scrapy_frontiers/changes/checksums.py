"""Digests of what a response says."""

from __future__ import annotations

import json
import re
import secrets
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

_JSON_LD = etree.XPath("//script[contains(@type, 'ld+json')]/text()", smart_strings=False)
# Microdata, and Open Graph with its extensions such as product:price.
_PROPERTIES = etree.XPath(
    "//*[@itemprop]/@*[contains(' content href src value datetime ', concat(' ', name(), ' '))]"
    "|//meta[contains(@property, ':') or starts-with(@name, 'og:')]/@content",
    smart_strings=False,
)
#: The name of a form's field or of an attribute whose value is new in each response.
SECRET = re.compile(r"csrf|token|nonce", re.IGNORECASE)
_PAGING = re.compile(rb"(?i)next|cursor|continu|pagina|total|range$|\b(pages?|count|offset|more)\b")
_OF_THE_SERVER = re.compile(rb"(?i)limit|cache|time|request|quer|nextjs|speed")
_PAGE_LINK = re.compile(rb"""(?i)rel=["']?(next|prev|last)""")


def short_digest(*parts: str | bytes) -> bytes:
    return bytes.fromhex(digest(*parts)[:16])


class Method(IntEnum):
    """What a checksum covers. The numbers are stored."""

    # These three only compare a page with a checksum that an earlier release has stored.
    TEXT = 0
    TEXT_AND_DATA = 1
    BYTES = 2
    #: As TEXT_AND_DATA, with the paging headers, and the attributes in a chosen part.
    CONTENT = 3
    #: As BYTES, with the paging headers.
    RESPONSE = 4


def of_content(response: Response, selector: str | None, method: int) -> bytes:
    parts: list[str | bytes]
    if method in (Method.BYTES, Method.RESPONSE):
        # An empty response may still give new items.
        parts = [response.body or secrets.token_bytes()]
    elif not (parts := _selected(response, selector, method) if selector else []):
        parts = _whole(response) + (_data(response) if method != Method.TEXT else [])
    headers = paging_headers(response) if method >= Method.CONTENT else []
    return short_digest(str(response.status), *parts, *headers)


def paging_headers(response: Response) -> list[bytes]:
    """Those from which a callback may learn of further pages."""
    found: list[bytes] = []
    for name, values in sorted((name.title(), values) for name, values in response.headers.items()):
        if name == b"Link":
            found += filter(_PAGE_LINK.search, b",".join(values).split(b"<"))
        elif _PAGING.search(name) and not _OF_THE_SERVER.search(name):
            found += [name, *values]
    return found


def _whole(response: Response) -> list[str | bytes]:
    if not isinstance(response, TextResponse):
        return [response.body]
    with suppress(ValueError, RecursionError):
        return [json.dumps(json.loads(response.text), sort_keys=True)]
    if isinstance(response, HtmlResponse):
        root = response.selector.root
        return [signatures.text_of(root), signatures.links(root, response.url)]
    return [response.body]


def _data(response: Response) -> list[str | bytes]:
    """What the page tells machines."""
    if not response.body:
        return [response.headers.get(name) or b"" for name in ("ETag", "Last-Modified")]
    if not isinstance(response, HtmlResponse) or not etree.iselement(
        root := response.selector.root
    ):
        return []
    return [*map(_canonical_json, _JSON_LD(root)), *_PROPERTIES(root)]


def _canonical_json(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return " ".join(text.split())


def _selected(response: Response, query: str, method: int) -> list[str | bytes]:
    """Empty where the query finds nothing, or is not for this kind of response."""
    if not isinstance(response, TextResponse):
        return []
    try:
        if response.selector.type == "json":
            found = response.jmespath(query)
        else:
            found = response.xpath(query) if is_xpath(query) else response.css(query)
    except Exception:  # each language has errors of its own
        return []
    parts = [text for part in found for text in _of_part(part.root, response.url)]
    for part in found if method >= Method.CONTENT else ():
        for element in part.root.iter("*") if etree.iselement(part.root) else ():
            parts += _attributes(element)
    return parts


def _attributes(element: Element) -> list[str]:
    if SECRET.search(element.get("name", "")):
        return []
    return [f"{name}={value}" for name, value in sorted(element.items()) if not SECRET.search(name)]


def _of_part(part: object, url: str) -> list[str | bytes]:
    if not etree.iselement(part):
        return [spelled_out(part)]
    text = signatures.text_of(part)
    # A script, an image or a meta tag that the user chose has no text to show.
    return [text or etree.tostring(part, with_tail=False), signatures.links(part, url)]

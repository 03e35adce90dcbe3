"""The checksums of releases up to 0.4.0, with which a page's next visit is compared once."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING

from lxml import etree
from scrapy.http import HtmlResponse, Response, TextResponse

from scrapy_frontiers.changes.checksums import (
    SECRET,
    Method,
    of_content,
    paging_headers,
    select,
    short_digest,
)
from scrapy_frontiers.model.arguments import spelled_out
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


def by_any_method(response: Response, selector: str | None, method: int) -> bytes:
    if method in (Method.BYTES, Method.TEXT):
        return of_content(response, selector, method)
    parts: list[str | bytes]
    if method == Method.RESPONSE:
        parts = [response.body]
    elif not (parts := _selected(response, selector, method)):
        parts = _whole(response) + (_data(response) if method != Method.TEXT_AND_LINKS else [])
    headers = paging_headers(response) if method >= Method.CONTENT else []
    return short_digest(str(response.status), *parts, *headers)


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


def _selected(response: Response, query: str | None, method: int) -> list[str | bytes]:
    found = select(response, query)
    parts = [text for part in found for text in _of_part(part, response.url)]
    for part in found if method >= Method.CONTENT else ():
        for element in part.iter("*") if etree.iselement(part) else ():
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

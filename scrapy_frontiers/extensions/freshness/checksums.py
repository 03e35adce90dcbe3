"""Digests of what a response says."""

from __future__ import annotations

import json
import secrets
from contextlib import suppress
from enum import IntEnum

from lxml import etree
from scrapy.http import HtmlResponse, Response, TextResponse

from scrapy_frontiers.model.arguments import spelled_out
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.parsing import is_xpath
from scrapy_frontiers.relevance import signatures

_JSON_LD = etree.XPath("//script[contains(@type, 'ld+json')]/text()", smart_strings=False)
# Microdata, and Open Graph with its extensions such as product:price.
_PROPERTIES = etree.XPath(
    "//*[@itemprop]/@*[contains(' content href src value datetime ', concat(' ', name(), ' '))]"
    "|//meta[contains(@property, ':') or starts-with(@name, 'og:')]/@content",
    smart_strings=False,
)


def short_digest(*parts: str | bytes) -> bytes:
    return bytes.fromhex(digest(*parts)[:16])


class Method(IntEnum):
    """What a checksum covers. The numbers are stored."""

    TEXT = 0  #: only to compare with one that an earlier release stored
    TEXT_AND_DATA = 1
    BYTES = 2


def of_content(response: Response, selector: str | None, method: int) -> bytes:
    if method == Method.BYTES:
        # A response without a body may still give other items.
        return short_digest(str(response.status), response.body or secrets.token_bytes())
    parts = _selected(response, selector) if selector else []
    if not parts:
        parts = _whole(response) + (_data(response) if method != Method.TEXT else [])
    return short_digest(str(response.status), *parts)


def _whole(response: Response) -> list[str | bytes]:
    if not isinstance(response, TextResponse):
        return [response.body]
    with suppress(ValueError, RecursionError):
        return [json.dumps(json.loads(response.text), sort_keys=True)]
    if isinstance(response, HtmlResponse):
        root = response.selector.root
        return [signatures.visible_text(root), signatures.links(root, response.url)]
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


def _selected(response: Response, query: str) -> list[str | bytes]:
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
    return [text for part in found for text in _of_part(part.root, response.url)]


def _of_part(part: object, url: str) -> list[str | bytes]:
    if not etree.iselement(part):
        return [spelled_out(part)]
    text = signatures.visible_text(part)
    # A script, an image or a meta tag that the user chose has no text to show.
    return [text or etree.tostring(part, with_tail=False), signatures.links(part, url)]

"""From Scrapy's responses to documents."""

from __future__ import annotations

from functools import lru_cache

from scrapy.http import HtmlResponse, TextResponse

from scrapy_frontiers.model.document import EMPTY, Document
from scrapy_frontiers.relevance.html import HtmlDocument


def document_of(response: object) -> Document:
    if isinstance(response, HtmlResponse):
        return _html_document(response)
    if isinstance(response, TextResponse):
        return Document(lambda: response.text)
    return EMPTY


@lru_cache(4)  # the guards and the frontier ask one after another
def _html_document(response: HtmlResponse) -> HtmlDocument:
    # The selector is cached, so the spider and the frontier share one parse.
    return HtmlDocument(
        lambda: response.selector.root, lambda: response.urljoin(""), response.encoding
    )

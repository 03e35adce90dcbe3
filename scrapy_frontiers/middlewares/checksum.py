"""Keep the same content under a second URL from reaching the spider."""

from __future__ import annotations

import inspect
import logging
import pickle
import time
from typing import TYPE_CHECKING

from msgspec import msgpack
from scrapy.http import HtmlResponse

from scrapy_frontiers.extensions.freshness.versions import is_outdated
from scrapy_frontiers.middlewares.guard import Guard, is_page
from scrapy_frontiers.middlewares.simhash_index import SimhashIndex
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.keys import digest, page_keys
from scrapy_frontiers.relevance import signatures
from scrapy_frontiers.relevance.html import HtmlDocument
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy import Request, Spider
    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from scrapy_frontiers.model.document import Element

logger = logging.getLogger(__name__)


class ChecksumDedupMiddleware(Guard):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._page_key = page_keys(crawler.request_fingerprinter)
        self._log_level = logging.INFO

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response:
        is_content = response.status == 200 and response.body.strip() and request.method == "GET"
        if not (is_content and is_page(request)) or request.meta.get(meta.ALLOW_DUPLICATE):
            return response
        with reading(self._crawler, response.url, "to find duplicates"):
            self._check(request, response)
        return response

    def _check(self, request: Request, response: Response) -> None:
        if (reader := _reader(request)) is None:
            return
        original = self._original(response, reader)
        if original == response.url or request.dont_filter or request.meta.get(meta.REVISIT):
            return
        if self._page_key(request.replace(url=original)) == self._page_key(request):
            return  # its own earlier visit, under another spelling
        if isinstance(response, HtmlResponse) and signatures.is_shell(_root(response)):
            return
        if meta.holds_resource(request) or self._is_exempt(request):
            return
        message = f"{response.url} is a copy of {original}"
        first = ". Further duplicates are logged at DEBUG level." * (
            self._log_level == logging.INFO
        )
        logger.log(self._log_level, "Dropped: %s%s", message, first)
        self._log_level = logging.DEBUG
        raise self._drop(request, Drop.CHECKSUM, message)

    def _original(self, response: Response, reader: str) -> str:
        """The URL of the first page with this content, which is this one if there was none."""
        url = response.url
        mode, ignores_links = self._config.checksum, self._config.checksum_ignore_links
        if mode == "body" or not isinstance(response, HtmlResponse):
            content = digest(reader, response.body)
            first = self._claim(content, url)
            if first == url or ignores_links or not isinstance(response, HtmlResponse):
                return first
            # Only now are links worth resolving. The first had this same body.
            root = _root(response)
            own = signatures.links(root, url)
            if own == signatures.links(root, first):
                return first
            return self._claim(digest(content, own), url)
        root = _root(response)
        context = digest(reader, "" if ignores_links else signatures.links(root, url))
        if mode == "text":
            return self._claim(digest(context, signatures.visible_text(root)), url)
        text = signatures.main_text(root)
        context = digest(context, signatures.identity(root, text))
        nearest = SimhashIndex(self._metadata, context).add(signatures.simhash(text))
        return self._claim(digest(context, str(nearest)), url)

    def _claim(self, content: str, url: str) -> str:
        name, own = f"copy/{content}", msgpack.encode((url, time.time()))
        if (claim := self._metadata.set_default(name, own)) == own:
            return url
        first, seen_at = msgpack.decode(claim, type=tuple[str, float])
        if first != url and not is_outdated(self._metadata, first, seen_at):
            return first
        self._metadata.set(name, own)
        return url


def _root(response: HtmlResponse) -> Element:
    document = document_of(response)
    assert isinstance(document, HtmlDocument)
    return document.root


def _reader(request: Request) -> str | None:
    """Who reads the response, and with what; None if two such cannot be compared."""
    callback = request.callback
    if callback is not None and not inspect.ismethod(callback):
        return None  # a lambda or a partial may carry anything
    try:
        arguments = pickle.dumps(sorted(request.cb_kwargs.items()), protocol=4)
    except Exception:
        return None
    name = "parse" if callback is None else callback.__name__
    return digest(name, str(request.meta.get("rule")), arguments)

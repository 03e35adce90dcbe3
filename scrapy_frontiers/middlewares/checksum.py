"""Keep the same content under a second URL from reaching the spider."""

from __future__ import annotations

import logging
import re
import time
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote
from weakref import WeakKeyDictionary

import msgspec
from itemadapter import is_item
from msgspec import msgpack
from scrapy.http import HtmlResponse, Response

from scrapy_frontiers.engine.engine import sleep
from scrapy_frontiers.guards.guard import Guard, reader_of
from scrapy_frontiers.guards.simhash_index import SimhashIndex
from scrapy_frontiers.guards.versions import is_outdated
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.keys import digest, page_keys
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.relevance import signatures
from scrapy_frontiers.relevance.html import HtmlDocument
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.site_stats.identity import as_mapping, own_urls
from scrapy_frontiers.site_stats.tracker import outline_of
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Awaitable, Iterator

    from scrapy import Request, Spider
    from scrapy.crawler import Crawler

    from scrapy_frontiers.model.document import Element
    from scrapy_frontiers.site_stats.tracker import Observation

logger = logging.getLogger(__name__)

#: A shorter answer of an API is never called a copy. Many URLs may rightly answer "in stock".
_SMALL = 2000  # bytes
#: What an API may send as HTML: JSON, or a fragment of a page.
_NO_PAGE = re.compile(
    rb"\s*(?:[\[{]|(?:[\d.-]*|true|false|null)\s*$|<(?![!?]|html|head|body|title))", re.IGNORECASE
)
_LONGEST_WAIT = 5.0  # seconds for which a copy waits for the callback of its original


class Original(msgspec.Struct, array_like=True):
    """The first page with some content. The fields are stored by position."""

    url: str
    seen_at: float
    #: The parts of its URL that the spider has used. A copy's URL must have them too.
    #: None if the spider made nothing of the page or made up links, so that it has no copies.
    used: tuple[str, ...] | None = ()
    is_read: bool = True


class Tried(NamedTuple):
    """A fact: whether the spider read these extra parameters, when it was given a copy that had
    them.
    """

    callback: str
    parameters: tuple[tuple[str, str], ...]
    is_read: bool


class ChecksumDedupMiddleware(Guard):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._page_key = page_keys(crawler.request_fingerprinter)
        self._log_level = logging.INFO
        #: The originals that the spider has yet to read, with the names of their content.
        self._unread: WeakKeyDictionary[Request, str] = WeakKeyDictionary()
        #: The copies that the spider is given, to see whether it reads their further parameters.
        self._trials: WeakKeyDictionary[Request, Original] = WeakKeyDictionary()

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response | Awaitable[Response]:
        is_content = response.status == 200 and request.method == "GET" and _is_telling(response)
        if not (is_content and self._is_page(request)) or request.meta.get(meta.ALLOW_DUPLICATE):
            return response
        with reading(self._crawler, response.url, "to find duplicates"):
            if (reader := reader_of(request)) is None:
                return response
            content = self._content(response, reader)
            if self._metadata.reserve(*self._claim_of(content, response.url)):
                return self._compare_later(request, response, content)
            return self._compare(request, response, content)
        return response

    def _compare(
        self, request: Request, response: Response, content: str
    ) -> Response | Awaitable[Response]:
        name, original = self._original(response, content)
        if original.url == response.url and request in self._visits:
            self._visits[request].content = name
        if original.url == response.url and not original.is_read:
            self._unread[request] = name
        elif self._may_drop(request, response, original.url):
            if not original.is_read:
                return self._check_later(request, response, name, original)
            self._check(request, response, original)
        return response

    async def _compare_later(self, request: Request, response: Response, content: str) -> Response:
        await sleep(0)
        with reading(self._crawler, response.url, "to find duplicates"):
            result = self._compare(request, response, content)
            return result if isinstance(result, Response) else await result
        return response

    def callback_ended(self, request: Request, observation: Observation) -> None:
        if (original := self._trials.pop(request, None)) is not None:
            outcome, used = observation.outcome, self._used_of_url(request.url, observation)
            is_read = bool(outcome.new_items and not outcome.is_snapshot) or set(used or ()) > set(
                original.used or ()
            )
            self._tracker.site_stats.facts.note(_tried(request, original, is_read=is_read))
        if (name := self._unread.pop(request, None)) is None:
            return
        with reading(self._crawler, request.url, "to find duplicates"):
            original = Original(
                request.url, time.time(), self._used_of_url(request.url, observation)
            )
            self._metadata.set(name, msgpack.encode(original))

    def _used_of_url(self, url: str, observation: Observation) -> tuple[str, ...] | None:
        """The values in its item that are parts of the URL. See ``Original.used``."""
        response, item, links = observation.response, observation.last_item, observation.links
        # A page with no item and no link may be a refusal. The spider must get each of those.
        if not (isinstance(response, Response) and (item is not None or links)):
            return None
        if any(link.partition("#")[0] not in document_of(response).targets for link in links):
            return None
        urls, fields = own_urls(response), {} if item is None else as_mapping(item)
        if urls.intersection(_values([fields.get(name) for name in self._config.item_key])):
            return None  # the user has said that the URL tells items apart
        return tuple(value for value in set(_values(item)) - urls if _occurrences(value, url))

    def _may_drop(self, request: Request, response: Response, original: str) -> bool:
        if meta.is_unfiltered(request) or request.meta.get(meta.REVISIT):
            return False
        if self._page_key(request.replace(url=original)) == self._page_key(request):
            return False  # its own earlier visit, under another spelling
        if isinstance(response, HtmlResponse) and signatures.is_shell(_root(response)):
            return False
        return not (meta.holds_resource(request) or self._is_exempt(request))

    async def _check_later(
        self, request: Request, response: Response, name: str, original: Original
    ) -> Response:
        """Only the original's callback can show whether the spider looks at the URL."""
        waited = max(time.time() - original.seen_at, 0.0)
        while not original.is_read and waited < _LONGEST_WAIT:
            await sleep(pause := min(max(waited / 2, 0.002), 0.25))
            waited += pause
            if stored := self._metadata.get(name):
                original = msgpack.decode(stored, type=Original)
        self._check(request, response, original)
        return response

    def _check(self, request: Request, response: Response, original: Original) -> None:
        if original.used is None or any(
            _occurrences(part, response.url) < _occurrences(part, original.url)
            for part in original.used
        ):
            return
        facts, tried = self._tracker.site_stats.facts, _tried(request, original, is_read=True)
        if tried.parameters and (facts.has(tried) or not facts.has(tried._replace(is_read=False))):
            self._trials[request] = original
            return
        message = f"{response.url} is a copy of {original.url}"
        is_first = self._log_level == logging.INFO
        remark = ". Further duplicates are logged at DEBUG level." if is_first else ""
        logger.log(self._log_level, "Dropped: %s%s", message, remark)
        self._log_level = logging.DEBUG
        self._tracker.observe(request).note.original = original.url
        raise self._drop(request, Drop.CHECKSUM, message, response)

    def _content(self, response: Response, reader: str) -> str:
        mode = self._config.checksum
        if mode == "body" or not isinstance(response, HtmlResponse):
            return digest(reader, response.body)
        root, ignores_links = _root(response), self._config.checksum_ignore_links
        context = digest(reader, "" if ignores_links else signatures.links(root, response.url))
        if mode == "text":
            return digest(context, signatures.text_of(root))
        text = signatures.main_text(root)
        context = digest(context, signatures.identity(root, text))
        nearest = SimhashIndex(self._metadata, context, response.url).add(signatures.simhash(text))
        return digest(context, str(nearest))

    def _original(self, response: Response, content: str) -> tuple[str, Original]:
        """The name of the content, and its first page, which is this one if there was none."""
        url, config = response.url, self._config
        first = self._claim(content, url)
        is_settled = config.checksum != "body" or config.checksum_ignore_links
        if first[1].url == url or is_settled or not isinstance(response, HtmlResponse):
            return first
        # The first page had the same body. Relative links may still make them differ.
        own = signatures.links(root := _root(response), url)
        if own == signatures.links(root, first[1].url):
            return first
        return self._claim(digest(content, own), url)

    def _claim(self, content: str, url: str) -> tuple[str, Original]:
        name, own = self._claim_of(content, url)
        first = msgpack.decode(self._metadata.set_default(name, own), type=Original)
        if first.url != url and is_outdated(self._metadata, first.url, first.seen_at):
            self._metadata.set(name, own)
            first = msgpack.decode(own, type=Original)
        return name, first

    def _claim_of(self, content: str, url: str) -> tuple[str, bytes]:
        own = Original(url, time.time(), None, is_read=False)
        return self._metadata.beside(f"copy/{content}", url), msgpack.encode(own)


def _is_telling(response: Response) -> bool:
    is_page = isinstance(response, HtmlResponse) and not _NO_PAGE.match(response.body)
    return is_page or len(response.body.strip()) > _SMALL


def _tried(copy: Request, original: Original, *, is_read: bool) -> Tried:
    pattern, known = outline_of(copy), dict(outline(original.url).parameters)
    further = tuple(pair for pair in pattern.parameters if pair[0] not in known)
    return Tried(pattern.callback, further, is_read)


def _values(value: object, depth: int = 3) -> Iterator[str]:
    """An item loader puts each field in a list."""
    if isinstance(value, (str, int)):
        yield str(value)
    elif depth and (isinstance(value, (list, tuple)) or is_item(value)):
        parts = value if isinstance(value, (list, tuple)) else as_mapping(value).values()
        for part in islice(parts, 100):
            yield from _values(part, depth - 1)


def _occurrences(value: str, url: str) -> int:
    """As a whole word, after the host."""
    text = unquote(split(url).target)
    if not (value and value in text):
        return 0
    return len(re.findall(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", text))


def _root(response: HtmlResponse) -> Element:
    document = document_of(response)
    assert isinstance(document, HtmlDocument)
    return document.root

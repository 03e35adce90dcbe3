"""Work out the request that the spider would make for a URL, from its rules and its requests."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from itertools import product
from typing import TYPE_CHECKING

from scrapy import Request, Spider
from scrapy.spiders import CrawlSpider, SitemapSpider

from scrapy_frontiers.engine.components import request_by_rules, rule_matches
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.arguments import carries_data
from scrapy_frontiers.model.nodes import ADDED, INFERRED, REDIRECTED, UNFILTERED, UNSTORED, State
from scrapy_frontiers.model.private import without_credentials
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.patterns.globs import Glob, kind_of, wildcard_for

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.frontier.backend import Nodes

#: With this many different words in one place of a URL, the spider is taken to accept any word
#: there.
_ENOUGH_WORDS = 3
_STORED_EXAMPLES = 20  # of each kind
_MOST_KINDS = 100_000
#: What belongs to one request, and so is not copied to another.
_OF_ONE_REQUEST = re.compile(
    r"_frontier|frontier_not_before|redirect_|(is_start_request|retry_times|link_text|download_(slot|latency))$"
)


class Obstacle(Enum):
    """Why no request is made."""

    UNLIKE = "the spider has asked for no URL like them"
    DATA = "the spider's requests for such URLs carry data of their own"
    AMBIGUOUS = "the spider has several callbacks for such URLs"


@dataclass(slots=True)
class _Kind:
    #: A request for each callback.
    examples: dict[object, Request] = field(default_factory=dict)
    kinds: set[Glob] = field(default_factory=set)
    carries_data: bool = False
    is_unfiltered: bool = False


class ExampleRequests:
    def __init__(self, spider: Spider) -> None:
        self._spider = spider
        self._asked_for: dict[Glob, _Kind] = {}
        #: For the targets of its redirects, and for its URLs without their parameters.
        self._near: dict[Glob, _Kind] = {}
        #: The pages that it has asked for with ``dont_filter``, and so under other keys.
        self.unfiltered: set[int] = set()

    def note(self, url: str, request: Request | None, *, is_redirect: bool = False) -> None:
        """None stands for a request that could not be stored."""
        kind = kind_of(url)
        self._note(self._near if is_redirect else self._asked_for, kind, request)
        if kind.parameters and kind.path:
            self._note(self._near, kind._replace(parameters=()), request)

    def _note(self, kinds: dict[Glob, _Kind], kind: Glob, request: Request | None) -> None:
        for glob in _widenings(kind):
            if glob not in kinds and len(kinds) >= _MOST_KINDS:
                continue
            known = kinds.setdefault(glob, _Kind())
            if len(known.kinds) < _ENOUGH_WORDS or kind == glob:
                known.kinds.add(kind)
            known.is_unfiltered |= request is not None and request.dont_filter
            if request is None or carries_data(request):
                known.carries_data = True
            elif (reader := _reader(request)) not in known.examples:
                known.examples[reader] = request.copy()

    def read_job(self, nodes: Nodes) -> None:
        seen = Counter[Glob]()
        for node in (node for batch in nodes.scan(set(State)) for node in batch):
            if node.flags & (ADDED | INFERRED):
                continue
            if node.flags & UNFILTERED:
                self.unfiltered.add(node.page)
            seen[kind := kind_of(node.url)] += 1
            if seen[kind] > _STORED_EXAMPLES or (
                node.flags & UNSTORED and node.state is State.DROPPED
            ):
                continue
            with suppress(UnrestorableError):
                request = None if node.flags & UNSTORED else nodes.request(node)
                if request is None or meta.SITEMAP not in request.meta:
                    self.note(node.url, request, is_redirect=bool(node.flags & REDIRECTED))

    def has_example(self, url: str) -> bool:
        return self._kind_for(url) is not None

    def may_be_repeated(self, url: str) -> bool:
        """Whether the spider's own request for it would go even after ours."""
        return (known := self._kind_for(url)) is not None and known.is_unfiltered

    def request_for(self, url: str) -> Request | Obstacle:
        spider, known = self._spider, self._kind_for(url)
        examples = (
            [r for r in known.examples.values() if rule_matches(spider, r, url)] if known else []
        )
        # A rule for one part of a page cannot be tried on a bare URL, but leaves examples.
        try:
            ruled = _by_rules(spider, url)
        except Exception:  # a rule's own functions may expect a real page
            return Obstacle.DATA
        if ruled is not None and (not examples or _reader(ruled) in map(_reader, examples)):
            request = ruled
        elif known is not None and known.carries_data:
            return Obstacle.DATA
        elif len(examples) != 1:
            return Obstacle.AMBIGUOUS if examples else Obstacle.UNLIKE
        else:
            kept = {k: v for k, v in examples[0].meta.items() if not _OF_ONE_REQUEST.match(str(k))}
            request = examples[0].replace(url=url, meta=kept, dont_filter=False)
            request.headers.pop("Referer", None)
            if split(url).origin != split(examples[0].url).origin:
                request = without_credentials(request)
        request.meta["depth"] = 1
        return request

    def _kind_for(self, url: str) -> _Kind | None:
        for kinds, glob in product((self._asked_for, self._near), _widenings(kind_of(url))):
            known = kinds.get(glob)
            if known is not None and (glob in known.kinds or len(known.kinds) >= _ENOUGH_WORDS):
                return known
        return None


def _by_rules(spider: Spider, url: str) -> Request | None:
    if isinstance(spider, CrawlSpider):
        return request_by_rules(spider, url)
    for expression, callback in spider.sitemap_rules if isinstance(spider, SitemapSpider) else ():
        if re.search(expression, url):
            return Request(
                url, getattr(spider, callback) if isinstance(callback, str) else callback
            )
    return None


def _reader(request: Request) -> object:
    return getattr(request.callback, "__name__", "parse"), request.meta.get("rule")


def _widenings(kind: Glob) -> Iterator[Glob]:
    """Ever wider kinds: its own, then with any last word and any values, then with only its first
    word.
    """
    depth, last = len(kind.path), None
    for start in (len(kind.parts), max(depth - 1, 0), min(depth, 1)):
        for place in range(start, len(kind.parts)):
            kind = kind.with_part(place, wildcard_for(kind.parts[place], is_segment=place < depth))
        if kind != last:
            yield (last := kind)

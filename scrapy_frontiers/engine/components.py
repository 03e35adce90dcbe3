"""Reach into Scrapy's own middlewares and extensions."""

from __future__ import annotations

import html
import inspect
from typing import TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import urljoin

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import Request, Spider
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.exceptions import NotConfigured
from scrapy.extensions.spiderstate import SpiderState
from scrapy.http import HtmlResponse, Response
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.spiders import CrawlSpider
from twisted.internet.defer import Deferred

from scrapy_frontiers.engine.compatibility import HAS_COROUTINES, patch, require

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

    from scrapy.crawler import Crawler

T = TypeVar("T")


class RobotsCache:
    """The robots.txt files that Scrapy's middleware has read, by host and port."""

    def __init__(self, crawler: Crawler) -> None:
        self._chain = cast("Any", crawler.engine).downloader.middleware
        self._middleware: Any = first_of(self._chain.middlewares, RobotsTxtMiddleware)
        if self._middleware is None:
            raise NotConfigured
        require(self._middleware, "_parsers", "_robotstxt_useragent", "_default_useragent")
        #: The rules that stand until a new reading has succeeded.
        self._earlier: dict[str, Any] = {}

    def delay(self, netloc: str, request: Request) -> float:
        """The seconds between requests that Crawl-delay and Request-rate ask for."""
        parser = self._earlier.get(netloc) or self._middleware._parsers.get(netloc)
        agent = self._agent(request)

        def ask(name: str) -> Any:
            # Where Scrapy's parser lacks the method, the library behind it may have it.
            method = getattr(parser, name, None) or getattr(getattr(parser, "rp", None), name, None)
            return method and method(agent.decode("latin-1") if isinstance(agent, bytes) else agent)

        rate = ask("request_rate")
        by_rate = rate.seconds / rate.requests if rate and rate.requests else 0
        return max(0.0, float(ask("crawl_delay") or 0), float(by_rate))

    def forget(self, netloc: str, *, is_sound: bool) -> None:
        """Have the next request read robots.txt again.

        If ``is_sound``, the old rules stand until then.
        """
        if not isinstance(self._middleware._parsers.get(netloc), Deferred):
            parser = self._middleware._parsers.pop(netloc, None)
            if is_sound and parser is not None:
                self._earlier[netloc] = parser

    def has_earlier(self, netloc: str) -> bool:
        return netloc in self._earlier

    def drop_earlier(self, netloc: str) -> None:
        self._earlier.pop(netloc, None)

    def was_forbidden(self, netloc: str, request: Request) -> bool:
        parser = self._earlier.get(netloc)
        return parser is not None and not parser.allowed(request.url, self._agent(request))

    def _agent(self, request: Request) -> Any:
        robots = self._middleware
        return (
            robots._robotstxt_useragent
            or request.headers.get("User-Agent")
            or robots._default_useragent
        )

    def add_check(self, check: Callable[..., Request | None]) -> None:
        """Call it as a ``process_request`` once robots.txt is read."""
        methods = self._chain.methods["process_request"]
        owners = [getattr(method, "__self__", None) for method in methods]
        methods.insert(owners.index(self._middleware) + 1, check)


def check_last(crawler: Crawler, check: Callable[..., Request | None]) -> None:
    """Call it as the last ``process_request``, after which nothing keeps a request back."""
    cast("Any", crawler.engine).downloader.middleware.methods["process_request"].append(check)


def bypass_http_cache(crawler: Crawler) -> bool:
    """Return whether there is one. ``dont_cache`` would not reach a callback's own downloads."""
    middlewares = cast("Any", crawler.engine).downloader.middleware.middlewares
    if (cache := first_of(middlewares, HttpCacheMiddleware)) is not None:
        patch(cache.policy, "should_cache_request", lambda request: False)
    return cache is not None


def pass_deep_links(crawler: Crawler, mark: Callable[[Request], None]) -> int:
    """Have DepthMiddleware mark the links that it would drop. Return its limit, or 0."""
    middlewares = cast("Any", crawler.engine).scraper.spidermw.middlewares
    if (depth := first_of(middlewares, DepthMiddleware)) is None:
        return 0
    require(depth, "maxdepth", "get_processed_request")
    process = depth.get_processed_request
    if (
        not depth.maxdepth
        or type(depth).get_processed_request is not DepthMiddleware.get_processed_request
    ):
        return 0  # a subclass may drop links for reasons of its own

    def get_processed_request(request: Request, response: Response | None) -> Request:
        if process(request, response) is None:
            mark(request)
        return request

    patch(depth, "get_processed_request", get_processed_request)
    return depth.maxdepth


def keep_spider_state_in(crawler: Crawler, folder: Path) -> None:
    assert crawler.extensions is not None
    if (extension := first_of(crawler.extensions.middlewares, SpiderState)) is not None:
        folder.mkdir(parents=True, exist_ok=True)
        patch(extension, "jobdir", str(folder))


def has_receivers(crawler: Crawler, signal: object) -> bool:
    return any(getAllReceivers(crawler.signals.sender, signal))


def handles(crawler: Crawler, component: object, signal: object) -> bool:
    """Whether one of its methods is connected to the signal."""
    receivers = liveReceivers(getAllReceivers(crawler.signals.sender, signal))
    return any(getattr(each, "__self__", None) is component for each in receivers)


def pipelines(crawler: Crawler) -> list[Any]:
    """Those that have a ``process_item``, in their order."""
    manager = cast("Any", crawler.engine).scraper.itemproc
    return [each for each in getattr(manager, "middlewares", ()) if hasattr(each, "process_item")]


def watch_pipeline(crawler: Crawler, pipeline: Any, given: Callable[[object], None]) -> None:
    """Call it with each item, just before the pipeline gets that."""

    def process_item(item: object, *spider: object) -> object:
        given(item)
        return item

    methods = cast("Any", crawler.engine).scraper.itemproc.methods["process_item"]
    # Scrapy 2.13 wraps each method.
    is_own = [pipeline.process_item in (m, getattr(m, "__wrapped__", None)) for m in methods]
    methods.insert(is_own.index(True), process_item)


def call_pipeline(pipeline: Any, item: object, spider: Spider) -> object:
    """Since Scrapy 2.14, only a pipeline that requires the spider is given it."""
    process = pipeline.process_item
    parameter = inspect.signature(process).parameters.get("spider")
    takes_spider = not HAS_COROUTINES or (parameter and parameter.default is parameter.empty)
    return process(item, spider) if takes_spider else process(item)


def has_default_callback(spider: Spider) -> bool:
    """Whether it can take the response of a request that names no callback."""
    return any(
        getattr(getattr(spider, name), "__func__", None) is not getattr(Spider, name)
        for name in ("parse", "_parse")
    )


def is_redis_spider(spider: Spider) -> bool:
    """Such a spider takes its start requests from a list in Redis, and each is to be fetched."""
    return any(base.__module__.startswith("scrapy_redis.") for base in type(spider).__mro__)


def request_by_rules(spider: CrawlSpider, url: str) -> Request | None:
    """What it would yield for a page that has nothing but a link to the URL."""
    require(spider, "_requests_to_follow")
    base = urljoin(url, "/")
    body = f'<a href="{html.escape(url)}"></a>'
    page = HtmlResponse(base, body=body, encoding="utf-8", request=Request(base))
    return next(filter(None, spider._requests_to_follow(page)), None)


def rule_matches(spider: Spider, request: Request, url: str) -> bool:
    """Whether the CrawlSpider's rule that made the request, if one did, allows the URL too."""
    rules, number = getattr(spider, "rules", ()), request.meta.get("rule")
    if not (isinstance(spider, CrawlSpider) and isinstance(number, int) and number < len(rules)):
        return True
    matches = getattr(rules[number].link_extractor, "matches", None)
    return matches is None or bool(matches(url))


def first_of(components: Iterable[object], cls: type[T]) -> T | None:
    return next((component for component in components if isinstance(component, cls)), None)

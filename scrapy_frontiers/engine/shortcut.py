"""Take the links that are repeats out of a callback's output, where nobody would miss them.

Most links of a real site are repeats, and each costs Scrapy several middlewares and two signals.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, cast

from pydispatch.dispatcher import getAllReceivers, liveReceivers
from scrapy import Request, Spider, signals
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.request import RequestFingerprinter
from twisted.python.failure import Failure

from scrapy_frontiers.engine.compatibility import patch

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from scrapy.signalmanager import SignalManager

#: One link in this many skips the shortcut, so that the event loop can turn.
_ONE_IN = 64


class Shortcut:
    """It works before the spider middlewares if all are Scrapy's own, and otherwise after."""

    def __init__(self, crawler: Crawler, takes: Callable[[Request, Request], bool | None]) -> None:
        self._signals, self._takes = crawler.signals, takes
        self._is_open = self._is_early = False
        self._links, self._deepest = 0, -1
        settings, scraper = crawler.settings, cast("Any", crawler.engine).scraper
        has_own_keys = type(crawler.request_fingerprinter) is not RequestFingerprinter
        if has_own_keys or settings.getbool("DUPEFILTER_DEBUG"):
            return
        self._is_early = not (
            settings.getint("DEPTH_LIMIT")
            or settings.getbool("DEPTH_STATS_VERBOSE")
            or any(map(_may_read_links, scraper.spidermw.middlewares))
        )
        call = scraper.call_spider_async

        async def call_spider(result: object, request: Request) -> object:
            outputs = await call(result, request)
            self._is_open = not self._has_listeners()
            if not (self._is_early and self._is_open and isinstance(result, Response)):
                return outputs
            if isinstance(outputs, AsyncIterator):
                return (each async for each in outputs if not self._takes_early(each, request))
            return (each for each in outputs if not self._takes_early(each, request))

        patch(scraper, "call_spider_async", call_spider)

    def takes_late(self, link: Request, parent: Request) -> bool:
        return self._is_open and not self._is_early and bool(self._takes(link, parent))

    def _takes_early(self, output: object, parent: Request) -> bool:
        if not isinstance(output, Request):
            return False
        self._links += 1
        if (depth := parent.meta.get("depth", 0)) > self._deepest:
            self._deepest = depth
            return False  # for the stat request_depth_max
        return self._links % _ONE_IN > 0 and bool(self._takes(output, parent))

    def _has_listeners(self) -> bool:
        heard = signals.request_scheduled, signals.request_dropped
        return any(_offsite_receivers(self._signals, signal) is None for signal in heard)


def ask_offsite_alone(
    manager: SignalManager, request: Request, spider: Spider
) -> list[tuple[object, Failure]] | None:
    """Call the offsite middleware directly, in place of sending ``request_scheduled``.

    Sending the signal costs as much as queueing the request. Return what the signal would have, or
    None if it has other receivers and so must be sent.
    """
    if (receivers := _offsite_receivers(manager, signals.request_scheduled)) is None:
        return None
    try:
        for receiver in receivers:
            receiver(request, spider)
    except IgnoreRequest:
        return [(receiver, Failure())]  # type: ignore[no-untyped-call]
    except Exception:  # for Scrapy to log
        return None
    return []


def _offsite_receivers(manager: SignalManager, signal: object) -> list[Any] | None:
    """None if anyone but Scrapy's offsite middleware listens."""
    receivers = list(liveReceivers(getAllReceivers(manager.sender, signal)))
    for receiver in receivers:
        if type(getattr(receiver, "__self__", None)) is not OffsiteMiddleware:
            return None
    return receivers


def _may_read_links(middleware: object) -> bool:
    reads = ("process_spider_output", "process_spider_output_async")
    is_scrapys = type(middleware).__module__.startswith("scrapy.spidermiddlewares.")
    return not is_scrapys and any(hasattr(middleware, name) for name in reads)

"""What the frontier asks of Scrapy's engine and downloader."""

from __future__ import annotations

import logging
import sys
import time
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, Protocol, cast

from scrapy.core import downloader as downloader_module
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from scrapy_frontiers.engine.compatibility import HAS_COROUTINES, check_internals
from scrapy_frontiers.frontier.hosts import SlotLimits

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy import Request
    from scrapy.crawler import Crawler
    from scrapy.http import Response

_slot_clock: Callable[[], float] = getattr(downloader_module, "monotonic", time.time)


class Timer(Protocol):
    def cancel(self) -> None: ...


def call_later(delay: float, function: Callable[[], None]) -> Timer:
    if HAS_COROUTINES:
        from scrapy.utils import asyncio

        return asyncio.call_later(delay, function)
    from twisted.internet import reactor

    timer: Timer = cast("Any", reactor).callLater(delay, function)
    return timer


async def sleep(seconds: float) -> None:
    """Under any reactor, or none."""
    woken: Deferred[None] = Deferred()
    call_later(seconds, lambda: woken.callback(None))
    await maybe_deferred_to_future(woken)


async def awaited(result: object) -> Any:
    """The value of a result that may be a coroutine or a Deferred."""
    if isinstance(result, Deferred):
        return await maybe_deferred_to_future(result)
    return await result if isawaitable(result) else result


def abandon(crawler: Crawler) -> None:
    """Keep Scrapy from closing a spider that never opened, which empties ``spider.state``."""
    engine: Any = crawler.engine
    engine.spider = engine._slot = None
    crawler.spider = None  # or Scrapy 2.13, under asyncio, exits with 0


def is_run_by_a_command() -> bool:
    """False in a script."""
    return "scrapy.commands.crawl" in sys.modules


def hide_traceback(error: Exception) -> None:
    """The error has been logged. Under a command nobody catches it, so it would be shown again."""

    def is_other(record: logging.LogRecord) -> bool:
        return not record.exc_info or record.exc_info[1] is not error

    if is_run_by_a_command():
        logging.getLogger("asyncio").addFilter(is_other)


def exit_with_failure(crawler: Crawler) -> None:
    """A command exits with 1 if its crawler has no spider. An exception would print a traceback."""
    crawler.spider = None


class Engine:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._engine = cast("Any", crawler.engine)
        check_internals(crawler)
        self._slot = self._engine._slot
        self._downloader = self._engine.downloader
        self.slot_key: Callable[[Request], str] = self._downloader.get_slot_key
        self.wake: Callable[[], None] = self._slot.nextcall.schedule

    @property
    def serves_a_tool(self) -> bool:
        """Whether this is ``scrapy shell``, ``parse``, ``check`` or ``fetch``, not a crawl."""
        module = getattr(self._engine.spider.start, "__module__", None) or ""
        return not self._slot.close_if_idle or module.startswith("scrapy.commands.")

    @property
    def is_stopping(self) -> bool:
        """Whether the engine has stopped taking requests, for good or for now."""
        return self._slot.closing is not None or bool(self._engine.paused)

    @property
    def is_closing(self) -> bool:
        """Whether the last request has finished, so that the pipelines may be closed."""
        return self._slot.closing is not None and not self._slot.inprogress

    async def download(self, request: Request) -> Response:
        if HAS_COROUTINES:
            download = self._engine.download_async(request)
        else:
            download = maybe_deferred_to_future(self._engine.download(request))
        return cast("Response", await download)

    async def send(self, signal: object, **arguments: object) -> bool:
        """Return whether every handler has returned. Scrapy logs the errors of the others."""
        signals, spider = cast("Any", self._crawler.signals), self._crawler.spider
        send = signals.send_catch_log_async if HAS_COROUTINES else signals.send_catch_log_deferred
        results = await awaited(send(signal, spider=spider, **arguments))
        return not any(isinstance(result, (Exception, Failure)) for _, result in results)

    def close(self, reason: str) -> None:
        """Not at once: the engine may be in the middle of a call to its scheduler."""
        call_later(0, lambda: self._close(reason))

    def _close(self, reason: str) -> None:
        if self._slot.closing is not None:
            return
        if HAS_COROUTINES:
            deferred_from_coro(self._engine.close_spider_async(reason=reason))
        else:
            self._engine.close_spider(self._engine.spider, reason)

    def slot_limits(self, key: str) -> SlotLimits | None:
        """The downloader's current limits, which AutoThrottle may have changed."""
        slot = self._downloader.slots.get(key)
        return None if slot is None else SlotLimits(slot.concurrency, slot.delay, _jitter(slot))

    def skip_slot_delay(self, key: str) -> None:
        """The frontier has waited. Keep the downloader from drawing a second random delay."""
        slot = self._downloader.slots[key]
        shortest = slot.delay * (1 - _jitter(slot))
        has_waited = slot.delay and not slot.queue and _slot_clock() - slot.lastseen >= shortest
        if has_waited:
            slot.close()  # cancels its timer
            slot.lastseen -= _longest_delay(slot)

    def slot_wait(self, key: str) -> float:
        """For how long the downloader may yet hold a request back, as after robots.txt."""
        slot = self._downloader.slots[key]
        return float(max(_longest_delay(slot) - (_slot_clock() - slot.lastseen), 0.0))


def _longest_delay(slot: Any) -> float:
    return float(slot.delay * (1 + _jitter(slot)))


def _jitter(slot: Any) -> float:
    return float(slot.jitter if hasattr(slot, "jitter") else 0.5 * slot.randomize_delay)

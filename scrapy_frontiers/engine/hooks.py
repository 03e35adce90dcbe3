"""Tell a listener what the engine does with each request.

Public signals give neither a request's parent nor the moment when it has
finished, so a few methods are wrapped, on this crawl's own objects.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future

from scrapy_frontiers.engine.compatibility import HAS_COROUTINES, patch
from scrapy_frontiers.engine.shortcut import Shortcut, ask_offsite_alone
from scrapy_frontiers.engine.start import StartHooks, StartListener
from scrapy_frontiers.model import meta

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

_Coroutine = Callable[..., Awaitable[object]]

_OUTPUTS_IN_ONE_TURN = 200  # of the event loop, as in Scrapy


class Listener(StartListener, Protocol):
    """Only the two coroutines may raise."""

    async def starting(self) -> None:
        """Everything is open, and no request has gone yet."""

    async def stopped(self) -> None: ...

    def hides_scheduler_empty(self) -> bool | None:
        """The scheduler has returned no request.

        Return True if some are only waiting for their hosts.
        """

    def downloaded(self, request: Request, result: object) -> bool | None:
        """The downloader gave a response, a failure, or a request to run instead.

        Return True to keep it from the engine and the spider.
        """

    def yielded(self, output: object, parent: Request) -> bool:
        """A callback has yielded an item or a request. Return False to discard it."""

    def held_items(self, parent: Request) -> list[object] | None:
        """The callback has ended, perhaps with an error. Give the items that go on only now."""

    def takes_repeat(self, link: Request, parent: Request) -> bool | None:
        """Return True if the link is a duplicate, and all has been done for it."""

    def finished(self, request: Request) -> None:
        """Its links are enqueued and its items through the pipelines."""


class Hooks:
    def __init__(self, crawler: Crawler, listener: Listener) -> None:
        self._engine = cast("Any", crawler.engine)
        self._listener = listener
        #: The request being scheduled, if a callback has yielded it, with its parent.
        self.parents: dict[Request, Request] = {}
        self.start = StartHooks(self._engine, listener)
        watch_signals(crawler, listener.hides_scheduler_empty)
        watch_engine(crawler, listener.starting, listener.stopped)
        watch_downloads(crawler, listener.downloaded, listener.finished)
        watch_outputs(crawler, self._note_output, listener.held_items)
        self._shortcut = Shortcut(crawler, listener.takes_repeat)

    def _note_output(self, output: object, parent: Request) -> object:
        if output is None or not self._listener.yielded(output, parent):
            return None
        if not isinstance(output, Request):
            return output
        # It is scheduled at once. In Scrapy's queue of outputs, a later repeat of it could come
        # first.
        if not self._shortcut.takes_late(output, parent):
            self.parents[output] = parent
            self._engine.crawl(output)
            self.parents.pop(output, None)  # an offsite request never reaches the scheduler
        return None


class _EngineSignals:
    """The crawler's signals, as the engine sends them."""

    def __init__(self, manager: Any, hides_scheduler_empty: Callable[[], bool | None]) -> None:
        self._manager = manager
        self._hides_scheduler_empty = hides_scheduler_empty

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def send_catch_log(self, signal: object, **arguments: Any) -> Any:
        if signal is signals.scheduler_empty and self._hides_scheduler_empty():
            return []
        if signal is signals.request_scheduled:
            results = ask_offsite_alone(self._manager, arguments["request"], arguments["spider"])
            if results is not None:
                return results
        return self._manager.send_catch_log(signal, **arguments)


def watch_signals(crawler: Crawler, hides_scheduler_empty: Callable[[], bool | None]) -> None:
    """See ``Listener`` for the function."""
    engine = cast("Any", crawler.engine)
    patch(engine, "signals", _EngineSignals(engine.signals, hides_scheduler_empty))


def watch_engine(
    crawler: Crawler,
    starting: Callable[[], Awaitable[None]],
    stopped: Callable[[], Awaitable[None]],
) -> None:
    """An error in either function fails the crawl. Scrapy only logs those of a signal's handler."""

    async def run(start: _Coroutine, **options: object) -> None:
        await starting()
        await start(**options)
        await stopped()

    _wrap_coroutine(crawler.engine, "start", run)


def watch_downloads(
    crawler: Crawler,
    downloaded: Callable[[Request, object], bool | None],
    finished: Callable[[Request], None],
) -> None:
    """See ``Listener`` for the two functions."""
    engine = cast("Any", crawler.engine)
    handle, remove = engine._handle_downloader_output, engine._slot.remove_request

    def handle_output(result: object, request: Request, *more: object) -> object:
        if isinstance(result, Request):
            meta.mark_retry(result)
        return None if downloaded(request, result) else handle(result, request, *more)

    def remove_request(request: Request) -> None:
        finished(request)  # first, because removing the last one starts the close
        remove(request)

    patch(engine, "_handle_downloader_output", handle_output)
    patch(engine._slot, "remove_request", remove_request)


def watch_scheduler(crawler: Crawler, dequeued: Callable[[Request], None]) -> None:
    """No signal tells a scheduled request from one that a callback downloads inline."""
    scheduler = cast("Any", crawler.engine)._slot.scheduler
    take: Callable[[], Request | None] = scheduler.next_request

    def next_request() -> Request | None:
        if (request := take()) is not None:
            dequeued(request)
        return request

    patch(scheduler, "next_request", next_request)


def watch_outputs(
    crawler: Crawler,
    note: Callable[[object, Request], object],
    held: Callable[[Request], list[object] | None] = lambda parent: None,
) -> None:
    """Pass all that callbacks and errbacks yield through ``note``, with its parent.

    Scrapy gets what ``note`` returns, and ignores None. After that it gets what ``held`` gives.
    """
    scraper = cast("Any", crawler.engine).scraper
    handle: Callable[..., Awaitable[None]] = scraper.handle_spider_output_async

    async def noted(outputs: Any, parent: Request) -> AsyncIterator[object]:
        error: Exception | None = None
        try:
            async for output in as_async_generator(outputs):
                if isinstance(output, Request):
                    meta.mark_retry(output)
                yield note(output, parent)
        except Exception as raised:
            error = raised
        for item in held(parent) or ():
            yield item
        if error is not None:
            raise error

    async def handle_output(outputs: Any, request: Request, response: object) -> None:
        if (rest := await _from_first_output(noted(outputs, request))) is not None:
            await handle(rest, request, response)

    patch(scraper, "handle_spider_output_async", handle_output)


async def _from_first_output(outputs: AsyncIterator[object]) -> AsyncIterator[object] | None:
    """The outputs, or None if all are None. Scrapy would start 100 tasks to find that out."""
    first: object = None
    error: Exception | None = None
    try:
        for _ in range(_OUTPUTS_IN_ONE_TURN):
            if (first := await anext(outputs)) is not None:
                break
    except StopAsyncIteration:
        return None
    except Exception as raised:
        error = raised

    async def rest() -> AsyncIterator[object]:
        if error is not None:
            raise error  # where Scrapy expects a callback's errors
        yield first
        async for output in outputs:
            yield output

    return rest()


def watch_closing_callbacks(
    crawler: Crawler, closed: Callable[[CloseSpider, object], None]
) -> None:
    """Scrapy sends no ``spider_error`` for a callback that raises CloseSpider."""
    scraper = cast("Any", crawler.engine).scraper
    call, handle = scraper.call_spider_async, scraper.handle_spider_output_async

    @contextmanager
    def watching(response: object) -> Iterator[None]:
        try:
            yield
        except CloseSpider as error:
            closed(error, response)
            raise

    async def call_spider(response: object, request: Request) -> object:
        with watching(response):
            return await call(response, request)

    async def watched(outputs: Any, response: object) -> AsyncIterator[object]:
        with watching(response):
            async for output in as_async_generator(outputs):
                yield output

    async def handle_output(outputs: Any, request: Request, response: object) -> None:
        await handle(watched(outputs, response), request, response)

    patch(scraper, "call_spider_async", call_spider)
    patch(scraper, "handle_spider_output_async", handle_output)


def wrap_pipelines(crawler: Crawler, wrapper: _Coroutine) -> None:
    """It gets a function that runs all pipelines, and the arguments for that."""
    _wrap_coroutine(cast("Any", crawler.engine).scraper.itemproc, "process_item", wrapper)


def watch_pipelines(crawler: Crawler, passed: Callable[[object, object], None]) -> None:
    """Call it with each item and what the pipelines made of it. No signal has both."""

    async def watch(process: _Coroutine, item: object, *spider: object) -> object:
        result = await process(item, *spider)
        passed(item, result)
        return result

    wrap_pipelines(crawler, watch)


def watch_pipelines_closing(crawler: Crawler, failed: Callable[[BaseException], None]) -> None:
    """Scrapy only logs an error in a pipeline's ``close_spider``."""

    async def watch(close: _Coroutine) -> None:
        try:
            await close()
        except Exception as error:
            failed(error)
            raise

    _wrap_coroutine(cast("Any", crawler.engine).scraper, "close_spider", watch)


def _wrap_coroutine(component: object, name: str, wrapper: _Coroutine) -> None:
    """The wrapper gets the original as its first argument, to await on any Scrapy."""
    if HAS_COROUTINES:
        patch(component, f"{name}_async", partial(wrapper, getattr(component, f"{name}_async")))
        return
    method = getattr(component, name)

    async def original(*args: object, **kwargs: object) -> object:
        return await maybe_deferred_to_future(method(*args, **kwargs))

    def replacement(*args: object, **kwargs: object) -> object:
        return deferred_from_coro(wrapper(original, *args, **kwargs))

    patch(component, name, replacement)

"""Tell a listener what the engine does with each request.

Public signals give neither a request's parent nor the moment when it has
finished, so a few methods are wrapped, on this crawl's own objects.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol, cast

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncgen import as_async_generator
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future

from scrapy_frontiers.engine.compatibility import HAS_COROUTINES
from scrapy_frontiers.engine.shortcut import Shortcut, ask_offsite_alone
from scrapy_frontiers.engine.start import StartHooks, StartListener

if TYPE_CHECKING:
    from scrapy.crawler import Crawler
    from twisted.python.failure import Failure

_OUTPUTS_IN_ONE_TURN = 200  # of the event loop, as in Scrapy


class Listener(StartListener, Protocol):
    """Only the two coroutines may raise."""

    async def starting(self) -> None:
        """Everything is open, and no request has gone yet."""

    async def stopped(self) -> None: ...

    def hides_scheduler_empty(self) -> bool | None:
        """No request may go just now. Return True if that does not mean that there are none."""

    def downloaded(self, request: Request, result: object) -> bool | None:
        """The downloader gave a response, a failure, or a request to run instead.

        Return True to keep it from the engine and the spider.
        """

    def yielded(self, output: object, parent: Request) -> bool:
        """A callback has yielded an item or a request. Return False to discard it."""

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
        self._engine.signals = _EngineSignals(self._engine.signals, listener)
        self._hook_engine_start()
        watch_downloads(crawler, listener.downloaded, listener.finished)
        watch_outputs(crawler, self._note_output)
        self._shortcut = Shortcut(crawler, listener.takes_repeat)

    def _hook_engine_start(self) -> None:
        engine, listener = self._engine, self._listener
        start = engine.start_async if HAS_COROUTINES else engine.start

        async def run(**options: Any) -> None:
            await listener.starting()
            running = start(**options)
            await (running if HAS_COROUTINES else maybe_deferred_to_future(running))
            await listener.stopped()

        if HAS_COROUTINES:
            engine.start_async = run
        else:
            engine.start = lambda **options: deferred_from_coro(run(**options))

    def _note_output(self, output: object, parent: Request) -> object:
        if output is None or not self._listener.yielded(output, parent):
            return None
        if not isinstance(output, Request):
            return output
        # At once, and not through Scrapy's queue of outputs, so that no repeat overtakes it.
        if not self._shortcut.takes_late(output, parent):
            self.parents[output] = parent
            self._engine.crawl(output)
            self.parents.pop(output, None)  # an offsite request never reaches the scheduler
        return None


class _EngineSignals:
    """The crawler's signals, as the engine sends them."""

    def __init__(self, manager: Any, listener: Listener) -> None:
        self._manager = manager
        self._listener = listener

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def send_catch_log(self, signal: object, **arguments: Any) -> Any:
        if signal is signals.scheduler_empty and self._listener.hides_scheduler_empty():
            return []
        if signal is signals.request_scheduled:
            results = ask_offsite_alone(self._manager, arguments["request"], arguments["spider"])
            if results is not None:
                return results
        return self._manager.send_catch_log(signal, **arguments)


def watch_downloads(
    crawler: Crawler,
    downloaded: Callable[[Request, object], bool | None],
    finished: Callable[[Request], None],
) -> None:
    """See ``Listener`` for the two functions."""
    engine = cast("Any", crawler.engine)
    handle, remove = engine._handle_downloader_output, engine._slot.remove_request

    def handle_output(result: object, request: Request, *more: object) -> object:
        return None if downloaded(request, result) else handle(result, request, *more)

    def remove_request(request: Request) -> None:
        finished(request)  # first, because removing the last one starts the close
        remove(request)

    engine._handle_downloader_output = handle_output
    engine._slot.remove_request = remove_request


def watch_scheduler(crawler: Crawler, dequeued: Callable[[Request], None]) -> None:
    """No signal tells a scheduled request from one that a callback downloads inline."""
    scheduler = cast("Any", crawler.engine)._slot.scheduler
    take: Callable[[], Request | None] = scheduler.next_request

    def next_request() -> Request | None:
        if (request := take()) is not None:
            dequeued(request)
        return request

    scheduler.next_request = next_request


def watch_outputs(crawler: Crawler, note: Callable[[object, Request], object]) -> None:
    """Pass all that callbacks and errbacks yield through ``note``, with its parent.

    Scrapy gets what ``note`` returns, and ignores None.
    """
    scraper = cast("Any", crawler.engine).scraper
    handle: Callable[..., Awaitable[None]] = scraper.handle_spider_output_async

    async def handle_output(outputs: Any, request: Request, response: object) -> None:
        noted = (note(output, request) async for output in as_async_generator(outputs))
        if (rest := await _from_first_output(noted)) is not None:
            await handle(rest, request, response)

    scraper.handle_spider_output_async = handle_output


async def _from_first_output(outputs: AsyncIterator[object]) -> AsyncIterator[object] | None:
    """None if there is none. Scrapy would start 100 tasks to find that out."""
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


def watch_closing_callbacks(crawler: Crawler, closed: Callable[[Failure, object], None]) -> None:
    """Scrapy sends no ``spider_error`` for a callback that raises CloseSpider."""
    scraper = cast("Any", crawler.engine).scraper
    handle = scraper.handle_spider_error

    def handle_error(failure: Failure, request: Request, response: object, *more: object) -> None:
        if isinstance(failure.value, CloseSpider):
            closed(failure, response)
        handle(failure, request, response, *more)

    scraper.handle_spider_error = handle_error


def watch_pipelines(crawler: Crawler, passed: Callable[[object, object], None]) -> None:
    """Call it with each item and what the pipelines made of it. No signal has both."""
    pipelines = cast("Any", crawler.engine).scraper.itemproc
    process = pipelines.process_item_async if HAS_COROUTINES else pipelines.process_item

    async def watch(item: object, *spider: object) -> object:
        running = process(item, *spider)
        result = await (running if HAS_COROUTINES else maybe_deferred_to_future(running))
        passed(item, result)
        return result

    if HAS_COROUTINES:
        pipelines.process_item_async = watch
    else:
        pipelines.process_item = lambda item, spider: deferred_from_coro(watch(item, spider))


def watch_pipelines_closing(crawler: Crawler, failed: Callable[[BaseException], None]) -> None:
    """Scrapy only logs an error in a pipeline's ``close_spider``."""
    scraper = cast("Any", crawler.engine).scraper
    close = scraper.close_spider_async if HAS_COROUTINES else scraper.close_spider

    async def watch() -> None:
        try:
            await (close() if HAS_COROUTINES else maybe_deferred_to_future(close()))
        except Exception as error:
            failed(error)
            raise

    if HAS_COROUTINES:
        scraper.close_spider_async = watch
    else:
        scraper.close_spider = lambda: deferred_from_coro(watch())

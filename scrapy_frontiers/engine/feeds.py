"""Watch and adjust Scrapy's feed exporter. A slot is one file of a feed."""

from __future__ import annotations

from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import TYPE_CHECKING, Any, Protocol, cast

from scrapy import Spider, signals
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.utils.conf import build_component_list
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from scrapy.utils.python import global_object_name
from twisted.internet.defer import Deferred

from scrapy_frontiers.engine.compatibility import patch, require
from scrapy_frontiers.engine.components import first_of

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Mapping

    from scrapy.crawler import Crawler


class FeedListener(Protocol):
    def is_broken(self, slot: FeedSlot) -> bool:
        """Return True to have nothing more written to it."""

    def item_failed(self, item: object, error: Exception) -> None:
        """A feed's filter or exporter has raised an error because of this item."""

    def slot_failed(self, slot: FeedSlot, error: BaseException | None) -> None:
        """The file could not be opened, written or stored."""

    def slot_stored(self, slot: FeedSlot) -> None: ...


class FeedHooks:
    """Scrapy only logs the errors of a feed. These hooks tell a listener of them."""

    def __init__(self, exporter: FeedExporter, listener: FeedListener) -> None:
        self._listener = listener
        for item_filter in exporter.filters.values():
            patch(item_filter, "accepts", partial(self._accepts, item_filter.accepts))

    def watch(self, slot: FeedSlot) -> None:
        start, finish, store = slot.start_exporting, slot.finish_exporting, slot.storage.store
        is_watched = False

        def failed(error: Exception) -> None:
            self._listener.slot_failed(slot, error)
            raise error

        def watch_exporter() -> None:
            nonlocal is_watched
            if not is_watched and (exporter := slot.exporter) is not None:
                is_watched = True
                patch(exporter, "export_item", partial(self._export, slot, exporter.export_item))

        def store_file(file: Any) -> object:
            stored = partial(self._listener.slot_stored, slot)
            return deferred_from_coro(_watched(partial(store, file), failed, stored))

        patch(slot, "start_exporting", partial(_watched, start, failed, watch_exporter))
        patch(slot, "finish_exporting", partial(_watched, finish, failed))
        patch(slot.storage, "store", store_file)

    def _accepts(self, accepts: Callable[[object], bool], item: object) -> object:
        return _watched(partial(accepts, item), partial(self._item_failed, item))

    def _export(self, slot: FeedSlot, export: Callable[[object], object], item: object) -> object:
        def failed(error: Exception) -> None:
            if isinstance(error, OSError):
                self._listener.slot_failed(slot, error)
            else:
                self._item_failed(item, error)

        return None if self._listener.is_broken(slot) else _watched(partial(export, item), failed)

    def _item_failed(self, item: object, error: Exception) -> None:
        self._listener.item_failed(item, error)
        raise error


def _watched(
    call: Callable[[], object],
    failed: Callable[[Exception], object],
    succeeded: Callable[[], None] = lambda: None,
) -> object:
    """Call it, and tell how it ends. Scrapy 2.20 makes coroutines of several feed methods."""

    async def wait(result: Awaitable[object]) -> object:
        try:
            value = await (
                maybe_deferred_to_future(result) if isinstance(result, Deferred) else result
            )
        except Exception as error:
            return failed(error)
        succeeded()
        return value

    try:
        result = call()
    except Exception as error:
        return failed(error)
    if isawaitable(result):
        return wait(result)
    succeeded()
    return result


def after_export(
    crawler: Crawler, exporter: FeedExporter, then: Callable[[object, object], None]
) -> None:
    """Call it with each item and its response, once the feeds have had the item."""
    if not iscoroutinefunction(export := cast("Any", exporter.item_scraped)):
        crawler.signals.connect(then, signals.item_scraped)  # handlers run in this order
        return

    async def item_scraped(item: object, response: object, spider: Spider) -> None:
        try:
            await export(item, spider)
        finally:
            then(item, response)

    crawler.signals.disconnect(export, signals.item_scraped)
    patch(exporter, "item_scraped", item_scraped)
    crawler.signals.connect(item_scraped, signals.item_scraped)


def overwrites(options: Mapping[str, Any], *, default: bool = False) -> bool:
    """Scrapy 2.20 has the feed option ``mode`` in place of ``overwrite``."""
    if mode := options.get("mode"):
        return bool(mode != "append")
    return bool(options.get("overwrite", default))


def feed_exporter(crawler: Crawler) -> FeedExporter | None:
    assert crawler.extensions is not None
    if (exporter := first_of(crawler.extensions.middlewares, FeedExporter)) is not None:
        require(exporter, "feeds", "filters", "slots")
    return exporter


def wants_feeds(crawler: Crawler) -> bool:
    """Whether the settings name a feed, and leave Scrapy's exporter on."""
    settings = crawler.settings
    extensions = build_component_list(settings.getwithbase("EXTENSIONS"))
    has_exporter = any(
        each in (FeedExporter, global_object_name(FeedExporter)) for each in extensions
    )
    return has_exporter and bool(settings["FEEDS"] or settings["FEED_URI"])


def rename_feed(exporter: FeedExporter, template: str, new: str) -> None:
    """It has no effect once the spider has opened."""
    exporter.feeds[new] = exporter.feeds.pop(template)
    exporter.filters[new] = exporter.filters.pop(template)


def set_feed_options(slot: FeedSlot, options: dict[str, Any]) -> None:
    """It has no effect once the slot has had an item."""
    patch(slot, "feed_options", options)

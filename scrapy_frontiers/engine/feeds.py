"""Watch and adjust Scrapy's feed exporter. A slot is one file of a feed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.utils.conf import build_component_list
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.python import global_object_name
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from scrapy_frontiers.engine.compatibility import patch, require
from scrapy_frontiers.engine.components import first_of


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

        def start_exporting() -> None:
            is_new = slot.exporter is None
            with self.writing(slot):
                start()
            if is_new and (exporter := slot.exporter) is not None:
                patch(exporter, "export_item", partial(self._export, slot, exporter.export_item))

        patch(slot, "start_exporting", start_exporting)
        patch(slot, "finish_exporting", self.writing(slot)(finish))
        patch(slot.storage, "store", partial(self._store, slot, store))

    @contextmanager
    def writing(self, slot: FeedSlot) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._listener.slot_failed(slot, error)
            raise

    def _accepts(self, accepts: Callable[[object], bool], item: object) -> bool:
        try:
            return accepts(item)
        except Exception as error:
            self._listener.item_failed(item, error)
            raise

    def _export(self, slot: FeedSlot, export: Callable[[object], object], item: object) -> None:
        if self._listener.is_broken(slot):
            return
        try:
            export(item)
        except OSError as error:
            self._listener.slot_failed(slot, error)
        except Exception as error:
            self._listener.item_failed(item, error)
            raise

    def _store(self, slot: FeedSlot, store: Callable[[Any], Any], file: object) -> object:
        def ended(result: object) -> object:
            if isinstance(result, Failure):
                self._listener.slot_failed(slot, result.value)
            else:
                self._listener.slot_stored(slot)
            return result

        with self.writing(slot):
            result = deferred_from_coro(store(file))
        return result.addBoth(ended) if isinstance(result, Deferred) else ended(result)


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

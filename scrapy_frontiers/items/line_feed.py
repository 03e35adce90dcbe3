"""A JSON Lines or CSV feed, in a local file or on standard output."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any, cast

from itemadapter import ItemAdapter
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import StdoutFeedStorage

from scrapy_frontiers.engine.engine import awaited
from scrapy_frontiers.files import size_of
from scrapy_frontiers.items.feed_reader import FeedReader
from scrapy_frontiers.items.line_files import LineFile
from scrapy_frontiers.items.storing import unpack_entry

if TYPE_CHECKING:
    from scrapy_frontiers.engine.feeds import Feed
    from scrapy_frontiers.frontier.logs import Entry
    from scrapy_frontiers.items.bookmarks import Bookmark


def is_line_feed(feed: Feed) -> bool:
    """An exporter that writes records in its own way may rely on having written all of them."""
    methods = "start_exporting", "export_item", "finish_exporting"
    is_stock = any(
        all(getattr(feed.exporter_class, name) is getattr(stock, name) for name in methods)
        for stock in (CsvItemExporter, JsonLinesItemExporter)
    )
    uri, options = feed.uri(time=0), feed.options
    is_near = bool(feed.path(uri)) or isinstance(feed.slot(uri).storage, StdoutFeedStorage)
    return (
        is_stock and is_near and not (options.get("postprocessing") or options["batch_item_count"])
    )


class LineFeed(FeedReader, LineFile):
    _is_new_round = False

    def locate(self, time: float) -> str:
        options, uri = self.feed.options, self.feed.uri(time)
        self._slot = self.feed.slot(uri, appends=True)
        if not "a\n".encode(options["encoding"] or "utf-8").endswith(b"a\n"):
            self.quote = None
        elif issubclass(self.feed.exporter_class, CsvItemExporter):
            self.quote = (options["item_export_kwargs"].get("quotechar", '"') or "").encode()
        path = self.feed.path(uri)
        return os.path.abspath(path) if path else ""

    def open_file(self) -> IO[bytes]:
        return self._slot.storage.open(self.context.spider)

    def prepare(self, bookmark: Bookmark) -> None:
        if bookmark.round < self._round.number:
            if not self.continues_files(bookmark):
                if self.feed.overwrites() and size_of(self._path):
                    os.truncate(self._path, 0)
                    bookmark.lines.columns = []
                self._is_new_round = True
            bookmark.round = self._round.number

    async def deliver(self, bookmark: Bookmark, *, final: bool) -> None:
        try:
            await super().deliver(bookmark, final=final)
            if final:
                await self._store(bookmark)
        except OSError:
            self.count(self._slot, "failed")
            raise

    async def render(self, entries: Iterable[Entry], bookmark: Bookmark) -> bytes:
        has_begun = (
            bookmark.lines.size > 0 if os.path.isfile(self._path) else self._file is not None
        )
        buffer, slot = _Buffer(), self.feed.slot(self._slot.uri)
        buffer.write(b" " * has_begun)  # so that no byte order mark follows
        slot.storage = cast("Any", buffer)
        await awaited(slot.start_exporting())  # type: ignore[func-returns-value]
        start = buffer.tell() * has_begun
        exporter = slot.exporter
        for entry in entries:
            if isinstance(exporter, CsvItemExporter) and has_begun and not slot.itemcount:
                self._go_on_under_header(exporter, entry, bookmark)
            await self.export(slot, entry, is_repeat=entry.number <= bookmark.lines.end)
        if isinstance(exporter, CsvItemExporter):
            bookmark.lines.columns = _header(exporter.fields_to_export or ())
        await awaited(slot.finish_exporting())  # type: ignore[func-returns-value]
        self._is_new_round = False
        return buffer.getvalue()[start:]

    def _go_on_under_header(
        self, exporter: CsvItemExporter, first: Entry, bookmark: Bookmark
    ) -> None:
        """Items that do not fit under an earlier crawl's header get their own, as in Scrapy."""
        if not exporter.include_headers_line:
            return
        columns = bookmark.lines.columns or self._first_row(exporter)
        if exporter.fields_to_export:
            fits = _header(exporter.fields_to_export) == columns
        else:
            item = self._codec.decode(unpack_entry(first.data)[1])
            fits = not self._is_new_round or set(ItemAdapter(item).field_names()) <= set(columns)
        if fits:
            exporter.fields_to_export = exporter.fields_to_export or columns
            exporter.include_headers_line = False

    def _first_row(self, exporter: CsvItemExporter) -> list[str]:
        with open(self._path, encoding=exporter.encoding, errors="replace", newline="") as file:
            return next(csv.reader(file, exporter.csv_writer.dialect), [])

    async def _store(self, bookmark: Bookmark) -> None:
        if self._file is None and self.feed.options["store_empty"]:
            if self.may_empty_files:
                self.prepare(bookmark)
            self._file = self.open_file()
        if self._file is not None:
            self._slot.itemcount = self.written
            await awaited(self._slot.storage.store(self._file))
            await self.announce(self._slot)


class _Buffer(io.BytesIO):
    """It stands in for a slot's storage, and is its file."""

    def open(self, spider: object) -> IO[bytes]:
        return self


def _header(fields: Iterable[str]) -> list[str]:
    return list(fields.values() if isinstance(fields, Mapping) else fields)

"""A feed whose files are written whole: at the end of a run, or when a batch is full.

The job keeps a file's items for as long as that file may have to be written again with more.
"""

from __future__ import annotations

import logging
import os
import re
import time
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import urlparse

from scrapy.exporters import JsonItemExporter, XmlItemExporter
from scrapy.extensions.postprocessing import PostProcessingManager

from scrapy_frontiers.engine.engine import awaited
from scrapy_frontiers.engine.feeds import TIME_IN_NAME, without_password
from scrapy_frontiers.files import size_of
from scrapy_frontiers.items.bookmarks import Bookmark, Document, read_bookmarks, write_bookmark
from scrapy_frontiers.items.feed_reader import FeedReader
from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from scrapy.extensions.feedexport import FeedSlot

    from scrapy_frontiers.frontier.logs import Logs

logger = logging.getLogger(__name__)

_EXTENSION = re.compile(r"(?=\.[^/]*$)|$")
#: Releases up to 0.4.0 counted here the runs that had uploaded each feed.
_OLD_PARTS = "feed parts"


class WholeFeed(FeedReader):
    async def open(self, bookmark: Bookmark, *, is_first: bool, is_unclosed: bool) -> None:
        feed, uri = self.feed, self.feed.uri(time=0)
        path, scheme = feed.path(uri), urlparse(uri).scheme
        self._is_local = path is not None and (os.path.isfile(path) or not os.path.exists(path))
        if path is not None or scheme == "stdout":
            is_stream = not self._is_local
        else:
            is_stream = scheme not in ("s3", "gs") and not feed.overwrites(default=True)
        self._can_rewrite = not (is_stream or TIME_IN_NAME.search(feed.template))
        self.is_live = bool(feed.options["batch_item_count"])
        if is_first and not self._can_rewrite:
            bookmark.document.has_file = False

    async def deliver(self, bookmark: Bookmark, *, final: bool) -> None:
        if bookmark.document.end is not None:  # it was cut short, and no round may replace it yet
            await self._write(bookmark)
            bookmark.round = max(bookmark.round, self._round.number)
        if bookmark.round < self._round.number:
            self._begin_round(bookmark)
        document = bookmark.document
        has_changed = document.offset is not None and self._size(bookmark) != document.size
        if has_changed and self._size(bookmark) and not self.feed.overwrites():
            _leave_file(self.logs, self.log, bookmark)  # it is no longer this feed's alone
        while (end := self._end_of_batch(document)) is not None:
            await self._plan(bookmark, end, is_full=True)
        last = self.logs.last(self.log)
        is_outdated = last > (document.start if has_changed else bookmark.position)
        if final and (is_outdated or not document.has_file):
            await self._plan(bookmark, max(last, bookmark.position), is_full=False)

    def _begin_round(self, bookmark: Bookmark) -> None:
        _leave_file(self.logs, self.log, bookmark)
        earlier, keeps = bookmark.document, self.continues_files(bookmark)
        document = Document(bookmark.position, keeps_files=keeps)
        if keeps and self._can_rewrite and not self._is_local:  # it cannot be looked for
            name = digest(without_password(self.feed.template))[:16]
            document.part = 1 + max(earlier.part, self.frontier.metadata.counters(_OLD_PARTS)[name])
        bookmark.round, bookmark.document = self._round.number, document

    def _end_of_batch(self, document: Document) -> int | None:
        size = self.feed.options["batch_item_count"]
        if not size or self.logs.last(self.log, skip=size - 1) <= document.start:
            return None
        return next(islice(self.logs.scan(self.log, document.start), size - 1, None)).number

    async def _plan(self, bookmark: Bookmark, end: int, *, is_full: bool) -> None:
        """Store the file's name and extent first, so that a second attempt writes the same."""
        document, is_empty = bookmark.document, end == bookmark.document.start
        if is_empty and not self.feed.options["store_empty"]:
            return
        if document.offset is None:
            self._choose_file(bookmark)
            is_taken = bool(self._size(bookmark)) if self._is_local else self._can_rewrite
            if is_empty and (document.part > 1 or (is_taken and not self.may_empty_files)):
                return
            appends = self._is_local and (document.keeps_files or not self.feed.overwrites())
            document.offset = self._size(bookmark) if appends else 0
        document.end, document.is_full = end, is_full
        await self.persist(bookmark)
        await self._write(bookmark)

    def _choose_file(self, bookmark: Bookmark) -> None:
        document, step = bookmark.document, 1e-5 if self.feed.options["batch_item_count"] else 1
        bookmark.time, self.started = max(self.started, bookmark.time + step), time.time()
        if self._is_local:
            # Scrapy would append a second document, which no parser reads.
            is_closed = issubclass(self.feed.exporter_class, (JsonItemExporter, XmlItemExporter))
            must_differ = document.keeps_files if self.feed.overwrites() else is_closed
            document.part = 1
            while must_differ and self._size(bookmark):
                document.part += 1

    async def _write(self, bookmark: Bookmark) -> None:
        document, uri = bookmark.document, self._uri(bookmark)
        assert document.end is not None and document.offset is not None
        if document.part > 1:
            logger.warning(
                "Earlier items are in %s, so these go to %s.", self.label, without_password(uri)
            )
        document.offset = min(document.offset, self._size(bookmark))
        slot = self.feed.slot(uri, document.batch, appends=document.offset > 0)
        path = self.feed.path(uri) if self._is_local else None
        try:
            if path and size_of(path) > document.offset:
                os.truncate(path, document.offset)
            await self._fill(slot, bookmark)
            if path and os.path.isfile(path):
                with open(path, "ab") as file:
                    os.fsync(file.fileno())
        except Exception:
            self.label = f"the feed {without_password(uri)}"
            self.count(slot, "failed")
            raise
        bookmark.position, document.end = document.end, None
        document.size, document.has_file = self._size(bookmark), True
        if document.is_full or not self._can_rewrite:
            _leave_file(self.logs, self.log, bookmark)
            document.batch += bool(self.feed.options["batch_item_count"])
        await self.persist(bookmark)
        await self.announce(slot)

    async def _fill(self, slot: FeedSlot, bookmark: Bookmark) -> None:
        await awaited(slot.start_exporting())  # type: ignore[func-returns-value]
        for entry in self.logs.scan(self.log, bookmark.document.start, bookmark.document.end):
            await self.export(slot, entry, is_repeat=entry.number <= bookmark.position)
        await awaited(slot.finish_exporting())  # type: ignore[func-returns-value]
        file = slot.file
        assert file is not None
        if isinstance(file, PostProcessingManager):
            await awaited(file.close())
            file = file.file
        await awaited(slot.storage.store(file))

    def _uri(self, bookmark: Bookmark) -> str:
        document = bookmark.document
        uri = self.feed.uri(bookmark.time, document.batch)
        return _EXTENSION.sub(f"-{document.part}", uri, count=1) if document.part > 1 else uri

    def _size(self, bookmark: Bookmark) -> int:
        return size_of(self.feed.path(self._uri(bookmark)) or "") if self._is_local else 0


def drop_written_items(logs: Logs) -> None:
    """The round has ended, so no file will be written again."""
    for log in logs.states():
        if log.startswith(WholeFeed.kind) and logs.lock(log):
            bookmark = read_bookmarks(logs)[log]
            if bookmark.document.end is None:
                _leave_file(logs, log, bookmark)
                bookmark.document.keeps_files = True
                write_bookmark(logs, log, bookmark)
            logs.unlock(log)


def _leave_file(logs: Logs, log: str, bookmark: Bookmark) -> None:
    bookmark.document.start, bookmark.document.offset = bookmark.position, None
    logs.trim(log, bookmark.position)

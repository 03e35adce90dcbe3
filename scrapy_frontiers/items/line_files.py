"""A file that grows while the crawl runs, and gets each entry once.

The job stores each chunk before it is appended. After a kill, the file shows how far that got.
"""

from __future__ import annotations

import logging
import os
from abc import abstractmethod
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from scrapy_frontiers.files import size_of
from scrapy_frontiers.items.reader import Reader

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.frontier.logs import Entry
    from scrapy_frontiers.items.bookmarks import Bookmark, Lines

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 20


class LineFile(Reader):
    _file: IO[bytes] | None = None
    #: How many entries this worker has appended.
    written = 0
    #: The character within which a line break does not end a record. None if that cannot be told.
    quote: bytes | None = b""

    @abstractmethod
    def locate(self, time: float) -> str:
        """Take the name that has this time in it. Return its path, or "" for a stream."""

    @abstractmethod
    def open_file(self) -> IO[bytes]:
        """To append to it."""

    @abstractmethod
    async def render(self, entries: Iterable[Entry], bookmark: Bookmark) -> bytes: ...

    def prepare(self, bookmark: Bookmark) -> None:
        """Something is about to be written."""

    async def open(self, bookmark: Bookmark, *, is_first: bool, is_unclosed: bool) -> None:
        lines = bookmark.lines
        self._path = lines.path = self.locate(bookmark.time or self.started)
        self._complete_chunk(bookmark)
        if is_unclosed or (not bookmark.time and self._job and self._job.round.follows_old_kill):
            self._remove_torn_record(lines)
        if is_first:
            self.close()
            bookmark.time = self.started
            self._path = lines.path = self.locate(bookmark.time)
        lines.size = size_of(self._path)

    async def deliver(self, bookmark: Bookmark, *, final: bool) -> None:
        lines, last = bookmark.lines, self.logs.last(self.log)
        lines.path = self._path
        self._complete_chunk(bookmark)
        while entries := list(_first_chunk(self.logs.scan(self.log, bookmark.position, last))):
            self.prepare(bookmark)
            lines.size = size_of(self._path)
            lines.chunk, lines.end = await self.render(entries, bookmark), entries[-1].number
            await self.persist(bookmark)
            self._append(bookmark, lines.chunk)
            self.written += len(entries)

    def close(self) -> None:
        if self._file is not None and self._path:
            with suppress(OSError):  # all has been flushed, or its failure reported
                self._file.close()
        self._file = None

    def _complete_chunk(self, bookmark: Bookmark) -> None:
        """If none of it is there, its entries are rendered afresh: the file may be another now."""
        lines = bookmark.lines
        if lines.chunk and (written := written_part(lines)):
            self._append(bookmark, lines.chunk[len(written) :])
        lines.chunk = b""

    def _append(self, bookmark: Bookmark, data: bytes) -> None:
        file = self._file = self._file or self.open_file()
        file.write(data)
        file.flush()
        if os.path.isfile(self._path):
            os.fsync(file.fileno())
        lines = bookmark.lines
        bookmark.position, lines.chunk, lines.size = lines.end, b"", size_of(self._path)
        self.logs.trim(self.log, bookmark.position)

    def _remove_torn_record(self, lines: Lines) -> None:
        """Whole records stay, since another crawl may have appended them."""
        if self.quote is None or size_of(self._path) <= lines.size:
            return
        whole, quotes = lines.size, 0
        with open(self._path, "r+b") as file:
            end = file.seek(lines.size)
            for line in file:
                end += len(line)
                quotes += line.count(self.quote) if self.quote else 0
                if line.endswith(b"\n") and not quotes % 2:
                    whole = end
            if whole < end:
                logger.info("Removed a torn record from the end of %s", self._path)
                file.truncate(whole)


def written_part(lines: Lines) -> bytes:
    """As much of the chunk as the file has in its place."""
    if size_of(lines.path) <= lines.size:
        return b""
    with open(lines.path, "rb") as file:
        file.seek(lines.size)
        found = file.read(len(lines.chunk))
    return found if lines.chunk.startswith(found) else b""


def _first_chunk(entries: Iterator[Entry]) -> Iterator[Entry]:
    size = 0
    while size < _CHUNK_BYTES and (entry := next(entries, None)):
        size += len(entry.data)
        yield entry

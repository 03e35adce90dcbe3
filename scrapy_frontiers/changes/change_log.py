"""Report each change of an item: in the history, in a file, by a signal and in the stats."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import IO, TYPE_CHECKING

from msgspec import msgpack
from scrapy.utils.misc import load_object
from w3lib.url import file_uri_to_path

from scrapy_frontiers import signals
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.components import has_receivers
from scrapy_frontiers.engine.feeds import name_values
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.items.history import KINDS, Change, History
from scrapy_frontiers.items.line_files import LineFile
from scrapy_frontiers.items.reader import Reader
from scrapy_frontiers.jobs.job_folders import fill_placeholders

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.frontier.logs import Entry
    from scrapy_frontiers.items.bookmarks import Bookmark
    from scrapy_frontiers.items.readers import Readers
    from scrapy_frontiers.jobs.feature import Job

#: Releases up to 0.4.0 kept under these counters the lines that the change file might lack.
_OLD_OUTBOX = "outbox"
_SENT_AT_ONCE = 200


class ChangeLog(CrawlPart):
    """A change is first committed with its page, and only then written or sent.

    One that went out sooner could outlast a kill that made the job forget its page.
    """

    def __init__(self, context: Context, job: Job | None, readers: Readers) -> None:
        super().__init__(context)
        self._job, self._readers, self._logs = job, readers, list[str]()
        self._history = History(self.frontier.backend) if job else None
        self._file = ChangeFile(context, job) if self.config.changes_file else None
        context.stats.update({f"frontier/item_changes/{kind}": 0 for kind in KINDS})

    def start(self) -> None:
        has_handlers = has_receivers(self.context.crawler, signals.item_changed)
        signal = ChangeSignal(self.context, self._job) if has_handlers else None
        for reader in (self._file, signal):
            if reader is not None:
                self._readers.add(reader)
                self._logs.append(reader.log)
        if self._file and self.frontier.backend.has_begun_run:
            self._take_old_outbox(self._file)

    def report(self, changes: Sequence[Change]) -> None:
        if self._history:
            self._history.add(changes)
        for change in changes:
            self.context.stats[f"frontier/item_changes/{change.kind}"] += 1
            if self._logs:
                self.frontier.backend.logs.append(self._logs, change.line())

    def _take_old_outbox(self, file: ChangeFile) -> None:
        metadata = self.frontier.metadata
        for name in +metadata.counters(_OLD_OUTBOX):
            packed = metadata.get(f"{_OLD_OUTBOX}/{name}")
            for fields in msgpack.decode(packed) if packed else ():
                change = Change._make([*fields[:5], b"", time.time(), 0.0])
                self.frontier.backend.logs.append([file.log], change.line())
            metadata.delete(f"{_OLD_OUTBOX}/{name}")
            metadata.set_counter(_OLD_OUTBOX, name, 0)


class ChangeFile(LineFile):
    kind = "changes"

    def __init__(self, context: Context, job: Job | None) -> None:
        label = f"FRONTIER_CHANGES_FILE, {context.config.changes_file}"
        super().__init__(context, job, _path(context, 0), label)
        try:  # the crawl is refused before it has touched the job
            Path(_path(context, self.started)).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FrontierError(f"Cannot write to {label}: {error}. {context.remedy}") from None

    async def open(self, bookmark: Bookmark, *, is_first: bool, is_unclosed: bool) -> None:
        await super().open(bookmark, is_first=is_first, is_unclosed=is_unclosed)
        with self.open_file() as file:
            if bookmark.lines.size and not self._ends_a_line():  # an editor has saved it
                file.write(b"\n")

    def locate(self, time: float) -> str:
        return _path(self.context, time)

    def open_file(self) -> IO[bytes]:
        Path(self._path).parent.mkdir(parents=True, exist_ok=True)
        return open(self._path, "ab")

    async def render(self, entries: Iterable[Entry], bookmark: Bookmark) -> bytes:
        return b"".join(entry.data for entry in entries)

    def _ends_a_line(self) -> bool:
        with open(self._path, "rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read() == b"\n"


class ChangeSignal(Reader):
    kind = "signal"
    stops_crawl = False

    def __init__(self, context: Context, job: Job | None) -> None:
        super().__init__(context, job, "item_changed", "the handlers of item_changed")

    async def deliver(self, bookmark: Bookmark, *, final: bool) -> None:
        last = self.logs.last(self.log)
        while bookmark.position < last and (
            entries := self.logs.read(self.log, bookmark.position, _SENT_AT_ONCE)
        ):
            await self.persist(bookmark)
            for entry in entries:
                if not await self.context.engine.send(
                    signals.item_changed, **json.loads(entry.data)
                ):
                    await self.persist(bookmark)
                    raise FrontierError("one has raised an error, and will get that change again")
                bookmark.position = entry.number
            self.logs.trim(self.log, bookmark.position)


def _path(context: Context, time: float) -> str:
    assert context.config.changes_file is not None
    values = name_values(time)
    if function := context.crawler.settings["FEED_URI_PARAMS"]:
        values = load_object(function)(values, context.spider) or values
    name = fill_placeholders(
        "FRONTIER_CHANGES_FILE", context.config.changes_file, context.spider, **values
    )
    return os.path.abspath(
        file_uri_to_path(name) if name.startswith("file:") else os.path.expanduser(name)
    )

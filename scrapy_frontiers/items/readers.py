"""Give each reader its turns while the crawl runs, and a last one when it closes."""

from __future__ import annotations

import logging
import math
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scrapy.utils.defer import deferred_from_coro

from scrapy_frontiers.context import ERROR, CrawlPart
from scrapy_frontiers.engine.engine import sleep
from scrapy_frontiers.errors import FrontierError, StoreError, UnavailableError
from scrapy_frontiers.items.bookmarks import Bookmark, introduce, read_bookmarks, write_bookmark
from scrapy_frontiers.items.orphans import adopt_orphans, warn_of_orphans

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.items.reader import Reader
    from scrapy_frontiers.jobs.feature import Job

logger = logging.getLogger(__name__)

_INTERVAL = 1.0  # each turn syncs a file and the job
#: Workers that share a log each wait longer, but no more than so many intervals.
_MOST_SHARERS = 10
_POLL = 0.02


@dataclass(eq=False)
class _Progress:
    reader: Reader
    is_open: bool = False
    is_busy: bool = False
    has_failed: bool = False
    #: The last entry at its latest turn, and when that began.
    seen: int = -1
    began: float = -math.inf
    interval: float = _INTERVAL


class Readers(CrawlPart):
    def __init__(self, context: Context, job: Job | None) -> None:
        super().__init__(context)
        self._job, self._backend, self._logs = (
            job,
            self.frontier.backend,
            self.frontier.backend.logs,
        )
        self._all: list[_Progress] = []
        #: The first failure of a reader. The job still has its entries.
        self.error: FrontierError | None = None
        self.has_delivered = False

    def add(self, reader: Reader) -> None:
        self._all.append(_Progress(reader))

    def start(self) -> None:
        for reader in self._sound:
            introduce(
                self._logs, reader.log, Bookmark(reader.label, siblings=self._siblings(reader))
            )
        if not self._backend.shared:  # in a fleet, their own workers may be about to start too
            adopt_orphans(self._backend, self._sound)

    def tick(self) -> None:
        for each in self._all:
            if each.is_busy or each.has_failed or time.monotonic() < each.began + each.interval:
                continue
            if each.is_open and not each.reader.is_live:
                continue
            if (last := self._logs.last(each.reader.log)) > each.seen:
                each.is_busy, each.began = True, time.monotonic()
                deferred_from_coro(self._take_turn(each, last, final=False))

    async def close(self) -> None:
        """The last checkpoint has been made, unless the crawl has failed."""
        while any(each.is_busy for each in self._all):
            await sleep(_POLL)
        try:
            if self.context.error is None:
                await self._finish()
        except UnavailableError:
            logger.warning("Redis is unavailable, so the latest items wait for the next run.")
        except StoreError as error:
            self.context.fail(error)
        for each in self._all:
            each.reader.close()

    @property
    def _sound(self) -> list[Reader]:
        return [each.reader for each in self._all if not each.has_failed]

    def _siblings(self, reader: Reader) -> list[str]:
        return [each.reader.log for each in self._all if each.reader.kind == reader.kind]

    async def _finish(self) -> None:
        if self._backend.shared:
            adopt_orphans(self._backend, self._sound)
        for each in self._all:
            if not each.has_failed:
                await self._take_turn(each, 0, final=True)
        warn_of_orphans(self._backend, [each.reader for each in self._all])
        self._backend.commit()
        self.has_delivered = self.error is None and self.context.error is None

    async def _take_turn(self, progress: _Progress, last: int, *, final: bool) -> None:
        try:
            while not (has_lock := self._logs.lock(progress.reader.log)) and final:
                await sleep(_POLL)
            if has_lock:
                async with self._bookmark(progress.reader) as bookmark:
                    await self._deliver(progress, bookmark, final=final)
                progress.seen = last
        except UnavailableError:  # the bookmark says where to go on
            if final:
                raise
        except Exception as error:
            progress.has_failed = True
            self._fail(progress.reader, error)
        finally:
            progress.is_busy = False

    @asynccontextmanager
    async def _bookmark(self, reader: Reader) -> AsyncIterator[Bookmark]:
        try:
            bookmark = read_bookmarks(self._logs).get(reader.log) or Bookmark()
            yield bookmark
            write_bookmark(self._logs, reader.log, bookmark)
        finally:
            with suppress(UnavailableError):
                self._logs.unlock(reader.log)
        if self._job:
            await self._job.checkpoints.make()

    async def _deliver(self, progress: _Progress, bookmark: Bookmark, *, final: bool) -> None:
        reader, own = progress.reader, self._backend.worker
        if not progress.is_open or own not in bookmark.workers:  # as after a failover
            living = self._backend.living_workers().keys() - {own}
            others = [name for name in bookmark.workers if name in living]
            is_unclosed = bool(bookmark.workers)  # one that has just died still counts as living
            await reader.open(bookmark, is_first=not others, is_unclosed=is_unclosed)
            bookmark.label, bookmark.workers = reader.label, [*others, own]
            bookmark.siblings = self._siblings(reader)
            write_bookmark(self._logs, reader.log, bookmark)
            progress.is_open = True
        progress.interval = _INTERVAL * min(len(bookmark.workers), _MOST_SHARERS)
        await reader.deliver(bookmark, final=final)
        if final:
            bookmark.workers = [name for name in bookmark.workers if name != own]

    def _fail(self, reader: Reader, cause: Exception) -> None:
        if isinstance(cause, StoreError):
            self.context.fail(cause)
            return
        reason = cause if isinstance(cause, FrontierError) else f"{type(cause).__name__}: {cause}"
        error = FrontierError(
            f"Cannot write to {reader.label}: {str(reason).rstrip('.')}. {self.context.remedy}"
        )
        is_expected = isinstance(cause, (FrontierError, OSError))
        logger.error("%s", error, exc_info=None if is_expected else cause)
        self.error = self.error or error
        if reader.stops_crawl or self.config.continuous or self.config.keep_open:
            self.context.stop(ERROR)

"""Give a pipeline the items again that it may have been holding when its process died."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from scrapy import signals as scrapy_signals
from scrapy.exceptions import DropItem
from scrapy.utils.python import global_object_name

from scrapy_frontiers import signals
from scrapy_frontiers.context import CrawlPart, guarded
from scrapy_frontiers.engine.components import call_pipeline, handles, pipelines, watch_pipeline
from scrapy_frontiers.engine.engine import awaited
from scrapy_frontiers.errors import FrontierError, StoreError, UnavailableError
from scrapy_frontiers.frontier.logs import PIPELINE_LOG
from scrapy_frontiers.items.bookmarks import Bookmark, introduce, read_bookmarks, write_bookmark

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.items.codec import ItemCodec

logger = logging.getLogger(__name__)


def holding_pipelines(crawler: Crawler) -> list[Any]:
    """One that never hears of the end could never write a last batch, so it holds none."""
    ends = scrapy_signals.spider_closed, scrapy_signals.engine_stopped
    return [
        each
        for each in pipelines(crawler)
        if (hasattr(each, "close_spider") or any(handles(crawler, each, end) for end in ends))
        and not handles(crawler, each, signals.checkpoint)
    ]


class HeldItems(CrawlPart):
    """A log of the latest items that one pipeline was given. It is deleted when that has closed."""

    def __init__(self, context: Context, pipeline: Any, codec: ItemCodec) -> None:
        super().__init__(context)
        self._pipeline, self._codec = pipeline, codec
        self._backend, self._logs = self.frontier.backend, self.frontier.backend.logs
        self._name = global_object_name(type(pipeline))
        self._prefix = f"{PIPELINE_LOG}{self._name} "
        self._log, self._limit = self._prefix + self._backend.worker, self.config.pipeline_repeats
        self._untrimmed = 0
        self.error: FrontierError | None = None

    def start(self) -> None:
        if self._limit:
            self._logs.lock(self._log)
            write_bookmark(self._logs, self._log, Bookmark())
            introduce(self._logs, self._log, Bookmark())
            watch_pipeline(self.context.crawler, self._pipeline, self._note)

    def trim(self) -> None:
        if 10 * self._untrimmed > self._limit:
            self._logs.trim(self._log, self._logs.last(self._log, skip=self._limit))
            self._untrimmed = 0

    def take_logs_of_the_dead(self) -> list[str]:
        """A worker holds the lock of its own log for as long as it lives."""
        logs = [log for log in read_bookmarks(self._logs) if log.startswith(self._prefix)]
        return [log for log in logs if log != self._log and self._logs.lock(log)]

    async def repeat(self, log: str) -> None:
        count, start = 0, self._logs.last(log, skip=self._limit)
        for entry in self._logs.scan(log, start):
            if self.context.engine.is_closing:
                raise UnavailableError("The pipelines are closing.")
            self._logs.append([self._log], entry.data)
            self._logs.trim(log, entry.number)
            self._untrimmed, count = self._untrimmed + 1, count + 1
            await self._give(entry.data)
        self._logs.trim(log, self._logs.last(log))
        if count:
            logger.warning(
                "%s may have held items back when a run ended, so it was given its last %d items "
                "again. FRONTIER_PIPELINE_REPEATS limits that to %d. A pipeline that handles the "
                "checkpoint signal needs none.",
                *(self._name, count, self._limit),
            )

    def forget(self, log: str) -> None:
        """Call it once the log's entries have been moved or given up, and that is committed."""
        self._logs.set_state(log, None)
        self._logs.unlock(log)

    def close(self) -> None:
        if self._limit and self.error is None:
            self._logs.trim(self._log, self._logs.last(self._log))
            self._backend.commit()
            self.forget(self._log)

    @guarded
    def _note(self, item: object) -> None:
        try:
            record = self._codec.encode(item)
        except Exception:
            logger.warning("An item cannot be stored, so %s would not get it again.", self._name)
        else:
            self._logs.append([self._log], record)
            self._untrimmed += 1

    async def _give(self, record: bytes) -> None:
        try:
            await awaited(
                call_pipeline(self._pipeline, self._codec.decode(record), self.context.spider)
            )
        except DropItem:
            pass
        except StoreError:
            raise
        except Exception as error:
            if self.error is None:
                self.error = FrontierError(
                    f"{self._name} has failed on an item that it was given again "
                    f"({type(error).__name__}: {error}). The next run tries once more. If it has "
                    "all those items, run once with FRONTIER_PIPELINE_REPEATS=0."
                )
                logger.exception("%s", self.error)

"""Checkpoints: the moments at which the pages finished so far become done for good."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from scrapy.utils.defer import deferred_from_coro

from scrapy_frontiers import signals
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.components import has_receivers
from scrapy_frontiers.engine.engine import sleep
from scrapy_frontiers.errors import FrontierError, UnavailableError
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import PageRecord, State

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_WINDOW_PAGES = 25
_WINDOW_SECONDS = 1.0
_ENDING = "ending"


class Checkpoints(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        #: The finish reason, empty while a run is under way, or None before the first.
        self._ending = self.frontier.metadata.get(_ENDING)
        self.was_killed = self._ending == b""
        self._was_empty = not self.frontier.nodes.counts.total()
        self._pages = 0
        self._saved_at = time.monotonic()

    def checkpoint_soon(self, *, now: bool) -> None:
        """Other workers wait for these pages' links.

        So commit now, unless a pipeline is filling a batch.
        """
        if now or not self._has_batches:
            self._make_checkpoint()

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        self._pages += 1
        if self._pages >= _WINDOW_PAGES:
            self._make_checkpoint()

    def make_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= _WINDOW_SECONDS:
            self._make_checkpoint()

    async def make(self) -> None:
        """Return once all that has been done is committed, or raise UnavailableError."""
        context = self.context
        await self.wait_for_batches()
        if context.error is not None or (context.engine.is_closing and not self._ending):
            raise UnavailableError("The crawl is closing.")
        if self._ending:
            self.frontier.backend.commit()
        else:
            self._make_checkpoint()
            await self.wait_for_batches()
        if context.error is not None:
            raise UnavailableError("The crawl has failed.")
        if self.frontier.backend.shared:
            self.frontier.backend.sync()

    async def wait_for_batches(self) -> None:
        """Wait for a batch that is being written, whose items are not safe yet."""
        while self.context.scoring.is_paused:
            await sleep(0.005)

    def log_resumption(self) -> None:
        frontier, config = self.frontier, self.config
        backend, counts = frontier.backend, frontier.nodes.counts
        place = config.job_folder or config.redis_name(self.context.spider.name)
        has_ended = backend.has_begun_run if backend.shared else self._ending == b"finished"
        if self._was_empty and self._ending is None:
            return
        if not has_ended or self._was_empty or len(frontier) or counts[State.LEASED]:
            done = counts[State.DONE]
            logger.info("Resuming %s: %d pages done, %d pending", place, done, len(frontier))

    @property
    def _has_batches(self) -> bool:
        return bool(self._pages) and has_checkpoint_handlers(self.context.crawler)

    def _make_checkpoint(self) -> None:
        scoring = self.context.scoring
        if scoring.is_paused or self.context.engine.is_closing:
            return
        if self._has_batches:
            # No page may finish meanwhile, or it would be done while its items are still in a
            # batch.
            scoring.is_paused = True
            deferred_from_coro(self._flush_pipelines())
        else:
            self.commit()

    async def _flush_pipelines(self) -> None:
        try:
            if not await self.context.engine.send(signals.checkpoint):
                raise FrontierError(
                    "A handler of the checkpoint signal failed, so the latest pages are not "
                    "stored as done. Mend the cause, then run the same command to resume."
                )
            self.commit()
        except Exception as error:
            self.context.fail(error)
        self.context.scoring.is_paused = False

    def commit(self, ending: str = "") -> None:
        """With the finish reason for the last one. The pipelines have closed by then."""
        for feature in self.frontier.features:
            feature.checkpoint(final=bool(ending))
        if self.context.error is not None:
            return
        if ending.encode() != self._ending:
            self._ending = ending.encode()
            self.frontier.metadata.set(_ENDING, self._ending)
        self.frontier.dispatcher.flush()
        for feature in self.frontier.features:
            feature.committed()
        self._pages, self._saved_at = 0, time.monotonic()


def has_checkpoint_handlers(crawler: Crawler) -> bool:
    return has_receivers(crawler, signals.checkpoint)

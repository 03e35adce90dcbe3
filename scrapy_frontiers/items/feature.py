"""The entry to what becomes of items once the spider has yielded them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy.utils.defer import deferred_from_coro

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.components import pipelines
from scrapy_frontiers.engine.engine import sleep
from scrapy_frontiers.engine.feeds import (
    Feed,
    feed_exporter,
    take_feeds,
    wants_feeds,
    without_password,
)
from scrapy_frontiers.errors import FrontierError, SettingError, UnavailableError
from scrapy_frontiers.items.catalogue import PlainCatalogue
from scrapy_frontiers.items.codec import ItemCodec
from scrapy_frontiers.items.feed_errors import FeedErrors
from scrapy_frontiers.items.held_items import HeldItems, holding_pipelines
from scrapy_frontiers.items.history import History
from scrapy_frontiers.items.line_feed import LineFeed, is_line_feed
from scrapy_frontiers.items.passed_items import PassedItems
from scrapy_frontiers.items.pipeline_errors import PipelineErrors
from scrapy_frontiers.items.readers import Readers
from scrapy_frontiers.items.storing import ItemStoring
from scrapy_frontiers.items.whole_feed import WholeFeed, drop_written_items
from scrapy_frontiers.model.hooks import Feature, PageHandler

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.items.feed_reader import FeedReader
    from scrapy_frontiers.jobs.feature import Job
    from scrapy_frontiers.model.visits import Visit


class Items(CrawlPart, Feature):
    def __init__(self, context: Context, job: Job | None) -> None:
        super().__init__(context)
        exporter = feed_exporter(context.crawler)
        if exporter is None and wants_feeds(context.crawler):
            raise SettingError(
                "Scrapy has turned all feeds off, for the reason that it has logged above, so "
                "every item would be lost. Mend FEEDS, or the -o option."
            )
        self._job, self._codec = job, ItemCodec(self.config)
        self._feeds = take_feeds(exporter) if exporter and job else []
        self._own_feeds = FeedErrors(context, exporter) if exporter and not job else None
        self._pipelines = PipelineErrors(context)
        may_repeat = self.frontier.backend.shared and pipelines(context.crawler)
        self._passed = PassedItems(context) if may_repeat else None
        self.readers = Readers(context, job)
        self._history = History(self.frontier.backend) if job and self.config.item_key else None
        self._storing: ItemStoring | None = None
        self._handlers: list[PageHandler] = []
        self._held: list[HeldItems] = []
        self._is_repeating = False

    async def start(self) -> None:
        """The spider has opened, so the names of the feeds can be filled in."""
        if self._own_feeds:
            self._own_feeds.check_all_open()
        if job := self._job:
            feeds = [self._reader_of(feed, job) for feed in self._feeds]
            for feed in feeds:
                self.readers.add(feed)
            if feeds:
                self._storing = ItemStoring(self.context, feeds, self._codec)
                self._handlers.append(self._storing)
            if self._history and not self.context.revisits:
                self._handlers.append(PlainCatalogue(self.context))
            for pipeline in holding_pipelines(self.context.crawler):
                self._held.append(held := HeldItems(self.context, pipeline, self._codec))
                held.start()
            await self._repeat(self._logs_of_the_dead())
        self.readers.start()

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return [*self._handlers, self._passed.handler()] if self._passed else self._handlers

    def tick(self) -> None:
        self.readers.tick()
        for held in self._held:
            held.trim()
        if self._history:
            self._history.forget_old_changes(self.config.history_days)

    def look_for_marks(self) -> None:
        if self._storing and self.frontier.backend.shared:
            self._storing.look_for_marks()

    def repeat_for_the_dead(self) -> bool:
        """Return whether pipelines are being given what those of a dead worker may have held."""
        if not self._is_repeating and (logs := self._logs_of_the_dead()):
            self._is_repeating = True
            deferred_from_coro(self._repeat(logs)).addBoth(lambda _: self.context.engine.wake())
        return self._is_repeating

    async def close(self) -> None:
        while self._is_repeating:
            await sleep(0.02)
        await self.readers.close()

    def forget_held_items(self) -> None:
        """The pipelines have closed, and have heard of the spider's closing."""
        for held in self._held:
            held.close()

    def drop_written_items(self) -> None:
        drop_written_items(self.frontier.backend.logs)

    @property
    def error(self) -> FrontierError | None:
        """Something has not had its items. The job keeps them for the next run."""
        return next(filter(None, [self.readers.error, *(held.error for held in self._held)]), None)

    def report_losses(self) -> None:
        self.context.error = self.context.error or self.error
        self._pipelines.report_lost_items()

    def _reader_of(self, feed: Feed, job: Job) -> FeedReader:
        try:
            cls = LineFeed if is_line_feed(feed) else WholeFeed
            return cls(self.context, job, feed, self._codec)
        except Exception as error:
            raise SettingError(
                f"Cannot open the feed {without_password(feed.template)}: {type(error).__name__}: "
                f"{error}. {self.context.remedy}"
            ) from None

    def _logs_of_the_dead(self) -> list[tuple[HeldItems, str]]:
        return [(held, log) for held in self._held for log in held.take_logs_of_the_dead()]

    async def _repeat(self, logs: list[tuple[HeldItems, str]]) -> None:
        assert self._job is not None
        try:
            for held, log in logs:
                await held.repeat(log)
                await self._job.checkpoints.make()
                held.forget(log)
        except UnavailableError:
            pass  # the log is still there, for the next time that the queue is empty
        except FrontierError as error:
            self.context.fail(error)
        finally:
            self._is_repeating = False

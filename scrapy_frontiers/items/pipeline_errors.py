"""Fail a crawl whose pipelines have lost items, which Scrapy only logs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import signals

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.hooks import watch_pipelines_closing
from scrapy_frontiers.errors import FrontierError

if TYPE_CHECKING:
    from twisted.python.failure import Failure


class PipelineErrors(CrawlPart):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        context.crawler.signals.connect(self._item_error, signals.item_error)
        watch_pipelines_closing(context.crawler, self._closing_failed)

    def report_lost_items(self) -> None:
        context = self.context
        if context.lost_items and context.error is None:
            remedy = context.remedy
            if self.frontier.backend.durable:
                remedy = "Mend the cause, run scrapy frontier retry, and then this crawl again."
            error = FrontierError(
                f"Items lost to errors in a pipeline or a feed: {context.lost_items}. {remedy}"
            )
            context.fail_late(error)

    def _item_error(self, response: object, failure: Failure) -> None:
        self.context.lose_item(response, failure.value)

    def _closing_failed(self, error: BaseException) -> None:
        self.context.fail(
            FrontierError(
                f"An item pipeline failed in close_spider ({type(error).__name__}: {error}), so "
                f"its last items may be lost. {self.context.remedy}"
            )
        )

"""Keep the pages whose items a pipeline has lost from counting as done."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from scrapy import signals

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.hooks import watch_pipelines_closing
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.jobs.checkpoints import has_checkpoint_handlers
from scrapy_frontiers.model.hooks import PageHandler

if TYPE_CHECKING:
    from twisted.python.failure import Failure

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit

#: A pipeline that ignores the checkpoint signal is assumed to hold the items of at most this many
#: pages.
_LARGEST_BATCH = 10_000  # pages


class PipelineErrors(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._unflushed: deque[int] = deque(maxlen=_LARGEST_BATCH)
        context.crawler.signals.connect(self._item_error, signals.item_error)
        watch_pipelines_closing(context.crawler, self._closing_failed)

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        if visit.items:
            self._unflushed.append(visit.node.key)

    def committed(self) -> None:
        if has_checkpoint_handlers(self.context.crawler):
            self._unflushed.clear()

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
        self.context.lost_pages.update(self._unflushed)
        self.context.fail(
            FrontierError(
                f"An item pipeline failed in close_spider ({type(error).__name__}: {error}), so "
                f"its last items may be lost. {self.context.remedy}"
            )
        )

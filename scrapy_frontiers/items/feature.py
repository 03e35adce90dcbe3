"""The entry to what watches over items on their way to the pipelines and the feeds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.engine.feeds import feed_exporter, wants_feeds
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.items.feed_errors import FeedErrors
from scrapy_frontiers.items.feed_mending import FeedMending
from scrapy_frontiers.items.pipeline_errors import PipelineErrors
from scrapy_frontiers.items.remote_feeds import rename_uploads
from scrapy_frontiers.model.hooks import Feature, PageHandler

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import Visit


class Items(Feature):
    def __init__(self, context: Context) -> None:
        exporter, is_job = feed_exporter(context.crawler), context.frontier.backend.durable
        if exporter is None and wants_feeds(context.crawler):
            raise SettingError(
                "Scrapy has turned all feeds off, for the reason that it has logged above, so "
                "every item would be lost. Mend FEEDS, or the -o option."
            )
        self._feeds = FeedErrors(context, exporter) if exporter else None
        if exporter and is_job:
            rename_uploads(context, exporter)
        # A priority queue leaves feeds to Scrapy, as Scrapy's own do.
        self._mending = FeedMending(context) if is_job and context.is_scheduler else None
        self._pipelines = PipelineErrors(context)

    def check_feeds(self) -> None:
        if self._feeds:
            self._feeds.check_all_open()

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return (self._pipelines,)

    def checkpoint(self, *, final: bool) -> None:
        if self._feeds:
            self._feeds.flush()
        if self._mending:
            self._mending.note_sizes()

    def committed(self) -> None:
        self._pipelines.committed()

    def report_losses(self) -> None:
        if self._feeds:
            self._feeds.note_lost_pages()
        self._pipelines.report_lost_items()

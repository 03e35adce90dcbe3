"""In a crawl without a job, fail when one of Scrapy's own feeds does. Scrapy only logs that."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Spider, signals

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.engine import awaited
from scrapy_frontiers.engine.feeds import take_item_handler, without_password
from scrapy_frontiers.errors import FrontierError

if TYPE_CHECKING:
    from scrapy.extensions.feedexport import FeedExporter, FeedSlot


class FeedErrors(CrawlPart):
    def __init__(self, context: Context, exporter: FeedExporter) -> None:
        super().__init__(context)
        self._exporter, self._export = exporter, take_item_handler(exporter)
        self._open: set[FeedSlot] = set()
        connect = context.crawler.signals.connect
        connect(self._item_scraped, signals.item_scraped)
        connect(self._slot_closed, signals.feed_slot_closed)
        connect(self._check_all_stored, signals.feed_exporter_closed)

    def check_all_open(self) -> None:
        """Scrapy stops opening feeds at the first that fails."""
        opened = {slot.uri_template for slot in self._exporter.slots}
        if missing := [template for template in self._exporter.feeds if template not in opened]:
            raise self._error(missing[0])

    async def _item_scraped(self, item: object, response: object, spider: Spider) -> None:
        self._open.update(self._exporter.slots)
        try:
            await awaited(self._export(item, spider))
        except OSError:
            self.context.fail(self._error(" or ".join(self._exporter.feeds)))
            raise
        except Exception as error:
            self.context.lose_item(response, error)
            raise

    def _slot_closed(self, slot: FeedSlot) -> None:
        self._open.discard(slot)
        stats = self.context.crawler.stats
        if stats and stats.get_value(f"feedexport/failed_count/{type(slot.storage).__name__}"):
            self.context.fail(self._error(slot.uri))

    def _check_all_stored(self) -> None:
        for slot in self._open:
            if slot.itemcount:
                self.context.fail(self._error(slot.uri))

    def _error(self, uri: str) -> FrontierError:
        return FrontierError(
            f"Cannot write the feed {without_password(uri)}, for the reason that Scrapy logs. "
            f"{self.context.remedy}"
        )

"""What the two ways of writing a feed from the job have in common."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING

from scrapy import signals

from scrapy_frontiers.engine.engine import awaited
from scrapy_frontiers.engine.feeds import TIME_IN_NAME, Feed, without_password
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.items.reader import Reader
from scrapy_frontiers.items.storing import unpack_entry
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.nodes import RERUN, State

if TYPE_CHECKING:
    from scrapy.extensions.feedexport import FeedSlot

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.frontier.logs import Entry
    from scrapy_frontiers.items.bookmarks import Bookmark
    from scrapy_frontiers.items.codec import ItemCodec
    from scrapy_frontiers.jobs.feature import Job

logger = logging.getLogger(__name__)


class FeedReader(Reader):
    kind = "feed"

    def __init__(self, context: Context, job: Job, feed: Feed, codec: ItemCodec) -> None:
        uri = feed.uri(time=0)
        path = feed.path(uri)
        place = os.path.abspath(path) if path else without_password(uri)
        name = without_password(
            feed.template
            if TIME_IN_NAME.search(feed.template) or feed.options["batch_item_count"]
            else uri
        )
        super().__init__(context, job, f"{place} {feed.options['format']}", f"the feed {name}")
        self.feed, self._codec, self._round = feed, codec, job.round

    def continues_files(self, bookmark: Bookmark) -> bool:
        """Whether the feed's files hold items that this round adds to, even under -O."""
        return self._round.is_inherited or (self._round.is_sequel and bookmark.round >= 0)

    @property
    def may_empty_files(self) -> bool:
        """A finished job that is run again by mistake must not replace its feed with nothing."""
        return self.context.makes_passes or self._round.is_first

    async def export(self, slot: FeedSlot, entry: Entry, *, is_repeat: bool = False) -> None:
        key, record = unpack_entry(entry.data)
        try:
            assert slot.exporter is not None
            await awaited(slot.exporter.export_item(self._codec.decode(record)))
            slot.itemcount += 1
        except (OSError, StoreError):
            raise
        except Exception as error:
            if not is_repeat:
                self._lose(key, error)

    async def announce(self, slot: FeedSlot) -> None:
        """Tell of a stored file as Scrapy does."""
        logger.info(
            "Stored %s feed (%d items) in: %s",
            *(slot.format, slot.itemcount, without_password(slot.uri)),
        )
        self.count(slot, "success")
        await self.context.engine.send(signals.feed_slot_closed, slot=slot)

    def count(self, slot: FeedSlot, outcome: str) -> None:
        assert self.context.crawler.stats is not None
        self.context.crawler.stats.inc_value(
            f"feedexport/{outcome}_count/{type(slot.storage).__name__}"
        )

    def _lose(self, key: int, error: Exception) -> None:
        """The item's page is stored as done, and now counts as failed."""
        nodes = self.frontier.nodes
        node = nodes.find(key)
        logger.error(
            "Cannot write an item of %s to %s",
            *(node.url if node else "the spider", self.label),
            exc_info=error,
        )
        self.context.lose_item_of(None, error)
        if node is not None and node.state is State.DONE:
            node.flags |= RERUN
            reason = Reason(message=f"an item was lost: {type(error).__name__}: {error}")
            nodes.move(node, State.FAILED, node.score, reason.pack())

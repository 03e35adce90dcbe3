"""Put each item into the logs of the feeds that accept it, in the transaction of its page."""

from __future__ import annotations

import logging
import pickle
import secrets
import struct
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING

from scrapy import signals

from scrapy_frontiers.context import CrawlPart, guarded
from scrapy_frontiers.frontier.logs import Mark
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.nodes import CHAIN

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.items.codec import ItemCodec
    from scrapy_frontiers.items.feed_reader import FeedReader
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_PAGE_KEY = struct.Struct("<q")
_NO_PAGE = 0
_BYTES_IN_MEMORY = 1 << 20


def unpack_entry(data: bytes) -> tuple[int, bytes]:
    """The key of the item's page, and the item."""
    return _PAGE_KEY.unpack_from(data)[0], data[_PAGE_KEY.size :]


class _PageItems:
    """Those of a page that has not finished. One page may have millions."""

    def __init__(self, response: object, misses: int) -> None:
        self.response, self.misses = response, misses
        self._file, self._count = SpooledTemporaryFile(_BYTES_IN_MEMORY), 0  # noqa: SIM115

    def add(self, logs: list[str], record: bytes) -> None:
        self._file.write(pickle.dumps((logs, record)))
        self._count += 1

    def take(self) -> Iterator[tuple[list[str], bytes]]:
        with self._file as file:
            file.seek(0)
            for _ in range(self._count):
                yield pickle.load(file)

    def discard(self) -> None:
        self._file.close()


class ItemStoring(CrawlPart, PageHandler):
    """Some pages run twice in one round, and so does ``start()``. Marks keep their items single."""

    def __init__(self, context: Context, feeds: Sequence[FeedReader], codec: ItemCodec) -> None:
        super().__init__(context)
        self._feeds, self._codec, self._logs = feeds, codec, self.frontier.backend.logs
        #: Not by key, since a page whose lease was lost may be in progress twice.
        self._pages: dict[Node, _PageItems] = {}
        self._has_marks = self._logs.has_marks()
        context.crawler.signals.connect(self._item_scraped, signals.item_scraped)

    def look_for_marks(self) -> None:
        """Another worker may have made some."""
        self._has_marks = self._has_marks or self._logs.has_marks()

    def abandoned(self, visit: Visit) -> None:
        if (items := self._pages.pop(visit.node, None)) is not None:
            items.discard()

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        node = visit.node
        if visit.is_cut_short and not visit.has_unstored_link:
            self.abandoned(visit)
        if (items := self._pages.pop(node, None)) is None:
            return
        has_missed = self.frontier.metadata.misses > items.misses
        is_in_chain = node.depth < self.config.start_chain or bool(node.flags & CHAIN)
        may_run_again = visit.has_unstored_link or is_in_chain or has_missed
        # A continuous crawl has one round, in which a price may return to what it was.
        uses_marks = (may_run_again or self._has_marks) and not (
            self.config.continuous and visit.is_revisit
        )
        owner = secrets.token_hex(4) if uses_marks else ""
        for logs, item in items.take():
            name = self._mark_name(node.key, item, items.response) if uses_marks else ""
            mark = Mark(name, owner, is_kept=may_run_again) if uses_marks else None
            self._logs.append(logs, _PAGE_KEY.pack(node.key) + item, mark)

    def _item_scraped(self, item: object, response: object) -> None:
        try:
            logs = [each.log for each in self._feeds if each.feed.accepts(item)]
            record = self._codec.encode(item)
        except Exception as error:
            logger.exception("Cannot store an item for the feeds: %.200r", item)
            self.context.lose_item(response, error)
        else:
            if logs:
                self._keep(logs, record, response)

    @guarded
    def _keep(self, logs: list[str], record: bytes, response: object) -> None:
        if (visit := self.context.visits_by_result.get(id(response))) is None:
            name = self._mark_name(_NO_PAGE, record, response)
            mark = Mark(name, self.frontier.backend.worker, is_kept=True)
            self._logs.append(logs, _PAGE_KEY.pack(_NO_PAGE) + record, mark)
            self.frontier.dispatcher.note_change()
            return
        if (node := visit.node) not in self._pages:
            self._pages[node] = _PageItems(response, self.frontier.metadata.misses)
        self._pages[node].add(logs, record)

    def _mark_name(self, key: int, record: bytes, response: object) -> str:
        content: object = record
        with suppress(Exception):  # it contains itself, say
            content = self.context.tracker.identity.content(self._codec.decode(record), response)
        return digest(f"{key} {content!r}")[:24]

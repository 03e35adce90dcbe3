"""The keyed items of a job that does not revisit its pages, and so never sees a removal."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from itemadapter import is_item
from scrapy import signals

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.hooks import watch_pipelines
from scrapy_frontiers.items.history import Change, History, as_json
from scrapy_frontiers.items.records import NO_ITEM, PLAIN, ItemRecord, ItemRecords
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.site_stats.identity import hash_of_fields

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)


class PlainCatalogue(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._identity = context.tracker.identity
        self._records = ItemRecords(self.frontier.metadata, PLAIN)
        self._history = History(self.frontier.backend)
        #: By page and by identity, and by the ``id`` of each item that is in the pipelines.
        self._pages: defaultdict[Node, dict[int, ItemRecord]] = defaultdict(dict)
        self._passing: dict[int, ItemRecord] = {}
        watch_pipelines(context.crawler, self._item_passed)
        for signal in (signals.item_dropped, signals.item_error):
            context.crawler.signals.connect(self._item_stopped, signal)

    def item(self, visit: Visit, item: object) -> bool:
        if is_item(item) and (key := self._identity.key(item)) is not None:
            try:
                digest = hash_of_fields("", self._identity.fields(item))
                record = ItemRecord(digest, as_json(key), as_json(item), since=time.time())
            except (ValueError, RecursionError) as error:  # it refers to itself
                logger.warning(
                    "An item of %s is not in the catalogue: %.200r", visit.node.url, error
                )
            else:
                self._pages[visit.node][hash_of_fields(type(item).__name__, key)] = record
                self._passing[id(item)] = record
        return True

    def abandoned(self, visit: Visit) -> None:
        self._pages.pop(visit.node, None)

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        page = self._pages.pop(visit.node, {})
        found = {identity: now for identity, now in page.items() if now.exported}
        known = self._records.items(list(found))
        for (identity, now), earlier in zip(found.items(), known, strict=True):
            if earlier is None or earlier.digest != now.digest:
                self._records.set_items({identity: now})
                self._history.add([Change.between(earlier or NO_ITEM, now)])

    def _item_passed(self, item: object, result: object) -> None:
        if (record := self._passing.pop(id(item), None)) is not None:
            record.exported = as_json(result)

    def _item_stopped(self, item: object) -> None:
        self._passing.pop(id(item), None)

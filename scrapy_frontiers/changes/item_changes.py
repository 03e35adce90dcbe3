"""With ``FRONTIER_ITEM_KEY``, let only new and changed items through, and report removed ones."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scrapy import signals

from scrapy_frontiers.changes.removals import Removals
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.hooks import watch_pipelines
from scrapy_frontiers.items.history import as_json
from scrapy_frontiers.items.records import (
    Doubt,
    ItemRecord,
    ItemRecords,
    PageItems,
)
from scrapy_frontiers.site_stats.hashes import HashSet

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.changes.change_log import ChangeLog
    from scrapy_frontiers.changes.freshness import Freshness
    from scrapy_frontiers.changes.reading import Reading
    from scrapy_frontiers.model.nodes import Node


#: Stands for the digest of an item whose present state has not been reported.
UNREPORTED = 0


@dataclass(slots=True)
class Passing:
    """An item on its way through the pipelines."""

    node: Node
    item: object
    identity: int
    record: ItemRecord
    earlier: ItemRecord | None
    is_change: bool = True
    is_dropped: bool = False


class ItemChanges(CrawlPart):
    """What the pages of a run share: the records, the log, and the search for removed items."""

    def __init__(self, context: Context, freshness: Freshness, log: ChangeLog) -> None:
        super().__init__(context)
        self._identity, self.freshness = context.tracker.identity, freshness
        self.records, self.log = ItemRecords(self.frontier.metadata), log
        self._removals = Removals(self.frontier, self.records, self.log, freshness.run_again)
        #: The changes in this run: their identities, each alone and with its digest.
        self._reported = HashSet(megabytes=4)
        #: The items that are passing: by ``id``, and their identities and digests.
        self._in_pipelines: dict[int, Passing] = {}
        self._claimed: dict[tuple[int, int], Passing] = {}
        self._search: Iterator[None] | None = None
        self._search_due = 0.0
        context.crawler.signals.connect(self._item_dropped, signals.item_dropped)

    def start(self) -> None:
        self.log.start()
        watch_pipelines(self.context.crawler, self._item_passed)

    def claim(
        self,
        node: Node,
        item: object,
        key: dict[str, Any],
        identity: int,
        digest: int,
        earlier: ItemRecord | None,
    ) -> Passing | None:
        """None if another page in progress has the same change, which must come out once."""
        backend, name = self.frontier.backend, f"{identity} {digest} {earlier and earlier.digest}"
        other = self._claimed.get((identity, digest))
        if other is not None and self.frontier.dispatcher.holds(other.node):
            return None
        # Also for a lone worker, which may not have heard yet that another has joined.
        if backend.shared and not backend.metadata.claim(name, node.key):
            return None
        is_first, is_different = map(self._reported.add, (identity, identity ^ digest))
        if is_different and not (is_first or self.config.continuous or earlier is None):
            self._identity.warn_of_shared_key(key, node.url)
        record = ItemRecord(digest, as_json(key), as_json(item), since=time.time())
        passing = Passing(node, item, identity, record, earlier)
        self._claimed[identity, digest] = self._in_pipelines[id(item)] = passing
        return passing

    def release(self, claims: Sequence[Passing]) -> None:
        for each in claims:
            if self._claimed.get(change := (each.identity, each.record.digest)) is each:
                del self._claimed[change]
            self._in_pipelines.pop(id(each.item), None)

    def set_items_of(
        self, node: Node, stored: PageItems, now: dict[int, int], *, is_gone: bool
    ) -> None:
        """Store the digests of a page's items, and note which have left it."""
        before, doubt, departures = stored.digests, stored.doubt, {}
        if now:
            doubt &= ~Doubt.EMPTIED
        if left := before.keys() - now.keys():
            doubt = Doubt(0) if now or is_gone else Doubt.EMPTIED
            if len(before) > 1:
                doubt |= Doubt.LISTING
        if left or stored.departures:
            judged = self.records.judged_until
            departures = {each: when for each, when in stored.departures.items() if when > judged}
            departures |= dict.fromkeys(left, max(time.time(), judged + 1e-3))
        self.records.set_page(node.key, PageItems.of(now, departures, doubt))
        if self._removals.arrivals is not None:
            self._removals.arrivals |= now.keys() - before.keys()

    def empty(self, node: Node) -> None:
        """The page is forgotten, so its items leave it."""
        (stored,) = self.records.pages([node.key])
        if stored.packed:
            self.set_items_of(node, stored, {}, is_gone=True)

    def needs(self, node: Node) -> bool:
        """A forgotten page stays until it is known whether its items are gone."""
        (page,) = self.records.pages([node.key])
        if not (is_open := max(page.departures.values(), default=0) > self.records.judged_until):
            self.records.delete_page(node.key)
        return is_open

    def search_once(self, reading: Reading) -> bool:
        """Look for removed items at the end of a pass. Return whether that has queued pages."""
        if self._search_due == math.inf:
            return False
        queued = len(self.frontier)
        for _ in self._removals.search(reading):
            pass
        self._search_due = math.inf
        return len(self.frontier) > queued

    def search_in_slices(self) -> None:
        """The same for a continuous crawl, a slice at a time."""
        if self._search is None:
            if time.time() < self._search_due:
                return
            self._search = self._removals.search_while_crawling()
        if next(self._search, "ended") == "ended":
            self._search, self._search_due = None, time.time() + self.config.min_revisit_interval

    def _item_passed(self, item: object, result: object) -> None:
        if (passing := self._in_pipelines.get(id(item))) is not None:
            passing.record.exported = as_json(result)

    def _item_dropped(self, item: object) -> None:
        if (passing := self._in_pipelines.get(id(item))) is not None:
            passing.is_dropped = True

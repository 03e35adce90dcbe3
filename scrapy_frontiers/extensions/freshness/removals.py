"""Find the items that have left a page, and that no other page has."""

from __future__ import annotations

import logging
import math
import time
from array import array
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from scrapy_frontiers.extensions.freshness.change_log import Change, ChangeLog
from scrapy_frontiers.extensions.freshness.history import History
from scrapy_frontiers.frontier.backend import BATCH, TOTALS
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy_frontiers.extensions.freshness.item_records import ItemRecords, PageItems
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.yields.hashes import Hashes

logger = logging.getLogger(__name__)

#: The counter of the items that have been reported, and not removed.
KNOWN = "known items"
_FEW = 3  # fewer removals are never held


class Removals:
    def __init__(self, frontier: Frontier, records: ItemRecords, log: ChangeLog) -> None:
        self._frontier, self._records, self._log = frontier, records, log
        self._has_warned = False
        #: The items that have joined a page since the search began.
        self.arrivals: set[int] | None = None

    def search(self) -> Iterator[None]:
        """In steps. A departure is judged once every page has been visited since."""
        self.arrivals, since = set(), self._records.judged_until
        identities, times = array("Q"), array("d")
        until = time.time() if self._frontier.config.continuous else math.inf
        for nodes, pages in self._pages():
            if self._frontier.config.continuous:
                until = min([until, *map(_last_visit, nodes)])
            for page in pages:
                identities.extend(page.departures)
                times.extend(page.departures.values())
            yield
        is_due = (np.array(times) > since) & (np.array(times) <= until)
        candidates = np.unique(np.array(identities, np.uint64)[is_due])
        for _, pages in self._pages() if len(candidates) else ():
            present = np.frombuffer(b"".join(page.packed for page in pages), "<u8")[::2]
            candidates = _without(candidates, present)
            yield
        gone = _without(candidates, np.array(list(self.arrivals), np.uint64)).tolist()
        self.arrivals = None
        if is_due.any() and not self._is_held(len(gone)):
            for start in range(0, len(gone), BATCH):
                self._remove(gone[start : start + BATCH])
            self._records.judged_until = float(np.array(times)[is_due].max())

    def _pages(self) -> Iterator[tuple[list[Node], Iterator[PageItems]]]:
        for nodes in self._frontier.nodes.scan(set(State)):
            yield nodes, self._records.pages([node.key for node in nodes if node.history])

    def _is_held(self, count: int) -> bool:
        known = self._frontier.metadata.counters(TOTALS)[KNOWN]
        if count < _FEW or 2 * count <= known or self._frontier.config.confirm_removals:
            return False
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "%d of %d items have vanished at once, as after a block or a redesign, so none is "
                "reported as removed. If they really are gone, run the crawl once with "
                "-s FRONTIER_CONFIRM_REMOVALS=True.",
                *(count, known),
            )
        return True

    def _remove(self, identities: list[int]) -> None:
        found = zip(identities, list(self._records.items(identities)), strict=True)
        records = {identity: record for identity, record in found if record is not None}
        changes = [Change("removed", r.key, b"", r.values) for r in records.values() if r.key]
        self._log.report(changes)
        for identity in records:
            self._records.delete_item(identity)
        self._frontier.metadata.increment(TOTALS, KNOWN, -len(changes))


def _without(ordered: Hashes, others: Hashes) -> Hashes:
    if not len(ordered):
        return ordered
    places = np.minimum(np.searchsorted(ordered, others), len(ordered) - 1)
    found = places[ordered[places] == others]
    return np.delete(ordered, found) if len(found) else ordered


def _last_visit(node: Node) -> float:
    """Infinite for a page that need not be waited for."""
    if node.state in (State.FAILED, State.DROPPED) or (node.state is State.DONE and not node.due):
        return math.inf
    return History.unpack(node.history).visited

"""Find the items that have left a page, and that no other page has."""

from __future__ import annotations

import logging
import math
import time
from array import array
from typing import TYPE_CHECKING

import numpy as np

from scrapy_frontiers.changes.doubts import Doubts
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.frontier.backend import BATCH, TOTALS
from scrapy_frontiers.frontier.outage import Lookups
from scrapy_frontiers.items.history import Change
from scrapy_frontiers.items.records import Doubt, ItemRecord, PageItems
from scrapy_frontiers.model.nodes import UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from scrapy_frontiers.changes.change_log import ChangeLog
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.items.records import ItemRecords
    from scrapy_frontiers.site_stats.hashes import Hashes

logger = logging.getLogger(__name__)

#: The counter of the items that have been reported, and not removed.
KNOWN = "known items"
_FEW = 3  # fewer removals are never held


class Removals:
    def __init__(
        self,
        frontier: Frontier,
        records: ItemRecords,
        log: ChangeLog,
        run_again: Callable[[Node], None],
    ) -> None:
        self._run_again = run_again
        self._frontier, self._records, self._log = frontier, records, log
        self._has_warned = False
        #: The items that have joined a page since the search began.
        self.arrivals: set[int] | None = None

    def search(self, *, is_split: bool = False) -> Iterator[None]:
        """A generator, so that the work is done in slices.

        An item that left a page counts as removed only when every page has been visited since.
        """
        lookups = Lookups(self._frontier.metadata)
        self.arrivals, since = set(), self._records.judged_until
        until = time.time() if self._frontier.config.continuous else math.inf
        doubts = Doubts(self._frontier, is_split=is_split)
        leaving: dict[Node, PageItems] = {}
        for nodes, pages in self._pages():
            if self._frontier.config.continuous:
                until = min([until, *map(_last_visit, nodes)])
            for node in nodes:
                page = next(pages) if node.history else PageItems()
                doubts.note(node, page)
                if any(when > since for when in page.departures.values()):
                    leaving[node] = page
            yield
        yield from doubts.find_links_to(leaving)
        waiting = {n: page for n, page in leaving.items() if doubts.must_wait(n, page)}
        identities, times = array("Q"), array("d")
        for page in leaving.values():
            identities.extend(page.departures)
            times.extend(page.departures.values())
        is_due = (np.array(times) > since) & (np.array(times) <= until)
        candidates = np.unique(np.array(identities, np.uint64)[is_due])
        departed = candidates
        for nodes, pages in self._pages() if len(candidates) else ():
            holders = dict(zip((node for node in nodes if node.history), pages, strict=True))
            present = np.frombuffer(b"".join(page.packed for page in holders.values()), "<u8")[::2]
            candidates = _without(candidates, present)
            self._check_holders(holders, set(present[np.isin(present, departed)].tolist()))
            yield
        gone = set(_without(candidates, np.array(list(self.arrivals), np.uint64)).tolist())
        self.arrivals = None
        if not is_due.any() or self._is_held(len(gone)):
            return
        lookups.check()
        doubted = {node: gone & page.departures.keys() for node, page in waiting.items()}
        sure = list(gone.difference(*doubted.values()))
        for start in range(0, len(sure), BATCH):
            self._remove(sure[start : start + BATCH])
        judged = float(np.array(times)[is_due].max())
        self._put_off({node: items for node, items in doubted.items() if items}, judged)
        lookups.check()
        self._records.judged_until = judged

    def _check_holders(self, holders: dict[Node, PageItems], moved: set[int]) -> None:
        """If an item has left the page that reported it, hand it to another that has it."""
        identities = list(moved)
        found = zip(identities, self._records.items(identities), strict=True)
        reported = {identity: record.digest for identity, record in found if record is not None}
        for node, page in holders.items() if reported else ():
            digests = page.digests
            others = [
                i for i, digest in digests.items() if digest and digest != reported.get(i, digest)
            ]
            if others and node.state is State.DONE and not node.flags & UNSTORED:
                digests |= dict.fromkeys(others, 0)
                self._records.set_page(node.key, PageItems.of(digests, page.departures, page.doubt))
                self._run_again(node)

    def _put_off(self, doubted: dict[Node, set[int]], judged: float) -> None:
        when = max(time.time(), judged + 1e-3)
        for node, identities in doubted.items():
            (page,) = self._records.pages([node.key])  # it may have been visited meanwhile
            if not page.departures:
                continue
            page.departures |= dict.fromkeys(identities, when)
            page.doubt |= Doubt.WAITED
            self._records.set_page(node.key, page)
        if doubted:
            logger.warning(
                "%d items have left their pages, such as %s, but those pages are empty or a "
                "listing was not read in this run. Their removal waits for the next pass.",
                *(sum(map(len, doubted.values())), next(iter(doubted)).url),
            )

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
        gone = ItemRecord(0, since=time.time())
        changes = [Change.between(record, gone) for record in records.values() if record.key]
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

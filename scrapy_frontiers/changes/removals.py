"""Find the items that have left a page, and that no other page has."""

from __future__ import annotations

import logging
import math
import time
from array import array
from typing import TYPE_CHECKING

import numpy as np

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.reading import Reading
from scrapy_frontiers.changes.unread_pages import LOST_LINKS
from scrapy_frontiers.frontier.backend import BATCH, TOTALS
from scrapy_frontiers.frontier.outage import Lookups
from scrapy_frontiers.items.history import Change
from scrapy_frontiers.items.records import Doubt, ItemRecord, PageItems
from scrapy_frontiers.model.nodes import ROOT, UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator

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

    def search_while_crawling(self) -> Iterator[None]:
        """A continuous crawl never reads a listing in one go."""
        reading = Reading(self._frontier, began=math.inf)
        yield from reading.unread.find()
        yield from reading.check_unread_pages()
        yield from self.search(reading)

    def search(self, reading: Reading) -> Iterator[None]:
        """A generator, so that the work is done in slices.

        An item that left a page counts as removed only when every page has been visited since.
        """
        lookups = Lookups(self._frontier.metadata)
        self.arrivals, since = set(), self._records.judged_until
        until = time.time() if self._frontier.config.continuous else math.inf
        leaving: dict[Node, PageItems] = {}
        for nodes, pages in self._pages():
            if self._frontier.config.continuous:
                until = min([until, *map(_last_visit, nodes)])
            for node in nodes:
                page = next(pages) if node.history else PageItems()
                if any(when > since for when in page.departures.values()):
                    leaving[node] = page
            yield
        linked: set[int] = set()
        yield from self._find_links(
            [n for n in leaving if Doubt.EMPTIED in leaving[n].doubt], linked
        )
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
        doubted = self._doubted(leaving, gone, linked, reading)
        sure = list(gone.difference(*doubted.values()))
        for start in range(0, len(sure), BATCH):
            self._remove(sure[start : start + BATCH])
        judged = float(np.array(times)[is_due].max())
        self._put_off(doubted, judged)
        lookups.check()
        self._records.judged_until = judged

    def _find_links(self, nodes: Collection[Node], linked: set[int]) -> Iterator[None]:
        """In steps. Add the pages among them that are still linked."""
        wanted = {node.page for node in nodes}
        linked.update(node.page for node in nodes if node.flags & ROOT)
        for records in self._frontier.graph.scan() if wanted else ():
            for record in records:
                linked |= wanted.intersection(record.link_keys) - {record.page}
            yield

    def _doubted(
        self, leaving: dict[Node, PageItems], gone: set[int], linked: set[int], reading: Reading
    ) -> dict[Node, set[int]]:
        """An item is gone if its own page says so, or a whole reading of its listing lacks it."""
        left = {node: gone & page.departures.keys() for node, page in leaving.items()}
        silent = {
            node: reason
            for node, page in leaving.items()
            if left[node] and node.page in linked and (reason := _why_silent(node, page, reading))
        }
        for node, reason in silent.items():
            if Doubt.LISTING in leaving[node].doubt and Doubt.WAITED not in leaving[node].doubt:
                reading.doubt_host(node, reason)
        doubted: dict[Node, set[int]] = {}
        example = ""
        for node, page in leaving.items() if not self._frontier.config.confirm_removals else ():
            is_own_word = not page.doubt & ~Doubt.WAITED and node.key not in reading.listing_pages
            for item in () if is_own_word else left[node]:
                if (
                    why := f"{node.url} {silent[node]}"
                    if node in silent
                    else reading.doubt(node, item)
                ):
                    doubted.setdefault(node, set()).add(item)
                    example = why
        if doubted:
            logger.warning(
                "%d items are missing, but are not reported as removed, since %s. If they really "
                "are gone, run the crawl once with -s FRONTIER_CONFIRM_REMOVALS=True.",
                *(len(set[int]().union(*doubted.values())), example),
            )
        return doubted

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


def _why_silent(node: Node, page: PageItems, reading: Reading) -> str:
    """A page that is still linked and has lost all its items may only be out of order."""
    if Doubt.EMPTIED not in page.doubt:
        return ""
    is_news = Doubt.WAITED not in page.doubt and node.key not in reading.listing_pages
    reason = reading.unread.reasons.get(node.key, LOST_LINKS)
    return reason if reason != LOST_LINKS else "has lost all its items" * is_news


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

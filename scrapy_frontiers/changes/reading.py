"""Whether a pass has read its listings whole, so that what they lack is gone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import msgpack

from scrapy_frontiers.changes.listing_pages import todays_listings
from scrapy_frontiers.changes.listings import Listing
from scrapy_frontiers.changes.unread_pages import LOST_LINKS, UnreadPages
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.nodes import Node

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.site_stats.hashes import Hashes

_PREFIX = "listing/"
#: A listing speaks for another only if it is nearly as large. One of new arrivals is not.
_AS_LARGE = 0.9


class Reading:
    """A listing that is inconsistent leaves its own rows in doubt.

    One that was not read leaves its whole host in doubt, since any row may have moved to it.
    """

    def __init__(self, frontier: Frontier, began: float) -> None:
        self._frontier, self.unread = frontier, UnreadPages(frontier, began)
        #: The reasons for doubt, by host and by row.
        self._hosts: dict[str, str] = {}
        self._rows: dict[int, str] = {}
        #: The keys of the pages that are one of several in a listing.
        self.listing_pages: set[int] = set()
        #: The pages to read again, and by listing the rows that must then still be missing.
        self.seams: set[int] = set()
        self.missing: dict[str, Hashes] = {}
        self._to_store: list[Listing] = []
        self._outdated: set[str] = set()

    def doubt(self, node: Node, *items: int) -> str:
        """Why it is no evidence that the page has lost its links or these items, if it is none."""
        if self._frontier.config.confirm_removals:
            return ""
        rows = (self._rows.get(row % 2**64) for row in (node.page, node.parent or 0, *items))
        reasons = self.unread.hidden.get(node.key), self._hosts.get(node.host), *rows
        return next(filter(None, reasons), "")

    def doubt_host(self, node: Node, reason: str) -> None:
        self._hosts.setdefault(node.host, f"{node.url} {reason}")

    def check_unread_pages(self) -> Iterator[None]:
        """In steps."""
        yield from self.unread.trace()
        for node in self.unread.listings:
            self.doubt_host(node, self.unread.reasons[node.key])

    def check_listings(self, were_missing: Mapping[str, Hashes], *, is_split: bool) -> None:
        """``were_missing`` is ``missing`` as it was before the seams were read again."""
        decode = msgpack.Decoder(Listing).decode
        stored = {each.name: each for each in map(decode, self._frontier.metadata.scan(_PREFIX))}
        known = {key for listing in stored.values() for key in listing.pages}
        flawed: list[tuple[Listing, str]] = []
        whole: list[Listing] = []
        for listing in todays_listings(self._frontier, known):
            earlier = stored.pop(listing.name, None) or Listing(listing.name)
            if max(len(listing.pages), len(earlier.pages)) > 1:
                self.listing_pages.update(listing.pages, earlier.pages)
            self.unread.excuse_empty(listing.past_the_end(earlier))
            flaw = self._flaw(listing, earlier, were_missing.get(listing.name))
            if flaw and earlier.pages:
                flawed.append((earlier, f"{self._first_page(listing).url} {flaw}"))
                later = np.union1d(listing.rows, earlier.rows).tobytes()
                self._to_store.append(Listing(listing.name, earlier.pages, earlier.totals, later))
                continue
            if flaw and not known:  # a job of an earlier release does not know the rows it had
                self.doubt_host(self._first_page(listing), flaw)
            whole.append(earlier)
            self._to_store += [listing] if listing != earlier else []
            self._note_seams(listing, earlier, is_split=is_split)
        self._outdated = set(stored)
        for listing, reason in flawed:
            rows = listing.rows
            for other in whole:
                if len(other.rows) >= _AS_LARGE * len(listing.rows):
                    rows = np.setdiff1d(rows, other.rows, assume_unique=True)
            self._rows.update(dict.fromkeys(rows.tolist(), reason))

    def store(self) -> None:
        """The pass has ended."""
        metadata = self._frontier.metadata
        metadata.set_many((_name(each.name), msgpack.encode(each)) for each in self._to_store)
        for name in () if self._hosts else self._outdated:
            metadata.delete(_name(name))

    def _flaw(self, listing: Listing, earlier: Listing, were_missing: Hashes | None) -> str:
        if self._frontier.config.confirm_removals or listing.is_proved_whole(earlier):
            return ""
        if listing.breaks_off(earlier):  # that is believed the second time
            self.doubt_host(self._first_page(listing), "has lost a page of rows")
        for key in listing.pages.keys() & earlier.pages.keys():
            if (reason := self.unread.reasons.get(key, LOST_LINKS)) != LOST_LINKS:
                return f"has a page that {reason}"
        if were_missing is not None and np.isin(were_missing, listing.rows).any():
            return "has moved its rows while it was read"
        return listing.inconsistency(earlier)

    def _note_seams(self, listing: Listing, earlier: Listing, *, is_split: bool) -> None:
        if len(listing.pages) == 1 or listing.is_proved_whole(earlier):
            return
        if len(missing := listing.lacks(earlier)):
            self.missing[listing.name] = missing
            self.seams |= listing.seams(earlier)
            if is_split:  # a row may have gone to the top between two runs
                self.seams.add(next(iter(listing.pages)))

    def _first_page(self, listing: Listing) -> Node:
        key = next(iter(listing.pages))
        return self._frontier.nodes.find(key) or Node(key, key)


def _name(listing: str) -> str:
    return _PREFIX + digest(listing)[:16]

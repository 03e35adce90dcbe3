"""What is remembered of a page between visits, and how often it seems to change."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import msgspec

from scrapy_frontiers.changes.endings import Ending
from scrapy_frontiers.frontier.page_data import Column, Field

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata

# The imagined history of a page that has none. Times are in units of the usual interval.
_PRIOR_CHANGES, _PRIOR_QUIET = 0.4, 2.0
_HALF_LIFE = 12.0  # changes come in bursts, so old visits count for less
_KEPT_CHANGES = 8
_LINKS_IN_A_NODE = 1000  # Redis gives a history 64 KB
_MANY_LINKS: Column[list[int]] = Column(
    Field.UNFILTERED_LINKS, msgspec.msgpack.Decoder(list[int]).decode
)


class ItemDigests(msgspec.Struct, array_like=True):
    """Of a page's items without a key. The fields are stored by position."""

    whole: int = 0
    #: Without the time of the crawl.
    lasting: int = 0
    #: Short hashes of each field's name and values, only to name a field that is noise.
    by_field: dict[int, int] = {}

    @classmethod
    def owed(cls) -> ItemDigests:
        """No items are like these, so the page's next ones go on."""
        return cls(-1, -1)

    def is_like(self, other: ItemDigests) -> bool:
        return self.whole == other.whole or self.lasting == other.lasting


class History(msgspec.Struct, array_like=True):
    """The fields are stored by position: add at the end only."""

    #: When the last visit that succeeded began, and what it found.
    visited: float = 0.0
    checksum: bytes = b""
    etag: bytes = b""
    last_modified: bytes = b""
    #: A digest of the callback, ``cb_kwargs`` and ``meta`` with which the spider last saw it.
    arguments: bytes = b""
    #: It is gone, and is not asked for again unless the spider yields it again.
    is_retired: bool = False
    #: A 304 will not do for its next visit, as when its callback did not run to the end.
    must_run: bool = False
    #: Its ``dont_filter`` children, whose keys are not in the link graph.
    unfiltered_links: list[int] = []

    #: The weighted sum of the intervals that ended with no change.
    quiet: float = 0.0
    #: The weight and the length of those that ended with one.
    changes: list[tuple[float, float]] = []
    importance: float = 1.0
    #: The cell of the histogram in ``policy.Policy`` in which it is counted.
    cell: str = ""
    #: Its ``unfiltered_links`` are too many for a node, and are in the metadata instead.
    has_many_links: bool = False
    #: How ``checksum`` was made: see ``checksums.Method``.
    method: int = 0
    #: A digest of where it redirects to.
    target: bytes = b""
    #: A digest of the code, the arguments and the settings that last made its items.
    spider_version: bytes = b""
    #: It has never answered with content. A link on an unchanged page does not make the crawl try
    #: it again.
    is_dead_link: bool = False

    #: The number of the last pass in which it answered, or 0 if its last visit failed.
    last_pass: int = 0
    #: Its last visit found a change: with an item key in its items, and otherwise in its content.
    has_changed: bool = False
    #: That visit found none of its earlier links, as on a page that says "back soon".
    has_lost_links: bool = False
    #: Its callback downloads more, so that the same response may give other items.
    reads_more: bool = False
    #: For how many visits in a row a pipeline has dropped one of its items.
    drops: int = 0
    #: The checksum guard's name for its content, if the guard takes it for the original.
    content: str = ""
    #: How many items its callback last yielded, or None if that was not noted.
    items: int | None = None
    #: It sets a cookie, or yields tokens or forms, so neither a 304 nor its stored links will do.
    #: That is taken for granted until a visit has shown otherwise.
    needs_body: bool = True
    #: It is one of the few pages that set some cookie, so no pass may skip it.
    gives_cookie: bool = False
    #: The cookies that it was last asked for with: see ``cookie_effects.py``.
    cookies: bytes | None = None
    item_digests: ItemDigests | None = None
    ending: Ending = Ending.NONE
    #: The number of rows that it says its whole listing has.
    total: int | None = None
    #: It used to have content, and now has a temporary redirect.
    is_diverted: bool = False
    #: How many of its visits in a row have failed.
    failures: int = 0
    #: It gave its cookie before the pass had any item. It must again, or the items might differ.
    goes_first: bool = False

    @classmethod
    def unpack(cls, packed: bytes) -> History:
        return msgspec.msgpack.decode(packed, type=cls) if packed else cls()

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def keep_unfiltered_links(self, keys: list[int], node: int, metadata: Metadata) -> None:
        self.has_many_links = len(keys) > _LINKS_IN_A_NODE
        self.unfiltered_links = [] if self.has_many_links else keys
        if self.has_many_links:
            _MANY_LINKS.set(metadata, node, keys)

    def all_unfiltered_links(self, node: int, metadata: Metadata) -> list[int]:
        stored = _MANY_LINKS.get(metadata, node) if self.has_many_links else None
        return stored or self.unfiltered_links

    def observe(self, interval: float, usual: float, *, has_changed: bool) -> None:
        if interval <= 0:
            return
        fading = 0.5 ** (interval / (_HALF_LIFE * usual))
        self.quiet = self.quiet * fading + (0 if has_changed else interval)
        self.changes = [(weight * fading, length) for weight, length in self.changes]
        self.changes = [change for change in self.changes if change[0] > 0.001]
        if has_changed:
            self.changes.append((1.0, interval))
        if len(self.changes) > _KEPT_CHANGES:
            (a, first), (b, second) = self.changes[:2]
            self.changes[:2] = [(a + b, (a * first + b * second) / (a + b))]

    def change_rate(self, usual: float) -> float:
        """In changes a second. The prior removes most of the bias, and keeps it finite."""
        changes = [*self.changes, (_PRIOR_CHANGES, usual)]
        return likeliest_rate(changes, self.quiet + _PRIOR_QUIET * usual)


def likeliest_rate(changes: list[tuple[float, float]], quiet: float) -> float:
    """Cho and Garcia-Molina's estimator for uneven intervals.

    A visit sees one change however many there were, so changes over time would be too low.
    This solves sum(length / (exp(rate * length) - 1)) = quiet instead.
    """
    count = sum(weight for weight, _ in changes)
    low, high = count / (quiet + sum(weight * length for weight, length in changes)), count / quiet
    while high > 1.001 * low:
        rate = math.sqrt(low * high)
        if sum(w * length / math.expm1(min(rate * length, 700)) for w, length in changes) > quiet:
            low = rate
        else:
            high = rate
    return low

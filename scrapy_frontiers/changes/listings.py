"""One reading of a listing, and the signs that it was not whole."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.site_stats.hashes import Hashes

#: With this many pages, a row that is on all of them is pinned there.
_PAGES_TO_SEE_PINS = 3


def unpack(rows: bytes) -> Hashes:
    return np.frombuffer(rows, "<u8")


class Listing(msgspec.Struct, dict=True):
    """A row is an item's identity, or the key of a record's page. The fields are stored by name."""

    name: str
    #: By the key of each page, in order.
    pages: dict[int, bytes] = {}
    #: The different totals that the pages state.
    totals: set[int] = set()
    #: The rows of later readings, which were not whole and so did not replace this one.
    later: bytes = b""

    @cached_property
    def rows(self) -> Hashes:
        return np.unique(unpack(b"".join([*self.pages.values(), self.later])))

    def lacks(self, earlier: Listing) -> Hashes:
        return np.setdiff1d(earlier.rows, self.rows, assume_unique=True)

    @property
    def adds_up(self) -> bool:
        return self.totals == {len(self.rows)}

    def is_proved_whole(self, earlier: Listing) -> bool:
        return self.adds_up and len(earlier.totals) == 1

    def inconsistency(self, earlier: Listing) -> str:
        """What some listings do every day is no sign, so ``earlier`` is the last whole reading."""
        if len(self.totals) > 1 and len(earlier.totals) == 1:
            return "has changed its total while it was read"
        had_own_rows = set(earlier._own_pages.values())
        if had_own_rows.intersection(self._keys_with_rows[:-1]) - set(self._own_pages.values()):
            return "has a page that repeats another"
        is_usual = np.isin(self._repeats[0], earlier._repeats[0]).all()
        return "" if is_usual or self._overlap & earlier._overlap else "repeats rows"

    def past_the_end(self, earlier: Listing) -> list[int]:
        """The pages after the last one with rows, if that is short."""
        if not (own := list(self._own_pages.values())):
            return []
        sizes = [len(earlier.pages.get(own[-1], b"")), *(len(self.pages[key]) for key in own)]
        keys = list(self.pages)
        return keys[keys.index(own[-1]) + 1 :] if sizes[-1] < max(sizes) else []

    def breaks_off(self, earlier: Listing) -> bool:
        """A page has lost all its rows, or the last pages are gone and the total is not."""
        sound = {*self._own_pages.values(), *self.past_the_end(earlier)}
        emptied = (earlier.pages.get(key, b"") for key in self.pages if key not in sound)
        if np.isin(unpack(b"".join(emptied)), self.lacks(earlier)).any():
            return True
        is_short = len(self.rows) < min(self.totals, default=0)
        return earlier.adds_up and is_short and len(self.pages) < len(earlier.pages)

    def seams(self, earlier: Listing) -> set[int]:
        """The pages after whose last row a missing row would stand.

        If an earlier row was deleted during the reading, the missing one has slipped into them.
        """
        before, keys = unpack(b"".join(earlier.pages.values())), self._keys_with_rows
        is_missing = np.isin(before, self.lacks(earlier))
        after_a_gap = before[1:][is_missing[:-1] & ~is_missing[1:]]
        ahead_of_a_gap = before[:-1][~is_missing[:-1] & is_missing[1:]]
        lasts = np.isin(self._ends(keys[:-1], -1), ahead_of_a_gap)
        firsts = np.isin(self._ends(keys[1:], 0), after_a_gap)
        return {keys[place] for place in np.flatnonzero(lasts | firsts)}

    def _ends(self, keys: Iterable[int], end: int) -> Hashes:
        return np.array([unpack(self.pages[key])[end] for key in keys], np.uint64)

    @cached_property
    def _keys_with_rows(self) -> list[int]:
        return [key for key, rows in self.pages.items() if rows]

    @cached_property
    def _own_pages(self) -> dict[bytes, int]:
        """By their sorted rows, the pages that do not repeat an earlier one."""
        pages: dict[bytes, int] = {}
        for key in self._keys_with_rows:
            pages.setdefault(np.unique(unpack(self.pages[key])).tobytes(), key)
        return pages

    @cached_property
    def _repeats(self) -> tuple[Hashes, int]:
        """The rows that are on several pages, and how many places that takes from others."""
        pages = self._own_pages
        rows, counts = np.unique(unpack(b"".join(pages)), return_counts=True)
        is_repeated = (counts > 1) & (counts < max(len(pages), _PAGES_TO_SEE_PINS))
        return rows[is_repeated], int((counts[is_repeated] - 1).sum())

    @property
    def _overlap(self) -> set[tuple[int, int]]:
        """The repeats of each page or each seam, if all may have the same number."""
        places, pages = self._repeats[1], len(self._own_pages)
        parts = enumerate((pages, pages - 1)) if pages >= _PAGES_TO_SEE_PINS else ()
        return {(kind, places // count) for kind, count in parts if not places % count}

"""The trap guard's memory: bounded in the process, and copied to the backend if that lasts."""

from __future__ import annotations

from array import array
from collections import OrderedDict
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Backend

# Each holds the upper halves of its two latest hashes. With one, a small crawl would forget.
_BUCKETS = 1 << 21
_JOURNAL_PAGES = 10_000
_JOURNAL_ENTRIES = 2000  # for one page
_CACHED_TALLIES = 20_000


class Tally(msgspec.Struct):
    """What some URLs have brought. The fields are stored by name."""

    fetched: int = 0
    #: Pages that brought something new, and pages that at least differed from all before.
    new: int = 0
    distinct: int = 0
    #: Pages in a row that were not new, among those that no new page linked to.
    barren: int = 0
    #: Pages in a row that were not even distinct: among all, and among the others.
    alike: int = 0
    repeats: int = 0
    dropped: int = 0
    #: Pages in a row that were read and found new, and those taken on trust since the last.
    streak: int = 0
    unread: int = 0


class Memory:
    """When full it forgets, and what is forgotten looks new: that loses no page."""

    def __init__(self, backend: Backend) -> None:
        metadata = backend.metadata
        self._metadata = metadata if backend.durable else None
        self._table = np.zeros(2 * _BUCKETS, np.uint32).data
        self._journal = array("Q")
        self._tallies: OrderedDict[str, Tally] = OrderedDict()
        self._changed: dict[str, Tally] = {}
        self._pages = int(metadata.get("trap/pages") or 0)
        journal = [f"trap/seen/{page}" for page in range(min(self._pages, _JOURNAL_PAGES))]
        for hashes in metadata.get_many(journal):
            self._take_in("trap/seen/", hashes or b"")
        metadata.watch("trap/", self._take_in)

    def _take_in(self, name: str, value: bytes) -> None:
        """Learn from a note of an earlier run or of another worker."""
        kind, _, subject = name.removeprefix("trap/").partition("/")
        if kind == "seen":
            hashes = np.frombuffer(value, "<u8")
            table = np.asarray(self._table)
            hashes = hashes[table[hashes % _BUCKETS * 2] != hashes >> 32]
            slots = hashes % _BUCKETS * 2
            table[slots + 1], table[slots] = table[slots], hashes >> 32
        elif kind == "pages":
            self._pages = max(self._pages, int(value))
        elif subject in self._tallies:
            self._tallies[subject] = msgspec.msgpack.decode(value, type=Tally)

    def __contains__(self, text: str) -> bool:
        hashed = xxh3_64_intdigest(text.encode(errors="replace"))
        slot = hashed % _BUCKETS * 2
        return hashed >> 32 in (self._table[slot], self._table[slot + 1])

    def add(self, text: str) -> bool:
        """Return whether it is new."""
        hashed = xxh3_64_intdigest(text.encode(errors="replace"))
        table, slot, mark = self._table, hashed % _BUCKETS * 2, hashed >> 32
        if table[slot] == mark:
            return False
        older, table[slot + 1], table[slot] = table[slot + 1], table[slot], mark
        if older == mark:
            return False
        if len(self._journal) < _JOURNAL_ENTRIES:
            self._journal.append(hashed)
        return True

    def tally(self, name: str) -> Tally:
        if name not in self._tallies:
            saved = self._metadata and self._metadata.get(f"trap/tally/{name}")
            self._tallies[name] = msgspec.msgpack.decode(saved, type=Tally) if saved else Tally()
            if len(self._tallies) > _CACHED_TALLIES:
                self._tallies.popitem(last=False)
        self._tallies.move_to_end(name)
        return self._tallies[name]

    def change(self, name: str) -> Tally:
        tally = self._changed[name] = self.tally(name)
        return tally

    def save(self) -> None:
        if self._metadata is not None:
            for name, tally in self._changed.items():
                self._metadata.set(f"trap/tally/{name}", msgspec.msgpack.encode(tally))
            if self._journal:
                hashes = np.array(self._journal, "<u8").tobytes()
                self._metadata.set(f"trap/seen/{self._pages % _JOURNAL_PAGES}", hashes)
                self._pages += 1
                self._metadata.set("trap/pages", b"%d" % self._pages)
        self._changed.clear()
        del self._journal[:]

"""A set of hashes in a fixed amount of memory."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Hashes = NDArray[np.uint64]
#: A named tuple of strings and numbers. Its class says what is known, so never rename one.
Fact = tuple[object, ...]


def hash_of(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))


def _hash_of_fact(fact: Fact) -> int:
    return hash_of(f"{type(fact).__name__}{tuple(fact)}")


class HashSet:
    """When it is full it forgets, and what is forgotten looks new.

    Each bucket holds the upper halves of its two latest hashes.
    """

    def __init__(self, megabytes: int) -> None:
        self._buckets = megabytes << 17
        self._array = np.zeros(2 * self._buckets, np.uint32)
        self._table = self._array.data  # faster for one value at a time

    def __contains__(self, hashed: int) -> bool:
        slot = hashed % self._buckets * 2
        return hashed >> 32 in (self._table[slot], self._table[slot + 1])

    def add(self, hashed: int) -> bool:
        """Return whether it is new."""
        table, slot, mark = self._table, hashed % self._buckets * 2, hashed >> 32
        if table[slot] == mark:
            return False
        older, table[slot + 1], table[slot] = table[slot + 1], table[slot], mark
        return older != mark

    def add_many(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Return which of them were not in it before."""
        table, slots, marks = self._array, hashes % self._buckets * 2, hashes >> 32
        is_new: NDArray[np.bool_] = (table[slots] != marks) & (table[slots + 1] != marks)
        slots = slots[is_new]
        table[slots + 1], table[slots] = table[slots], marks[is_new]
        return is_new

    def load(self, packed: bytes) -> None:
        if packed:
            self.add_many(np.frombuffer(packed, "<u8"))


class Facts(HashSet):
    """Also keeps the first few hashes that are new since ``take_news``, for the journal."""

    def __init__(self, megabytes: int, most_news: int) -> None:
        super().__init__(megabytes)
        self._most_news = most_news
        self._news: list[int] = []

    def has(self, fact: Fact) -> bool:
        return _hash_of_fact(fact) in self

    def note(self, fact: Fact) -> bool:
        """Return whether it is new."""
        is_new = self.add(hashed := _hash_of_fact(fact))
        if is_new and len(self._news) < self._most_news:
            self._news.append(hashed)
        return is_new

    def note_many(self, hashes: Hashes) -> NDArray[np.bool_]:
        is_new = self.add_many(hashes)
        self._news += hashes[is_new][: self._most_news - len(self._news)].tolist()
        return is_new

    def take_news(self) -> bytes:
        news, self._news = self._news, []
        return pack(news)


def pack(hashes: list[int]) -> bytes:
    return np.array(hashes, "<u8").tobytes() if hashes else b""

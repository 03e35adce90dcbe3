"""Find a stored simhash within three bits of a new one (Manku, Jain and Das Sarma)."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata

_DISTANCE = 3


class SimhashIndex:
    """Three differing bits leave one of four blocks the same, so four buckets are read.

    With a million hashes in one context, a bucket holds about fifteen.
    """

    def __init__(self, metadata: Metadata, context: str, url: str) -> None:
        self._metadata, self._url = metadata, url
        self._context = context[:16]

    def add(self, simhash: int) -> int:
        """Return a near hash that is stored, or else store and return this one."""
        names = [f"near/{self._context}{n}{simhash >> 16 * n & 0xFFFF:x}" for n in range(4)]
        names = [self._metadata.beside(name, self._url) for name in names]
        buckets = [bucket or b"" for bucket in self._metadata.get_many(names)]
        stored = (other for (other,) in struct.iter_unpack("<Q", b"".join(buckets)))
        nearest = min(stored, key=lambda other: (other ^ simhash).bit_count(), default=None)
        if nearest is not None and (nearest ^ simhash).bit_count() <= _DISTANCE:
            return int(nearest)
        for name, bucket in zip(names, buckets, strict=True):
            self._metadata.set(name, bucket + struct.pack("<Q", simhash))
        return simhash

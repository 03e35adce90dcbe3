"""One shard's part of the statistics, and its snapshot."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.site_stats.counts import Counts
from scrapy_frontiers.site_stats.curve import Curves
from scrapy_frontiers.site_stats.hosts import HostRecord
from scrapy_frontiers.site_stats.upgrade import add_rates

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.site_stats.entries import Entry

_FORMAT = 2
_CHUNK = 8192 * 8  # bytes of item hashes
_WRITERS = 4000


class Account(msgspec.Struct):
    """The fields are stored by name."""

    total: Counts = msgspec.field(default_factory=Counts)
    #: Only in a snapshot. At other times ``SiteStats`` has them.
    hosts: dict[str, HostRecord] = {}
    #: The last entry of each writer that it includes.
    numbers: dict[str, int] = {}
    #: How many chunks of item hashes have been written, and the hashes since.
    chunks: int = 0
    items: bytearray = msgspec.field(default_factory=bytearray)
    curves: Curves = msgspec.field(default_factory=Curves.empty)
    #: It includes all of the journal up to this entry.
    position: int = 0

    @classmethod
    def unpack(cls, stored: bytes | None) -> Account:
        if not stored:
            return cls()
        if stored[0] > _FORMAT:
            raise StoreError("A newer scrapy-frontiers has written this job. Upgrade to open it.")
        account = msgpack.decode(zlib.decompress(stored[1:]), type=cls)
        if stored[0] == 1:
            for record in account.hosts.values():
                add_rates(record)
        return account

    def pack(self, hosts: dict[str, HostRecord], position: int) -> bytes:
        numbers = dict(list(self.numbers.items())[-_WRITERS:])
        snapshot = msgspec.structs.replace(self, hosts=hosts, numbers=numbers, position=position)
        return bytes([_FORMAT]) + zlib.compress(msgpack.encode(snapshot), 1)

    def includes(self, entry: Entry) -> bool:
        return entry.number <= self.numbers.get(entry.writer, 0)

    def add(self, entry: Entry) -> None:
        self.numbers.pop(entry.writer, None)
        self.numbers[entry.writer] = entry.number
        self.items += entry.items
        if entry.page is not None:
            self.total.add(entry.page)
            self.curves.add(entry.page)

    def take_chunks(self) -> Iterator[tuple[int, bytes]]:
        """Those that are full, each with its number."""
        while len(self.items) >= _CHUNK:
            yield self.chunks, bytes(self.items[:_CHUNK])
            self.chunks += 1
            del self.items[:_CHUNK]

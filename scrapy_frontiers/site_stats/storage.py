"""Keep the statistics with the job: a journal entry for each page, and a snapshot at times."""

from __future__ import annotations

import secrets
import zlib
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.frontier.backend import JOURNAL_SIZE
from scrapy_frontiers.frontier.outage import Lookups
from scrapy_frontiers.site_stats.counts import Counts
from scrapy_frontiers.site_stats.curve import Curve
from scrapy_frontiers.site_stats.hosts import HostRecord, HostStats
from scrapy_frontiers.site_stats.site_stats import Entry, SiteStats
from scrapy_frontiers.site_stats.upgrade import add_rates

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata

_FORMAT = 2
_SNAPSHOT = "yields"
_CHUNK = 8192 * 8  # bytes of item hashes
_CHUNKS = 256
_WRITERS = 1000
_decode_entry = msgpack.Decoder(Entry).decode


class _Snapshot(msgspec.Struct):
    total: Counts = msgspec.field(default_factory=Counts)
    hosts: dict[str, HostRecord] = {}
    #: The last entry of each writer that it includes.
    numbers: dict[str, int] = {}
    #: How many chunks of item hashes have been written, and the hashes since.
    chunks: int = 0
    items: bytes = b""
    curves: tuple[Curve, Curve] = msgspec.field(default_factory=lambda: (Curve(), Curve()))


class SiteStatsStorage:
    """Each shard has a journal. The leader reads them all, and the others those of their shards."""

    def __init__(self, site_stats: SiteStats, metadata: Metadata, shards: int = 1) -> None:
        self._site_stats, self._metadata, self._shards = site_stats, metadata, shards
        self._writer, self._written = secrets.token_hex(4), 0
        self._was_follower = False
        self._load()
        metadata.watch(self._take_in)

    def _load(self) -> None:
        site_stats, metadata = self._site_stats, self._metadata
        stored = metadata.get(_SNAPSHOT)
        if stored and stored[0] > _FORMAT:
            raise StoreError("A newer scrapy-frontiers has written this job. Upgrade to open it.")
        last = (
            msgpack.decode(zlib.decompress(stored[1:]), type=_Snapshot) if stored else _Snapshot()
        )
        if stored and stored[0] == 1:
            for record in last.hosts.values():
                add_rates(record)
        self._numbers, self._chunks, self._items = last.numbers, last.chunks, bytearray(last.items)
        self._unsaved = 0
        site_stats.total = last.total
        site_stats.item_curve, site_stats.relevant_curve = last.curves
        site_stats.hosts.clear()
        site_stats.hosts.update((name, HostStats(record)) for name, record in last.hosts.items())
        site_stats.size = sum(1 + len(host) for host in site_stats.hosts.values())
        site_stats.items.load(last.items)
        for chunk in metadata.get_many([_chunk(n) for n in range(min(last.chunks, _CHUNKS))]):
            site_stats.items.load(chunk or b"")
        for entry in metadata.journal():
            self._take_in(entry)

    def write(self, entry: Entry) -> None:
        self._written += 1
        entry.writer, entry.number = self._metadata.beside(self._writer, None), self._written
        self._metadata.append(msgpack.encode(entry))
        self._count(entry)

    def follow_role(self, *, is_leader: bool) -> None:
        """A new leader starts from the last snapshot, since it has not read every journal."""
        if is_leader and self._was_follower and self._shards > 1:
            lookups = Lookups(self._metadata)
            self._load()
            lookups.check()
        self._was_follower = not is_leader

    def save(self, *, final: bool, is_leader: bool) -> None:
        """One worker writes the snapshots, and larger ones less often."""
        is_leader = is_leader and not (self._was_follower and self._shards > 1)
        due = 1 if final else min(max(500, self._site_stats.size // 4), JOURNAL_SIZE // 2)
        if self._unsaved < due:
            return
        while len(self._items) >= _CHUNK:
            if is_leader:
                self._metadata.set(_chunk(self._chunks % _CHUNKS), bytes(self._items[:_CHUNK]))
            self._chunks += 1
            del self._items[:_CHUNK]
        if is_leader:
            hosts = {name: host.record for name, host in self._site_stats.hosts.items()}
            numbers = dict(list(self._numbers.items())[-_WRITERS * self._shards :])
            state = _Snapshot(
                self._site_stats.total, hosts, numbers, self._chunks, bytes(self._items)
            )
            state.curves = self._site_stats.item_curve, self._site_stats.relevant_curve
            packed = zlib.compress(msgpack.encode(state), 1)
            self._metadata.set(_SNAPSHOT, bytes([_FORMAT]) + packed)
        self._unsaved = 0

    def _take_in(self, packed: bytes) -> None:
        entry = _decode_entry(packed)
        self._site_stats.remember(entry)
        if entry.number > self._numbers.get(entry.writer, 0):
            self._site_stats.apply(entry)
            self._count(entry)

    def _count(self, entry: Entry) -> None:
        self._numbers.pop(entry.writer, None)
        self._numbers[entry.writer] = entry.number
        self._items += entry.items
        self._unsaved += 1


def _chunk(number: int) -> str:
    return f"yields/items/{number}"


def read_site_stats(metadata: Metadata) -> SiteStats:
    SiteStatsStorage(site_stats := SiteStats(), metadata)
    return site_stats

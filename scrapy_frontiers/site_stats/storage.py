"""Keep the statistics with the job: a journal entry for each page, and a snapshot at times."""

from __future__ import annotations

import secrets
import time
from collections import deque
from itertools import cycle
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.frontier.journal import JOURNAL_SIZE, MOST_NEWS
from scrapy_frontiers.frontier.outage import Lookups
from scrapy_frontiers.site_stats.account import Account
from scrapy_frontiers.site_stats.entries import Entry
from scrapy_frontiers.site_stats.site_stats import SiteStats

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Backend

_SNAPSHOT = "yields"
_CHUNKS = 256  # in all shards together
_ON_THEIR_WAY = 1000
#: For the leader's sake, a shard gets a snapshot so soon. But neither the writing nor the reading
#: of those may take more than this share of a worker's time.
_SECONDS, _SHARE_OF_TIME = 5.0, 0.01
_decode_entry = msgpack.Decoder(Entry).decode


class SiteStatsStorage:
    """Each shard has the account of its own hosts, and a worker follows those where it works.

    The leader also reads the snapshots of the others, but not their journals.
    """

    def __init__(self, site_stats: SiteStats, backend: Backend) -> None:
        self._site_stats, self._placement = site_stats, backend.placement
        self._metadata, self._journal = backend.metadata, backend.journal
        self._writer, self._written = secrets.token_hex(4), 0
        self._shards = shards = range(backend.placement.shards)
        self._accounts, self._unsaved = [Account() for _ in shards], [0] * len(shards)
        #: This worker's latest entries, which may still be on their way to their shards.
        self._latest = [deque[bytes](maxlen=_ON_THEIR_WAY) for _ in shards]
        self._saves_at = [time.monotonic() + _SECONDS] * len(shards)
        self._surveyed, self._surveys_at = cycle(shards), 0.0
        self._led = set(self._journal.led)
        for shard in shards:
            account = self._snapshot(shard)
            # Only the journal has the hashes of texts and facts.
            recent = max(self._journal.end(shard) - JOURNAL_SIZE // len(shards), 0)
            self._adopt(shard, account, self._journal.read(shard, min(account.position, recent)))
        self._add_up()
        self._journal.watch(self._take_in)

    def write(self, entry: Entry) -> None:
        self._written += 1
        # Entries keep their order only on the way from one shard to another.
        writer = self._metadata.beside(self._writer, source := self._journal.at_hand)
        for shard, part in entry.split(self._placement, source).items():
            part.writer, part.number = writer, self._written
            self._journal.append(shard, packed := msgpack.encode(part))
            self._latest[shard].append(packed)
            self._count(shard, part)

    def keep_up(self, *, is_leader: bool) -> None:
        journal, led = self._journal, set(self._journal.led)
        for shard in led - self._led:  # its snapshots must lack nothing
            self._catch_up(shard, self._snapshot(shard))
        self._led = led
        for shard in journal.followed:
            if self._lag(shard) > MOST_NEWS:
                self._catch_up(shard, self._newer_snapshot(shard))
        if is_leader and (began := time.monotonic()) >= self._surveys_at:
            shard = next(self._surveyed)
            if shard not in journal.followed and (account := self._newer_snapshot(shard)):
                journal.skip_to(shard, account.position)
                self._adopt(shard, account, [])
                self._add_up()
            self._surveys_at = began + (time.monotonic() - began) / _SHARE_OF_TIME

    def catch_up(self) -> None:
        """With all shards, for a decision that concerns the whole job."""
        for shard in filter(self._lag, self._shards):
            is_far = self._lag(shard) > MOST_NEWS
            self._catch_up(shard, self._newer_snapshot(shard) if is_far else None)

    def save(self, *, final: bool) -> None:
        """Larger snapshots are written less often."""
        most = min(max(500, self._site_stats.size // 4), JOURNAL_SIZE // 2)
        for shard in self._journal.followed:
            began = time.monotonic()
            is_awaited = len(self._shards) > 1 and began >= self._saves_at[shard]
            if self._unsaved[shard] >= (1 if final or is_awaited else most):
                self._save(shard)
                seconds = (time.monotonic() - began) * len(self._led) / _SHARE_OF_TIME
                self._saves_at[shard] = began + max(seconds, _SECONDS)

    def _save(self, shard: int) -> None:
        account, journal = self._accounts[shard], self._journal
        is_writer = shard in self._led and shard in journal.led and self._lag(shard) <= MOST_NEWS
        for number, chunk in account.take_chunks():
            if is_writer:
                self._metadata.set(self._chunk_name(shard, number), chunk)
        if is_writer:
            hosts = {name: self._site_stats.hosts[name].record for name in self._hosts_of(shard)}
            packed = account.pack(hosts, journal.position(shard))
            self._metadata.set(self._metadata.beside(_SNAPSHOT, shard), packed)
        self._unsaved[shard] = 0

    def _lag(self, shard: int) -> int:
        return max(self._journal.end(shard) - self._journal.position(shard), 0)

    def _hosts_of(self, shard: int) -> list[str]:
        return [name for name in self._site_stats.hosts if self._placement.of_host(name) == shard]

    def _chunk_name(self, shard: int, number: int) -> str:
        return self._metadata.beside(f"yields/items/{number % self._kept_chunks}", shard)

    @property
    def _kept_chunks(self) -> int:
        return _CHUNKS // len(self._shards)

    def _snapshot(self, shard: int) -> Account:
        """It also takes in the hashes of the items that the snapshot has and this process lacks."""
        lookups = Lookups(self._metadata)
        account = Account.unpack(self._metadata.get(self._metadata.beside(_SNAPSHOT, shard)))
        first = max(self._accounts[shard].chunks, account.chunks - self._kept_chunks)
        names = [self._chunk_name(shard, number) for number in range(first, account.chunks)]
        for hashes in (*self._metadata.get_many(names), bytes(account.items)):
            self._site_stats.items.load(hashes or b"")
        lookups.check()
        return account

    def _newer_snapshot(self, shard: int) -> Account | None:
        account = self._snapshot(shard) if self._lag(shard) else None
        return account if account and account.position > self._journal.position(shard) else None

    def _catch_up(self, shard: int, snapshot: Account | None) -> None:
        if snapshot is None:
            for entry in self._journal.read(shard, self._journal.position(shard)):
                self._take_in(shard, entry)
        else:
            self._adopt(shard, snapshot, self._journal.read(shard, snapshot.position))
            self._add_up()

    def _adopt(self, shard: int, snapshot: Account, entries: list[bytes]) -> None:
        is_own = shard in self._journal.led
        self._site_stats.replace_hosts(self._hosts_of(shard), snapshot.hosts, is_own=is_own)
        snapshot.hosts = {}
        self._accounts[shard], self._unsaved[shard] = snapshot, 0
        for entry in (*entries, *self._latest[shard]):
            self._take_in(shard, entry)

    def _add_up(self) -> None:
        self._site_stats.add_up([(each.total, each.curves) for each in self._accounts])

    def _take_in(self, shard: int, packed: bytes) -> None:
        entry = _decode_entry(packed)
        self._site_stats.remember(entry)
        if not self._accounts[shard].includes(entry):
            self._site_stats.apply(entry)
            self._count(shard, entry)

    def _count(self, shard: int, entry: Entry) -> None:
        self._accounts[shard].add(entry)
        self._unsaved[shard] += 1


def read_site_stats(backend: Backend) -> SiteStats:
    SiteStatsStorage(site_stats := SiteStats(), backend)
    return site_stats

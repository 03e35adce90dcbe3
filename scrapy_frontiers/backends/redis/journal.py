"""Each shard's journal, in a stream."""

from __future__ import annotations

from itertools import chain, starmap
from operator import methodcaller
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.frontier.backend import BATCH
from scrapy_frontiers.frontier.journal import JOURNAL_SIZE, MOST_NEWS, Journal

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from scrapy_frontiers.backends.redis.script import Argument, Reply
    from scrapy_frontiers.backends.redis.shards import Shards

#: The second field has all the entries of one delivery. An older job also has other fields.
_ENTRY, _ENTRIES = b"entry", b"entries"
_decode_entries = msgpack.Decoder(list[bytes]).decode


class RedisJournal(Journal):
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._watcher: Callable[[int, bytes], None] | None = None
        self._positions = [session.latest.last_value for session in shards]

    @property
    def followed(self) -> Collection[int]:
        return self._shards.followed

    @property
    def led(self) -> Collection[int]:
        return self._shards.led

    @property
    def at_hand(self) -> int:
        return self._shards.at_hand

    def append(self, shard: int, entry: bytes) -> None:
        with self._shards.through(self.at_hand):
            self._shards.stage(shard, "append", _ENTRY, entry, JOURNAL_SIZE)

    def read(self, shard: int, after: int) -> list[bytes]:
        session, found, entries = self._shards[shard], None, list[bytes]()
        while found is None or len(found) == BATCH:
            command = methodcaller("xrange", f"{session.prefix}news", f"0-{after + 1}", "+", BATCH)
            for number, fields in (found := self._shards.line.read(command)):
                entries += chain.from_iterable(starmap(_entries, fields.items()))
                after = int(number[2:])
        self._positions[shard] = max(after, self.end(shard))
        return entries

    def end(self, shard: int) -> int:
        return self._shards[shard].latest.last_value

    def position(self, shard: int) -> int:
        return self._positions[shard]

    def skip_to(self, shard: int, position: int) -> None:
        self._positions[shard] = position

    def watch(self, watcher: Callable[[int, bytes], None]) -> None:
        self._watcher = watcher

    def question(self, shard: int) -> tuple[Argument, Argument]:
        """For the operation "news". A place of "" asks for nothing."""
        return self._positions[shard] if self._watcher else "", MOST_NEWS

    def take_in(self, shard: int, reply: Reply) -> None:
        if self._watcher is None or reply.part(b"too far behind"):
            return
        self._positions[shard] = reply.last_value
        for entry in chain.from_iterable(starmap(_entries, reply.values)):
            self._watcher(shard, entry)


def _entries(field: bytes, value: bytes) -> list[bytes]:
    return _decode_entries(value) if field == _ENTRIES else [value] * (field == _ENTRY)

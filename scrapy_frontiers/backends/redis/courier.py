"""Decide when a worker carries a parcel, and draw the consequences of its delivery."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import records
from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.model.nodes import State

if TYPE_CHECKING:
    from collections.abc import Collection

    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.frontier.frontier import Frontier

#: With more shards a link waits longer for its turn, so parcels do not get more frequent.
_PAGES_FOR_A_PARCEL = 128
_SECONDS_WHEN_BUSY, _SECONDS_WHEN_HUNGRY = 1.0, 0.05
#: The first shard has the feeds' items, so it gets a turn out of order.
_SECONDS_FOR_ITEMS = 2.0


class Courier:
    def __init__(self, backend: RedisBackend, frontier: Frontier) -> None:
        self._shards, self._relay, self._nodes = backend.shards, backend.relay, backend.nodes
        self._ranker = frontier.ranker
        #: The leases since the last parcel.
        self.pages = 0
        #: By source, when a parcel was last taken from it.
        self._served_at = [0.0] * len(self._shards)
        self._carried_at = self._items_carried_at = 0.0
        #: A source that has more than the last parcel could hold.
        self._overfull: int | None = None

    def carry(self, attended: Collection[int], *, is_hungry: bool, is_idle: bool) -> bool:
        """Carry the urgent parcels, and one more if it is time. Return whether to go on soon."""
        self._relay.carry_urgent()
        shards, now = self._shards, time.monotonic()
        sources = [s.shard for s in shards if s.latest.backlog and (is_idle or s.shard in attended)]
        seconds = _SECONDS_WHEN_HUNGRY if is_hungry else _SECONDS_WHEN_BUSY
        is_due = is_idle or self.pages >= _PAGES_FOR_A_PARCEL or now >= self._carried_at + seconds
        if self._overfull in sources or (sources and is_due):
            source = min(sources, key=lambda s: (s != self._overfull, self._served_at[s]))
            self._overfull = source if self._relay.carry(source) else None
            self._served_at[source], self._carried_at, self.pages = now, now, 0
            if now >= self._items_carried_at + _SECONDS_FOR_ITEMS:
                self._items_carried_at = now
                self._relay.carry(source, FIRST)
        return bool(sources) and (is_idle or self._overfull is not None)

    def unpack_deliveries(self) -> None:
        """A link is sent to another shard as new. Only now is it known whether it was."""
        nodes = self._nodes
        while self._relay.duplicates:
            key, record = self._relay.duplicates.pop()
            with suppress(UnrestorableError):
                link = records.unpack_node(records.unpack_key(key), record)
                nodes.duplicates.append(nodes.restore(*link, b""))
        while self._relay.known:
            source, known = self._relay.known.pop()
            raised = [node for node in nodes.learn(known) if node.state is State.PENDING]
            with self._shards.through(source):
                self._ranker.rescore(raised)

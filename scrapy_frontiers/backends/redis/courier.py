"""Decide when a worker carries parcels, and draw the consequences of their delivery."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import records
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.model.nodes import State

if TYPE_CHECKING:
    from collections.abc import Collection

    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.frontier.frontier import Frontier

_SECONDS_WHEN_BUSY, _SECONDS_WHEN_HUNGRY = 4.0, 0.25


class Courier:
    def __init__(self, backend: RedisBackend, frontier: Frontier) -> None:
        self._shards, self._relay, self._nodes = backend.shards, backend.relay, backend.nodes
        self._ranker = frontier.ranker
        self._carried_at = 0.0
        #: The sources that had more than the last load could hold.
        self._overfull: set[int] = set()

    def carry(self, attended: Collection[int], *, is_hungry: bool, is_idle: bool) -> bool:
        """Carry the urgent parcels, and the others if it is time. Return whether to go on soon."""
        self._relay.carry_urgent()
        sources, now = self._overfull, time.monotonic()
        seconds = _SECONDS_WHEN_HUNGRY if is_hungry else _SECONDS_WHEN_BUSY
        if is_idle or now >= self._carried_at + seconds:
            with_backlog = {session.shard for session in self._shards if session.latest.backlog}
            sources = with_backlog if is_idle else with_backlog.intersection(attended)
            self._carried_at = now if sources else self._carried_at
        self._overfull = self._relay.carry(sources)
        return bool(self._overfull or (sources and is_idle))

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

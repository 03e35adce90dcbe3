"""One worker's dealings with one shard."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import script
from scrapy_frontiers.errors import UnavailableError

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.backends.redis.connection import Client
    from scrapy_frontiers.backends.redis.line import Line
    from scrapy_frontiers.backends.redis.script import Operation, Reply

#: The shard that also has all that concerns no host in particular.
FIRST = 0


class Session:
    """Operations are staged, then sealed, and then sent in a batch until that arrives."""

    #: The shard's last reply, and when it came.
    latest: Reply
    heard_at: float

    def __init__(self, line: Line, shard: int, prefix: str) -> None:
        self._line, self.shard, self.prefix = line, shard, prefix
        self.staged: list[Operation] = []
        self.sealed: list[Operation] = []
        #: The same for operations that must arrive before any other shard gets its batch.
        self.staged_ahead: list[Operation] = []
        self.sealed_ahead: list[Operation] = []
        #: Batches that were sent, and may or may not have arrived.
        self.in_doubt: list[Operation] = []
        self._batches = self._arrived = 0
        #: The worker must show here that it lives: it has leases here, or this is the first shard.
        self.holds = shard == FIRST
        #: Redis's record of this worker's leases and download slots may differ from its own.
        self.needs_reconciling = False

    @property
    def has_batch(self) -> bool:
        return bool(self.sealed or self.sealed_ahead or self.in_doubt)

    def unsent(self) -> Iterator[Operation]:
        for part in (self.in_doubt, self.sealed_ahead, self.sealed, self.staged_ahead, self.staged):
            yield from part

    def seal(self) -> None:
        self.sealed += self.staged
        self.sealed_ahead += self.staged_ahead
        self.staged, self.staged_ahead = [], []

    def send(self, live: Sequence[Operation], *, only_ahead: bool = False) -> Reply:
        """Send what is sealed, then operations that are not to be repeated if this fails."""
        batch, self.sealed_ahead = self.sealed_ahead, []
        if not only_ahead:
            batch, self.sealed = batch + self.sealed, []
        if batch:
            self.in_doubt += self._next_batch(), *batch
        # A full Redis refuses a script only if its first write may use more memory, so such a write
        # comes first.
        beat = "beat", self._line.lease_seconds, "" if self.holds else "returning"
        operations: list[Operation] = [beat] if self._line.is_worker else []
        operations += ("expect", self._arrived), *self.in_doubt, self._next_batch(), *live
        try:
            reply = self.call(operations)
        except UnavailableError:
            self.needs_reconciling = True
            raise
        self.in_doubt, self._arrived = [], self._batches
        self.needs_reconciling = bool(reply.is_behind)
        return reply

    def call(self, operations: Sequence[Operation] = ()) -> Reply:
        """Run operations that belong to no batch. Without any, this only reads the counts."""
        self.latest = self._line.read(partial(self._run, operations))
        self.heard_at = time.monotonic()
        return self.latest

    def probe(self, operations: Sequence[Operation]) -> None:
        """As ``call``, but from any thread, and also during an outage."""
        self._line.connection.run(partial(self._run, operations))

    def leave(self) -> None:
        if self._arrived or self.needs_reconciling:
            self.probe([("leave",)])
        self._arrived, self.needs_reconciling = 0, False

    def _run(self, operations: Sequence[Operation], client: Client) -> Reply:
        evaluate = partial(self._line.connection.evaluate, client)
        return script.run(evaluate, self.prefix, self._line.worker, operations)

    def _next_batch(self) -> Operation:
        self._batches += 1
        return "batch", self._batches

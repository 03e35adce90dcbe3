"""One worker's dealings with one shard."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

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
        self.needs_reconciling = self._stays_in_doubt = False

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

    def begin_sending(self, live: Sequence[Operation], *, only_ahead: bool) -> list[Operation]:
        """What is sealed, then operations that are not to be repeated if the call fails."""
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
        self._stays_in_doubt = self.needs_reconciling and only_ahead
        self.needs_reconciling = True  # until the reply has come
        return operations

    def end_sending(self) -> None:
        self.in_doubt, self._arrived = [], self._batches
        self.needs_reconciling = bool(self.latest.is_behind) or self._stays_in_doubt

    @property
    def has_joined(self) -> bool:
        """Whether the shard may have a record of this worker."""
        return bool(self._arrived or self.needs_reconciling)

    def note_leaving(self) -> None:
        self._arrived, self.needs_reconciling = 0, False

    def _next_batch(self) -> Operation:
        self._batches += 1
        return "batch", self._batches

"""Find out whether every shard is idle, and no message is on its way."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.backends.redis.session import Session

#: A crawl that stays open need not notice quickly, so it spares the shards.
_SECONDS_FOR_A_SHARD = 0.01


class Ending:
    """No call sees all shards at one moment. But if each is idle twice, and has not changed in
    between, then there was a moment at which all were.
    """

    def __init__(self, backend: RedisBackend, *, stays_open: bool) -> None:
        self._backend, self._shards = backend, backend.shards
        self._pause = _SECONDS_FOR_A_SHARD * len(self._shards) * stays_open
        #: The shards' states when they last had all their messages, and when that was checked.
        self._settled: list[tuple[int, int]] = []
        self._checked_at = 0.0

    def has_work(self, since: float) -> bool:
        """Replies that came after ``since`` count as fresh."""
        shards = self._shards
        busy = list(filter(self._is_busy, shards))
        if any(session.heard_at >= since for session in busy):
            return True
        busy.sort(key=lambda session: session.heard_at)
        for group in (busy[:1], busy[1:]):  # one is nearly always enough
            self._backend.look(session.shard for session in group)
            if any(map(self._is_busy, group)):
                return True
        if len(shards) == 1:
            return False
        before = self._states()
        if before == self._settled and time.monotonic() < self._checked_at + self._pause:
            return False
        if before != self._settled and not self._backend.relay.audit():
            return True
        self._backend.look(range(len(shards)))
        if self._states() != before or any(map(self._is_busy, shards)):
            return True
        self._settled, self._checked_at = before, time.monotonic()
        return False

    def _is_busy(self, session: Session) -> bool:
        """A shard that has lost the start of this run may have work that its budget hides."""
        reply = session.latest
        return bool(reply.has_work or reply.backlog or reply.run < self._shards.first.latest.run)

    def _states(self) -> list[tuple[int, int]]:
        return [(each.latest.activity, each.latest.last_page) for each in self._shards]

"""No page would yield a start request again, so a worker keeps its latest in case of a failover."""

from __future__ import annotations

import time
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.shards import Shards

_KEPT_SECONDS, _MOST = 180, 100_000


class _Root(NamedTuple):
    time: float
    shard: int
    #: The shard that it was sent to, whose outbox it may have gone through.
    sent_to: int
    key: bytes
    record: bytes


class RecentRoots:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._roots: deque[_Root] = deque(maxlen=_MOST)

    def note(self, shard: int, key: bytes, record: bytes) -> None:
        source = self._shards.source
        sent_to = shard if source is None else source
        self._roots.append(_Root(time.monotonic(), shard, sent_to, key, record))

    def send_again(self, shard: int | None) -> None:
        """Those that this shard, or any, may have lost. Redis ignores the ones that it has."""
        since, roots = time.monotonic() - _KEPT_SECONDS, list(self._roots)
        self._roots.clear()
        for root in (each for each in roots if each.time > since):
            if shard in {None, root.shard, root.sent_to}:
                self._shards.stage(root.shard, "add", root.key, root.record, 1)
            if shard not in {root.shard, root.sent_to}:  # an outage may come before its failover
                self._roots.append(root)

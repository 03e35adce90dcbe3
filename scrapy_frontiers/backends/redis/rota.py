"""Choose the shards that a worker leases from, so that its round trips do not grow with them."""

from __future__ import annotations

import math
import time
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection

    from scrapy_frontiers.backends.redis.session import Session
    from scrapy_frontiers.backends.redis.shards import Shards

#: A worker stays with a shard for so long, or until it has filled its slots so often. Then its
#: pages in flight are mostly from one shard, and one round trip serves them all.
_STAY_SECONDS, _STAY_FILLINGS, _LEAST_STAY_PAGES = 4.0, 16, 50
_POLL_SECONDS = 0.05
_GLANCE_SECONDS_WHEN_HUNGRY, _GLANCE_SECONDS = 0.1, 1.0
#: It leaves a shard where it helps when it has had nothing there for so long, or sooner if another
#: has work ready.
_HELP_SECONDS, _PATIENCE = 5.0, 1.0
_NOWHERE = -1

_heard_at = attrgetter("heard_at")


class Rota:
    """The shards are dealt out to the workers. One with time to spare also helps in one other."""

    def __init__(self, shards: Shards, slots: int) -> None:
        self._shards = shards
        self._stay_pages = max(_STAY_FILLINGS * slots, _LEAST_STAY_PAGES)
        self._pages_left, self._stays_until = 0, 0.0
        #: By shard, when it may have a request for this worker.
        self._due = [0.0] * len(shards)
        self._helped = _NOWHERE
        self._helped_at = self._polled_at = self._glanced_at = 0.0
        self._with_requests: Collection[int] = ()
        #: Its own shards, the one where it helps, and those of the requests that it holds.
        self.attended: set[int] = set(shards.own)

    def deal(self, rank: int, workers: int) -> None:
        shards = self._shards
        shards.own = range(rank % len(shards), len(shards), max(workers, rank + 1))
        shards.led = shards.own if rank < len(shards) else ()
        self.attend(self._with_requests)

    def attend(self, with_requests: Collection[int]) -> None:
        shards, self._with_requests = self._shards, with_requests
        if time.monotonic() > self._helped_at + _HELP_SECONDS:
            self._helped = _NOWHERE
        self.attended = {*shards.own, self._helped, *with_requests} - {_NOWHERE}
        shards.followed = self.attended
        if shards.current not in self.attended:
            shards.current = shards.own[0]

    def choose(self, with_retries: Collection[int]) -> list[int]:
        """The shards that may have a request. The one to lease from next comes first."""
        shards, now = self._shards, time.monotonic()
        due = {shard for shard in self.attended if self._due[shard] <= now}
        if first := due.intersection(with_retries):
            return sorted(first)
        if self._helped not in shards.own and due - {self._helped}:
            due.discard(self._helped)
        stays = shards.current in due and self._pages_left > 0 and now < self._stays_until
        if due and not stays:
            shards.current = min(due, key=lambda shard: (shard - shards.current - 1) % len(shards))
            self._pages_left, self._stays_until = self._stay_pages, now + _STAY_SECONDS
        return sorted(due, key=lambda shard: (shard - shards.current) % len(shards))

    def poll(self, *, is_only_call: bool) -> Session | None:
        """A shard to try although nothing says that it is due: other workers change them too."""
        if not is_only_call and time.monotonic() < self._polled_at + _POLL_SECONDS:
            return None
        self._polled_at = time.monotonic()
        attended = [self._shards[shard] for shard in self.attended]
        return min([each for each in attended if each.latest.has_work] or attended, key=_heard_at)

    def glance(self, *, is_hungry: bool) -> Session | None:
        """Now and then, the shard whose counts are the oldest."""
        oldest, now = min(self._shards, key=_heard_at), time.monotonic()
        seconds = _GLANCE_SECONDS_WHEN_HUNGRY if is_hungry else _GLANCE_SECONDS
        if now < max(self._glanced_at, oldest.heard_at) + seconds:
            return None
        self._glanced_at = now
        return oldest

    def note_lease(self, shard: int, granted: int, wait: float) -> None:
        """The shard was asked for requests, and may have more in so many seconds."""
        self._due[shard] = time.monotonic() + wait
        if shard == self._shards.current:
            self._pages_left -= granted
        if shard == self._helped and granted:
            self._helped_at = time.monotonic()

    def note_state(self, session: Session, *, is_hungry: bool) -> None:
        """The shard has answered some other call."""
        shard, reply = session.shard, session.latest
        wait = 0.0 if reply.is_ready else reply.seconds_to_wait
        self._due[shard] = min(self._due[shard], session.heard_at + wait)
        if is_hungry and reply.is_moving and shard not in self.attended and self._may_help(session):
            self._helped, self._helped_at = shard, session.heard_at
            self._due[shard] = session.heard_at
            self.attended.add(shard)

    def seconds_to_wait(self) -> float:
        soonest = min((self._due[shard] for shard in self.attended), default=math.inf)
        return max(soonest - time.monotonic(), 0.0)

    def _may_help(self, session: Session) -> bool:
        if self._helped == _NOWHERE or not self._shards[self._helped].latest.is_moving:
            return True
        return bool(session.latest.is_ready) and session.heard_at > self._helped_at + _PATIENCE

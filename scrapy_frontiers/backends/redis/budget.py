"""The budgets of a run, which Redis keeps for all workers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.frontier.budget import Budget, Off

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.backends.redis.script import Operation, Reply
    from scrapy_frontiers.config import Config

_MAX_PAGES = "frontier_max_pages"


class SharedBudget(Budget):
    """Redis counts pages as it leases them. This class reports refunds, items and early ends.

    The first shard has the budgets of the whole job. To lease from another, a worker first takes
    an allowance of pages from it.
    """

    def __init__(self, config: Config, backend: RedisBackend) -> None:
        super().__init__(config, backend.metadata, set())
        self._shards = backend.shards
        self._spent_by_fleet = ""
        #: Whether the job limits its pages or their pace.
        self.is_limited = False
        self._allowance = 0

    @property
    def spent(self) -> str | None:
        if self._spent_by_fleet == _MAX_PAGES and self._allowance:
            return super().spent
        return self._spent_by_fleet or super().spent

    def allowance_for(self, shard: int) -> int | None:
        """None if the shard may start any number of pages, or counts them itself."""
        return self._allowance if self.is_limited and shard != FIRST else None

    def give_back(self) -> list[Operation]:
        """For the first shard, if this worker has no use for its allowance."""
        pages, self._allowance = self._allowance, 0
        return [("return_pages", pages)] if pages else []

    def take_in(self, shard: int, reply: Reply) -> None:
        if shard == FIRST:
            self._spent_by_fleet = reply.spent.decode()
            self._allowance += reply.part(b"pages") or 0
        elif self.is_limited:
            self._allowance -= reply.started

    def charge(self, host: str, pages: int = 1) -> None:
        self._shards.stage(shard := self._shards.of_slot(host)[-1], "charge", host, pages)
        if self.allowance_for(shard) is not None:
            self._allowance -= pages

    def count_items(self, host: str, new_items: int) -> None:
        self._shards.stage(self._shards.of_slot(host)[-1], "count_items", host, new_items)

    def switch(self, host: str, reason: Off, *, is_off: bool) -> None:
        """The first shard has the list for all to read, and the host's own shard obeys it."""
        shards = self._shards
        self._metadata.set_counter(reason.value, host, int(is_off))
        # A broad crawl may retire each of its hosts. The other switches are rare.
        is_retiring = is_off and reason is Off.RETIRED
        for shard in shards.of_slot(host) if is_retiring else range(len(shards)):
            shards.stage(shard, "switch", host, reason.value, int(is_off))

    def exhaust(self, reason: str | None) -> None:
        super().exhaust(reason)
        for session in self._shards:
            self._shards.stage(session.shard, "exhaust", reason or "")
        self._spent_by_fleet = reason or ""

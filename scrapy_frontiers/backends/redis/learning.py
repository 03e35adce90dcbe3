"""Let the workers of a shard learn from each other's pages, and share their leader's model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import records

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.backends.redis.script import Operation, Reply
    from scrapy_frontiers.backends.redis.shards import Shards
    from scrapy_frontiers.frontier.ranking import Ranker


class SharedLearning:
    def __init__(self, shards: Shards, ranker: Ranker) -> None:
        self._shards, self._ranker = shards, ranker
        #: By shard, the numbers of the last page and the last model that this worker knows.
        self._last_page = [session.latest.last_page for session in shards]
        self._last_fit = [session.latest.last_fit for session in shards]
        #: The model of this worker, and the shards that have yet to get it.
        self._fit, self._unshared = b"", set[int]()

    def last_pages(self, shards: Iterable[int]) -> dict[int, int]:
        """There are none if the others' pages are of no use."""
        return {shard: self._last_page[shard] for shard in shards if self._ranker.needs_pages}

    def operations(self, shard: int) -> list[Operation]:
        shards = self._shards
        if not self._ranker.leads_shard:
            return [("read_fit", self._last_fit[shard])] if shard in shards.own else []
        if shards.first.latest.workers <= len(shards):  # each worker leads, and fits its own
            return []
        if fit := self._ranker.strategy.take_fit():
            self._fit, self._unshared = fit, set(shards.own)
        if shard not in self._unshared:
            return []
        self._unshared.remove(shard)
        return [("share_fit", self._fit)]

    def take_in(self, shard: int, reply: Reply) -> None:
        self._last_page[shard] = reply.last_page
        if reply.fit:
            self._last_fit[shard] = reply.last_fit
            self._ranker.strategy.adopt(reply.fit)
        for _, page in reply.pages:
            self._ranker.advance(records.unpack_page(page))

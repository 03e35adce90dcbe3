"""Finished pages in a stream."""

from __future__ import annotations

import math
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import records
from scrapy_frontiers.frontier.backend import BATCH, LinkGraph

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.shards import Shards
    from scrapy_frontiers.model.nodes import PageRecord


class RedisGraph(LinkGraph):
    def __init__(self, shards: Shards) -> None:
        self._shards, self._line, self._shard_of = shards, shards.line, shards.placement.of_key
        self._unsent: dict[int, PageRecord | None] = {}

    def add(self, page: PageRecord) -> None:
        key, record = records.pack_key(page.key), records.pack_page(page)
        self._shards.stage(self._shard_of(page.key), "record", key, record)
        self._unsent[page.key] = page

    def remove(self, key: int) -> None:
        self._shards.stage(self._shard_of(key), "record", records.pack_key(key))
        self._unsent[key] = None

    def get(self, key: int) -> PageRecord | None:
        prefix = self._shards[self._shard_of(key)].prefix

        def read(client: Client) -> PageRecord | None:
            visit = int(client.hget(f"{prefix}visits", records.pack_key(key)) or 0)
            return next(iter(_read_pages(client, prefix, visit, visit)[0]), None) if visit else None

        return self._line.look_up(read, None)

    def scan(self, last: int | None = None) -> Iterator[list[PageRecord]]:
        """The last pages are those of the shards that this worker looks after."""
        shards, unsent = self._shards, dict(self._unsent)
        chosen = range(len(shards)) if last is None else shards.own
        for prefix in [shards[shard].prefix for shard in chosen]:
            end = int(self._line.read(methodcaller("hget", f"{prefix}job", "visits")) or 0)
            start = 1 if last is None else max(end - math.ceil(last / len(chosen)) + 1, 1)
            while start <= end:
                step = partial(_read_pages, prefix=prefix, start=start, end=end)
                batch, start = self._line.read(step)
                yield [page for page in batch if page.key not in unsent]
        if unsent:
            yield list(filter(None, unsent.values()))

    def forget_unsent(self) -> None:
        self._unsent.clear()


def _read_pages(client: Client, prefix: str, start: int, end: int) -> tuple[list[PageRecord], int]:
    """A batch, and where the next starts."""
    entries = client.xrange(f"{prefix}pages", f"0-{start}", f"0-{end}", BATCH)
    after = int(entries[-1][0][2:]) if entries else end
    return [records.unpack_page(fields[b"page"]) for _, fields in entries], after + 1

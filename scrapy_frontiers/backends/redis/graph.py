"""Finished pages in a stream."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import records
from scrapy_frontiers.frontier.backend import BATCH, LinkGraph

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.backends.redis.connection import Client
    from scrapy_frontiers.backends.redis.session import Reply, Session
    from scrapy_frontiers.model.nodes import PageRecord


class RedisGraph(LinkGraph):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._prefix = session.prefix
        self._unsent: dict[int, PageRecord | None] = {}

    def add(self, page: PageRecord) -> None:
        self._session.stage("record", records.pack_key(page.key), records.pack_page(page))
        self._unsent[page.key] = page

    def remove(self, key: int) -> None:
        self._session.stage("record", records.pack_key(key))
        self._unsent[key] = None

    def get(self, key: int) -> PageRecord | None:
        def read(client: Client) -> PageRecord | None:
            visit = int(client.hget(f"{self._prefix}visits", records.pack_key(key)) or 0)
            return next(iter(self._read_pages(client, visit, visit)[0]), None) if visit else None

        return self._session.look_up(read, None)

    def scan(self, last: int | None = None) -> Iterator[list[PageRecord]]:
        end = int(
            self._session.read(lambda client: client.hget(f"{self._prefix}job", "visits")) or 0
        )
        unsent = dict(self._unsent)
        start = 1 if last is None else max(end - last + 1, 1)
        while start <= end:
            batch, start = self._session.read(partial(self._read_pages, start=start, end=end))
            yield [page for page in batch if page.key not in unsent]
        if unsent:
            yield list(filter(None, unsent.values()))

    def take_in(self, reply: Reply) -> None:
        if not self._session.staged:
            self._unsent.clear()

    def _read_pages(self, client: Client, start: int, end: int) -> tuple[list[PageRecord], int]:
        """A batch, and where the next starts."""
        entries = client.xrange(f"{self._prefix}pages", f"0-{start}", f"0-{end}", BATCH)
        after = int(entries[-1][0][2:]) if entries else end
        return [records.unpack_page(fields[b"page"]) for _, fields in entries], after + 1

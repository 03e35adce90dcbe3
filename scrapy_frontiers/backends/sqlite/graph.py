"""The table ``pages``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy_frontiers.backends.codec import pack_values, unpack_values
from scrapy_frontiers.frontier.backend import LinkGraph
from scrapy_frontiers.model.nodes import PageRecord

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.backends.sqlite.database import Database

_PAGE = "key, page, parent, links, redirected, relevance, items, reward, offers, features"


class SqliteGraph(LinkGraph):
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, page: PageRecord) -> None:
        self._db.run(
            f"INSERT OR REPLACE INTO pages ({_PAGE}) VALUES (?,?,?,?,?,?,?,?,?,?)",
            page.key,
            page.page,
            page.parent,
            page.links,
            page.redirected,
            page.relevance,
            page.new_items,
            page.reward,
            pack_values(page.values),
            page.features,
        )

    def remove(self, key: int) -> None:
        self._db.run("DELETE FROM pages WHERE key = ?", key)

    def get(self, key: int) -> PageRecord | None:
        rows = self._db.run(f"SELECT {_PAGE} FROM pages WHERE key = ?", key)
        return _record(rows[0]) if rows else None

    def scan(self, last: int | None = None) -> Iterator[list[PageRecord]]:
        end = after = self._db.run("SELECT ifnull(max(id), 0) FROM pages")[0][0]
        if last is None:
            after = 0
        elif last:
            newest = "SELECT id FROM pages ORDER BY id DESC LIMIT ?"
            after = self._db.run(f"SELECT ifnull(min(id), 1) - 1 FROM ({newest})", last)[0][0]
        query = f"SELECT {_PAGE} FROM pages WHERE id > ? AND id <= ?"
        for span in self._db.spans("pages", after, end):
            yield [_record(row) for row in self._db.run(query, *span)]


def _record(row: Sequence[Any]) -> PageRecord:
    key, page, parent, links, moved, relevance, items, reward, values, features = row
    values = unpack_values(values)
    return PageRecord(
        key, page, parent, links, bool(moved), relevance, items, reward, values, features
    )

"""The table ``notes``. A group of counters is one value there."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.frontier.backend import BATCH, Metadata

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from scrapy_frontiers.backends.sqlite.database import Database

_SET = "INSERT OR REPLACE INTO notes VALUES (?, ?)"


class SqliteMetadata(Metadata):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._counters: dict[str, Counter[str]] = {}
        self._changed: set[str] = set()

    def get(self, name: str) -> bytes | None:
        rows = self._db.run("SELECT value FROM notes WHERE name = ?", name)
        return rows[0][0] if rows else None

    def get_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        return map(self.get, names)

    def set(self, name: str, value: bytes) -> None:
        self._db.run(_SET, name, value)

    def set_many(self, values: Iterable[tuple[str, bytes]]) -> None:
        self._db.run_many(_SET, list(values))

    def delete(self, name: str) -> None:
        self._db.run("DELETE FROM notes WHERE name = ?", name)

    def scan(self, prefix: str) -> Iterator[bytes]:
        query = "SELECT name, value FROM notes WHERE name > ? AND name < ? ORDER BY name LIMIT ?"
        after = prefix
        while rows := self._db.run(query, after, f"{prefix}\x7f", BATCH):
            yield from (value for _, value in rows)
            after = rows[-1][0]

    def counters(self, group: str) -> Counter[str]:
        if group not in self._counters:
            saved = self.get(f"table/{group}")
            self._counters[group] = Counter(msgpack.decode(saved) if saved else {})
        return self._counters[group]

    def increment(self, group: str, name: str, change: int = 1) -> None:
        self.counters(group)[name] += change
        self._changed.add(group)

    def save_counters(self) -> None:
        while self._changed:
            group = self._changed.pop()
            self.set(f"table/{group}", msgpack.encode(dict(+self._counters[group])))

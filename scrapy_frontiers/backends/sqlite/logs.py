"""The tables ``entries``, ``marks`` and ``readers``."""

from __future__ import annotations

from itertools import starmap
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.logs import Entry, Logs, Mark

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.backends.sqlite.database import Database

# With AUTOINCREMENT no number is used twice, so a reader's position stays valid in an empty log.
_TABLES = (
    "entries (id INTEGER PRIMARY KEY AUTOINCREMENT, log TEXT NOT NULL, data BLOB NOT NULL)",
    "marks (name TEXT PRIMARY KEY, owner TEXT NOT NULL)",
    "readers (log TEXT PRIMARY KEY, state BLOB NOT NULL)",
)


class SqliteLogs(Logs):
    def __init__(self, db: Database, *, is_read_only: bool) -> None:
        self._db = db
        if not db.run("SELECT 1 FROM sqlite_master WHERE name = 'entries'"):
            for table in _TABLES:  # an older job that is only read gets empty stand-ins
                db.run(f"CREATE {'TEMP' if is_read_only else ''} TABLE {table}")
            db.run("CREATE INDEX logs ON entries (log)")

    def append(self, logs: Sequence[str], data: bytes, mark: Mark | None = None) -> None:
        if mark is not None:
            if self._db.run("SELECT 1 FROM marks WHERE name = ? AND owner != ?", *mark[:2]):
                return
            if mark.is_kept:
                self._db.run("INSERT OR IGNORE INTO marks VALUES (?, ?)", *mark[:2])
        for log in logs:
            self._db.run("INSERT INTO entries (log, data) VALUES (?, ?)", log, data)

    def read(self, log: str, after: int, count: int) -> list[Entry]:
        query = "SELECT id, data FROM entries WHERE log = ? AND id > ? ORDER BY id LIMIT ?"
        return list(starmap(Entry, self._db.run(query, log, after, count)))

    def last(self, log: str, skip: int = 0) -> int:
        query = "SELECT id FROM entries WHERE log = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        return next((number for (number,) in self._db.run(query, log, skip)), 0)

    def trim(self, log: str, until: int) -> None:
        self._db.run("DELETE FROM entries WHERE log = ? AND id <= ?", log, until)

    def has_marks(self) -> bool:
        return bool(self._db.run("SELECT 1 FROM marks LIMIT 1"))

    def forget_marks(self) -> None:
        self._db.run("DELETE FROM marks")

    def states(self) -> dict[str, bytes]:
        return dict(self._db.run("SELECT log, state FROM readers"))

    def set_state(self, log: str, state: bytes | None) -> None:
        if state is None:
            self._db.run("DELETE FROM readers WHERE log = ?", log)
        else:
            self._db.run("INSERT OR REPLACE INTO readers VALUES (?, ?)", log, state)

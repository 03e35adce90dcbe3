"""The parts of the SQLite backend, put together."""

from __future__ import annotations

import secrets
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.local import LocalDispatcher
from scrapy_frontiers.backends.sqlite.database import Database
from scrapy_frontiers.backends.sqlite.graph import SqliteGraph
from scrapy_frontiers.backends.sqlite.logs import SqliteLogs
from scrapy_frontiers.backends.sqlite.metadata import SqliteMetadata
from scrapy_frontiers.backends.sqlite.nodes import SqliteNodes
from scrapy_frontiers.frontier.backend import Backend

if TYPE_CHECKING:
    from pathlib import Path

    from scrapy_frontiers.backends.codec import RequestCodec
    from scrapy_frontiers.frontier.dispatcher import Dispatcher
    from scrapy_frontiers.frontier.frontier import Frontier

REQUESTS_NAME = "frontier.requests"


class SqliteBackend(Backend):
    """A transaction is always open; ``commit`` ends it and begins the next."""

    durable = True
    nodes: SqliteNodes
    metadata: SqliteMetadata

    def __init__(self, folder: Path, codec: RequestCodec, *, is_read_only: bool = False) -> None:
        self._requests = folder / REQUESTS_NAME
        self.worker = secrets.token_hex(4)
        with ExitStack() as on_error:
            self._db = on_error.enter_context(closing(Database(folder, is_read_only=is_read_only)))
            self._db.run("BEGIN")
            ((self.format,),) = self._db.run("PRAGMA user_version")
            self.metadata = SqliteMetadata(self._db)
            self.logs = SqliteLogs(self._db, is_read_only=is_read_only)
            self.graph = SqliteGraph(self._db)
            self.nodes = SqliteNodes(self._db, self.metadata, codec)
            if not is_read_only:
                self.nodes.recover()
            on_error.pop_all()

    def create_dispatcher(self, frontier: Frontier) -> Dispatcher:
        return LocalDispatcher(self.nodes, frontier)

    def spend_request(self, limit: int) -> bool:
        """The count is the size of a file, which a kill can neither undo nor tear."""
        with self._requests.open("ab") as file:
            if is_allowed := file.tell() < limit:
                file.write(b".")
        return is_allowed

    def mark_upgraded(self) -> None:
        super().mark_upgraded()
        self._db.run(f"PRAGMA user_version = {self.format}")

    def commit(self) -> None:
        self.metadata.save_counters()
        self.nodes.save_counts()
        self._db.run("COMMIT")
        self._db.run("BEGIN")

    def sync(self) -> None:
        self._db.sync()

    def compact(self, *, wipes: bool = False) -> None:
        self.commit()
        ((free,),), ((total,),) = map(self._db.run, ("PRAGMA freelist_count", "PRAGMA page_count"))
        if wipes or 4 * free > total:
            for statement in ("COMMIT", "VACUUM", "BEGIN"):
                self._db.run(statement)

    def close(self) -> None:
        self._db.close()

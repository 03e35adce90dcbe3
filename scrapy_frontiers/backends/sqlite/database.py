"""Create, check, lock and open a job's SQLite file."""

from __future__ import annotations

import logging
import os
import sqlite3
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy_frontiers.backends.sqlite.file_systems import network_file_system
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.frontier.backend import BATCH, FORMAT

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

logger = logging.getLogger(__name__)

FILE_NAME = "frontier.sqlite3"
LOCK_NAME = "frontier.lock"
_APPLICATION_ID = int.from_bytes(b"ScFr", "big")
_OLDEST_SQLITE = 3, 8, 5  # partial indexes, and immutable=1
_ON_A_NETWORK = (
    "JOBDIR is on a network file system (%s), where SQLite's write-ahead log (WAL) does not work. "
    "Use a local disk, or FRONTIER_STORE=redis."
)
_CACHE_KIB = 128_000
# A larger file would delay the start; its damage shows when the page is read.
_CHECK_WHOLE_BELOW = 64_000_000


class Database:
    """A connection that turns SQLite's errors into messages that say what to do."""

    def __init__(self, folder: Path, *, is_read_only: bool) -> None:
        self._folder = folder
        self._error: StoreError | None = None
        with ExitStack() as resources:
            try:
                self._db = (_connect_to_read if is_read_only else _connect)(folder, resources)
            except (OSError, sqlite3.DatabaseError) as error:
                raise _explain(error, folder) from None
            self.close = resources.pop_all().close

    def run(self, query: str, *arguments: object) -> list[Any]:
        try:
            return self._db.execute(query, arguments).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._abandon(error) from None

    def run_many(self, query: str, rows: Sequence[Sequence[object]]) -> None:
        try:
            self._db.executemany(query, rows)
        except sqlite3.DatabaseError as error:
            raise self._abandon(error) from None

    def sync(self) -> None:
        """SQLite has no statement for this. It holds no lock on the file, so closing it is safe."""
        try:
            with open(self._folder / f"{FILE_NAME}-wal", "r+b") as log:
                os.fsync(log.fileno())
        except OSError as error:
            raise _explain(error, self._folder) from None

    def _abandon(self, error: sqlite3.DatabaseError) -> StoreError:
        # SQLite may have rolled back. Later statements would then each commit alone.
        self._db.close()
        self._error = self._error or _explain(error, self._folder)
        return self._error

    def spans(self, table: str, after: int, end: int) -> Iterator[tuple[int, int]]:
        """Ranges of ids with a batch of rows in each. Revisits leave wide gaps."""
        query = f"SELECT id FROM {table} WHERE id > ? ORDER BY id LIMIT 1 OFFSET {BATCH - 1}"
        while after < end:
            rows = self.run(query, after)
            start, after = after, min(rows[0][0], end) if rows else end
            yield start, after


def _explain(error: Exception, folder: Path) -> StoreError:
    is_full = "full" in str(error) or "No space" in str(error)
    if not isinstance(error, (OSError, sqlite3.OperationalError)):
        advice = "The file is damaged, and was left as it is. Restore it or set another JOBDIR."
    elif not is_full and (network := network_file_system(folder)):
        advice = _ON_A_NETWORK % network
    elif is_full or "I/O" in str(error):
        advice = "If the disk is full, free some space, then run the same command to resume."
    elif "locking protocol" in str(error) or "write-ahead" in str(error):
        advice = _ON_A_NETWORK % "or one that is like it"
    else:
        advice = "Check that JOBDIR names a folder that can be written."
    return StoreError(f"Cannot use {folder / FILE_NAME}: {error}. {advice}")


def _connect(folder: Path, resources: ExitStack) -> sqlite3.Connection:
    """Open the job for this process alone, until ``resources`` is closed."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(
            f"JOBDIR needs SQLite {'.'.join(map(str, _OLDEST_SQLITE))} or later, "
            f"and this Python has {sqlite3.sqlite_version}."
        )
    if network := network_file_system(folder):
        logger.warning("The job in %s is at risk. %s", folder, _ON_A_NETWORK % network)
    folder.mkdir(parents=True, exist_ok=True)
    _lock(folder, resources)
    path = folder / FILE_NAME
    if not path.exists():
        _create(path)
    db = resources.enter_context(closing(sqlite3.connect(path, isolation_level=None)))
    _check(db, path)
    if _pragma(db, "journal_mode = WAL") != "wal":
        raise sqlite3.OperationalError("it cannot have a write-ahead log")
    # A commit survives the process at once, and a power cut after a WAL checkpoint.
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA secure_delete = ON")  # a request may hold a token
    db.execute("PRAGMA wal_autocheckpoint = 4000")
    db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    return db


def _connect_to_read(folder: Path, resources: ExitStack) -> sqlite3.Connection:
    """Open the job to read it, even while a crawl writes."""
    path = folder / FILE_NAME
    # Without a write-ahead log no crawl has it open, and a plain reader would leave one behind.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    db = sqlite3.connect(f"{_uri(path)}?{mode}", uri=True, isolation_level=None)
    _check(resources.enter_context(closing(db)), path)
    return db


def is_in_use(folder: Path) -> bool:
    if not (path := folder / LOCK_NAME).exists():
        return False
    with closing(sqlite3.connect(f"{_uri(path)}?mode=ro", uri=True, timeout=0)) as lock:
        try:
            _pragma(lock, "schema_version")
        except sqlite3.OperationalError as error:
            return "locked" in str(error)
    return False


def _lock(folder: Path, resources: ExitStack) -> None:
    # SQLite's lock is portable and dies with its process. Taking it on a second
    # file leaves the job itself open to readers.
    path = folder / LOCK_NAME
    lock = resources.enter_context(
        closing(sqlite3.connect(path, timeout=0.5, isolation_level=None))
    )
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if "locked" not in str(error):
            raise
        raise StoreError(
            f"Another crawl is using JOBDIR {folder}. Stop it, or set another JOBDIR."
        ) from None


def _create(path: Path) -> None:
    # Renamed into place, so that a file without a schema always means damage.
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    schema = files(__package__).joinpath("schema.sql").read_text()
    with closing(sqlite3.connect(draft)) as db:
        db.executescript(
            f"PRAGMA journal_mode = OFF; BEGIN; {schema}"
            f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT}; COMMIT;"
        )
    for leftover in ("-wal", "-shm"):
        Path(f"{path}{leftover}").unlink(missing_ok=True)
    draft.replace(path)


def _check(db: sqlite3.Connection, path: Path) -> None:
    if not path.stat().st_size or _pragma(db, "application_id") != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is not a frontier database")
    if (version := _pragma(db, "user_version")) not in range(1, FORMAT + 1):
        raise StoreError(
            f"{path} has format {version}, and this release reads up to format {FORMAT}. "
            "A newer scrapy-frontiers wrote it: upgrade, or set another JOBDIR."
        )
    if path.stat().st_size < _CHECK_WHOLE_BELOW and _pragma(db, "quick_check(1)") != "ok":
        raise sqlite3.DatabaseError("it fails SQLite's integrity check")


def _uri(path: Path) -> str:
    """SQLite takes no host in a URI, so that of a UNC path goes into the path."""
    uri = path.resolve().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _pragma(db: sqlite3.Connection, name: str) -> object:
    return db.execute(f"PRAGMA {name}").fetchone()[0]

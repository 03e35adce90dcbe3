"""What a job remembers of each reader of its items. The fields are stored by name."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct, field, msgpack

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.logs import Logs


class Lines(Struct, omit_defaults=True):
    """A file that grows by whole records."""

    #: It is only ever read by this name. To write, a worker uses the name in its own settings.
    path: str = ""
    #: Its length when it was last known to be whole.
    size: int = 0
    #: What is being appended there, and the number of the last entry in that.
    chunk: bytes = b""
    end: int = 0
    #: The header that the rows of a CSV file go under.
    columns: list[Any] = []


class Document(Struct, omit_defaults=True):
    """A file that is written whole, and again if it gains items."""

    #: Its items are the entries after this one.
    start: int = 0
    #: The number of the last of them, while it is being written.
    end: int | None = None
    is_full: bool = False
    #: Where in the file it begins, or None before that is decided.
    offset: int | None = None
    #: The file's length when it had been written.
    size: int = 0
    batch: int = 1
    #: Above 1, the file is written beside its name, as items-2.json.
    part: int = 1
    #: Files by this feed's name hold earlier items that the job no longer has.
    keeps_files: bool = False
    #: The feed has a file, so it needs no empty one.
    has_file: bool = False


class Bookmark(Struct, omit_defaults=True):
    label: str = ""
    #: The reader has had the entries up to this one.
    position: int = 0
    #: Those that have taken it up, and have not closed it.
    workers: list[str] = []
    #: The logs of all the readers of this kind that had the same items, in their order.
    siblings: list[str] = []
    #: The round of the job in which its file was begun, and the time in that file's name.
    round: int = -1
    time: float = 0.0
    lines: Lines = field(default_factory=Lines)
    document: Document = field(default_factory=Document)


def read_bookmarks(logs: Logs) -> dict[str, Bookmark]:
    return {log: msgpack.decode(state, type=Bookmark) for log, state in logs.states().items()}


def introduce(logs: Logs, log: str, bookmark: Bookmark) -> None:
    logs.introduce(log, msgpack.encode(bookmark))


def write_bookmark(logs: Logs, log: str, bookmark: Bookmark) -> None:
    logs.set_state(log, msgpack.encode(bookmark))

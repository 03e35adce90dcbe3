"""Logs: named lists of entries that are committed with the pages, and read in order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

_READ_AT_ONCE = 200
#: A log whose name begins so, and ends with a space and a worker's name, is that worker's alone.
PIPELINE_LOG = "pipeline "


class Entry(NamedTuple):
    #: The numbers rise, with gaps.
    number: int
    data: bytes


class Mark(NamedTuple):
    """It names an entry, so that the entry is left out if another owner has already added it."""

    name: str
    owner: str
    #: False only looks for an earlier mark.
    is_kept: bool


class Logs(ABC):
    """Each log has one reader, whose state the job keeps too."""

    @abstractmethod
    def append(self, logs: Sequence[str], data: bytes, mark: Mark | None = None) -> None: ...

    @abstractmethod
    def read(self, log: str, after: int, count: int) -> list[Entry]:
        """A shared backend gives only what is committed."""

    @abstractmethod
    def last(self, log: str, skip: int = 0) -> int:
        """The number of the last entry but ``skip``, or 0 if there is none."""

    @abstractmethod
    def trim(self, log: str, until: int) -> None:
        """Delete the entries up to this number."""

    @abstractmethod
    def has_marks(self) -> bool: ...

    @abstractmethod
    def forget_marks(self) -> None: ...

    @abstractmethod
    def states(self) -> dict[str, bytes]:
        """By log, what its reader has stored."""

    @abstractmethod
    def set_state(self, log: str, state: bytes | None) -> None:
        """None deletes it. A shared backend does not wait for the next commit."""

    def introduce(self, log: str, state: bytes) -> None:  # noqa: B027
        """The state that the log gets if a failover leaves it with entries, but with no state."""

    def lock(self, log: str) -> bool:
        """Keep other workers from the log's state, until ``unlock`` or this worker's death."""
        return True

    def unlock(self, log: str) -> None:  # noqa: B027
        pass

    def scan(self, log: str, after: int = 0, until: int | None = None) -> Iterator[Entry]:
        while entries := self.read(log, after, _READ_AT_ONCE):
            for entry in entries:
                if until is not None and entry.number > until:
                    return
                yield entry
            after = entries[-1].number

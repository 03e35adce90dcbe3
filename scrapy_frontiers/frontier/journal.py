"""The latest changes to the statistics, from which another worker or a later run catches up."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from scrapy_frontiers.frontier.backend import Metadata

JOURNAL_SIZE = 10_000
#: A worker that is further behind gets no news, since a snapshot is quicker to read.
MOST_NEWS = 2_000


class Journal:
    """Each shard has one, which keeps about its last JOURNAL_SIZE entries, numbered from 1.

    This class is for a job of one process, and so of one shard.
    """

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    @property
    def followed(self) -> Collection[int]:
        """The shards whose news the watcher gets."""
        return (0,)

    @property
    def led(self) -> Collection[int]:
        """The shards whose snapshots this process writes."""
        return (0,)

    @property
    def at_hand(self) -> int:
        """The shard that stores what is appended just now, and passes it on if it must."""
        return 0

    def append(self, shard: int, entry: bytes) -> None:
        self._metadata.set(_name(self.end(shard)), entry)
        self._metadata.increment("journal", "length")

    def read(self, shard: int, after: int) -> list[bytes]:
        """The watcher then goes on from the end of these."""
        end = self.end(shard)
        places = range(max(end - JOURNAL_SIZE, after), end)
        return list(filter(None, self._metadata.get_many(list(map(_name, places)))))

    def end(self, shard: int) -> int:
        """The number of its last entry, as far as is known."""
        return self._metadata.counters("journal")["length"]

    def position(self, shard: int) -> int:
        """This process has had the entries up to this one."""
        return self.end(shard)

    def skip_to(self, shard: int, position: int) -> None:
        """A snapshot has stood in for the entries up to this one."""

    def watch(self, watcher: Callable[[int, bytes], None]) -> None:
        """Be told of each entry that another process adds, with its shard."""


def _name(place: int) -> str:
    return f"journal/{place % JOURNAL_SIZE}"

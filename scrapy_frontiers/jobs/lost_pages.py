"""Pages that are stored as done although their items were lost. Any worker runs them again."""

from __future__ import annotations

import secrets
from typing import TYPE_CHECKING

from msgspec import msgpack

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.jobs.runs import LastRun

#: A job folder has one list under this name. A fleet's lists are named by these counters.
_NAME = "lost"


class LostPages:
    def __init__(self, frontier: Frontier, run: LastRun) -> None:
        self._frontier, self._metadata = frontier, frontier.metadata
        self._own = run.name(_NAME)

    def __bool__(self) -> bool:
        return bool(self._metadata.get(self._own) or +self._metadata.counters(_NAME))

    def store(self, keys: set[int]) -> None:
        """Store these keys, and discard all other changes since the last commit."""
        backend = self._frontier.backend
        if not backend.shared:
            backend.roll_back({self._own: msgpack.encode(keys)})
            return
        name = f"{_NAME}/{secrets.token_hex(8)}"
        backend.roll_back({name: msgpack.encode(keys)})
        self._metadata.increment(_NAME, name)
        backend.commit()

    def run_again(self) -> bool:
        """Return whether there were any."""
        lists = +self._metadata.counters(_NAME)
        names = [self._own, *lists]
        stored = dict(zip(names, self._metadata.get_many(names), strict=True))
        for name, keys in stored.items():
            if keys:
                for key in msgpack.decode(keys):
                    self._frontier.run_again(key)
                self._metadata.delete(name)
                self._metadata.increment(_NAME, name, -lists[name])
        return any(stored.values())

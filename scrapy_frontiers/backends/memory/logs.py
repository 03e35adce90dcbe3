"""Logs in sorted dicts."""

from __future__ import annotations

from collections import defaultdict
from itertools import count, islice
from typing import TYPE_CHECKING

from sortedcontainers import SortedDict

from scrapy_frontiers.frontier.logs import Entry, Logs, Mark

if TYPE_CHECKING:
    from collections.abc import Sequence


class MemoryLogs(Logs):
    def __init__(self) -> None:
        self._logs: defaultdict[str, SortedDict] = defaultdict(SortedDict)
        self._numbers = count(1)
        self._marks: dict[str, str] = {}
        self._states: dict[str, bytes] = {}

    def append(self, logs: Sequence[str], data: bytes, mark: Mark | None = None) -> None:
        if mark is not None:
            if self._marks.get(mark.name, mark.owner) != mark.owner:
                return
            if mark.is_kept:
                self._marks[mark.name] = mark.owner
        for log in logs:
            self._logs[log][next(self._numbers)] = data

    def read(self, log: str, after: int, count: int) -> list[Entry]:
        entries = self._logs[log]
        return [Entry(n, entries[n]) for n in islice(entries.irange(after + 1), count)]

    def last(self, log: str, skip: int = 0) -> int:
        return next(islice(reversed(self._logs[log]), skip, None), 0)

    def trim(self, log: str, until: int) -> None:
        entries = self._logs[log]
        del entries.keys()[: entries.bisect_right(until)]

    def has_marks(self) -> bool:
        return bool(self._marks)

    def forget_marks(self) -> None:
        self._marks.clear()

    def states(self) -> dict[str, bytes]:
        return dict(self._states)

    def set_state(self, log: str, state: bytes | None) -> None:
        if state is None:
            self._states.pop(log, None)
        else:
            self._states[log] = state

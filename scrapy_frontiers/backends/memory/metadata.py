"""Values and counters in dicts."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.backend import Metadata

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence


class MemoryMetadata(Metadata):
    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._counters: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def get_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        return map(self._values.get, names)

    def set(self, name: str, value: bytes) -> None:
        self._values[name] = value

    def delete(self, name: str) -> None:
        self._values.pop(name, None)

    def scan(self, prefix: str) -> Iterator[bytes]:
        return iter([value for name, value in self._values.items() if name.startswith(prefix)])

    def counters(self, group: str) -> Counter[str]:
        return self._counters[group]

    def increment(self, group: str, name: str, change: int = 1) -> None:
        self._counters[group][name] += change

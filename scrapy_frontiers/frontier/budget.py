"""How many pages a run may start: in all, in an hour, and on each host."""

from __future__ import annotations

from collections import Counter
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Metadata

_CATCH_UP = 0.25  # seconds that a late page may make up for


class Off(Enum):
    """Why no page of a host is started. A host may be off for several reasons, and keeps its queue.

    Each value names the stored counters that are 1 for those hosts.
    """

    #: The project has had enough of it.
    RETIRED = "retired"
    #: By ``scrapy frontier pause``.
    PAUSED = "paused"
    #: The last run gave up waiting for it.
    BLOCKED = "blocked"

    def hosts(self, metadata: Metadata) -> set[str]:
        return set(+metadata.counters(self.value))


class Budget:
    def __init__(self, config: Config, metadata: Metadata, changed_hosts: set[str]) -> None:
        self._config, self._metadata, self._changed_hosts = config, metadata, changed_hosts
        self._pages = 0
        self._pages_by_host: Counter[str] = Counter()
        self._reason: str | None = None
        #: Seconds between pages, and when the next may start.
        self.gap = 3600 / config.pages_per_hour if config.continuous else 0.0
        self.ready_at = 0.0

    @property
    def spent(self) -> str | None:
        """The finish reason, once no more pages may be started."""
        if self._reason:
            return self._reason
        if 0 < self._config.max_pages <= self._pages:
            return "frontier_max_pages"
        return None

    def allows(self, host: str, in_flight: int = 0) -> bool:
        """Each of the host's pages in flight is taken to bring an item."""
        if 0 < self._config.max_pages_per_host <= self._pages_by_host[host]:
            return False
        for hosts in self._off:
            if hosts.get(host):
                return False
        limit = self._config.max_items_per_host
        return not limit or self._items(host) + in_flight < limit

    def count_items(self, host: str, new_items: int) -> None:
        self._metadata.set(f"items/{host}", b"%d" % (self._items(host) + new_items))
        self._changed_hosts.add(host)

    def switch(self, host: str, reason: Off, *, is_off: bool) -> None:
        """Add a reason for which the host is off, or take it away. It lasts beyond this run."""
        self._metadata.set_counter(reason.value, host, int(is_off))
        self._changed_hosts.add(host)

    @cached_property
    def _off(self) -> list[Counter[str]]:
        return [self._metadata.counters(reason.value) for reason in Off]

    def _items(self, host: str) -> int:
        return int(self._metadata.get(f"items/{host}") or 0)

    def charge(self, host: str, pages: int = 1) -> None:
        self._pages += pages
        self.ready_at += min(pages, 0) * self.gap
        if self._config.max_pages_per_host:
            self._pages_by_host[host] += pages

    def start_page(self, now: float) -> None:
        if self.gap:
            self.ready_at = max(self.ready_at, now - _CATCH_UP) + self.gap

    def exhaust(self, reason: str | None) -> None:
        """Start no more pages in this run. None takes that back."""
        self._reason = reason

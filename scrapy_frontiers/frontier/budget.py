"""How many pages a run may start: in all, on one host, and in an hour."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.config import Config

_CATCH_UP = 0.25  # seconds that a late page may make up for


class Budget:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._pages = 0
        self._pages_by_host: Counter[str] = Counter()
        self._is_exhausted = False
        #: Seconds between pages, and when the next may start.
        self.gap = 3600 / config.pages_per_hour if config.continuous else 0.0
        self.ready_at = 0.0

    @property
    def spent(self) -> str | None:
        """The finish reason, once no more pages may be started."""
        if self._is_exhausted:
            return "frontier_min_harvest"
        if 0 < self._config.max_pages <= self._pages:
            return "frontier_max_pages"
        return None

    def allows(self, host: str) -> bool:
        return not 0 < self._config.max_pages_per_host <= self._pages_by_host[host]

    def charge(self, host: str, pages: int = 1) -> None:
        self._pages += pages
        self.ready_at += min(pages, 0) * self.gap
        if self._config.max_pages_per_host:
            self._pages_by_host[host] += pages

    def start_page(self, now: float) -> None:
        if self.gap:
            self.ready_at = max(self.ready_at, now - _CATCH_UP) + self.gap

    def exhaust(self) -> None:
        """Too few of the latest pages were relevant: start no more."""
        self._is_exhausted = True

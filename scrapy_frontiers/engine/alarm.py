"""A timer that rings once, at the earliest time that it was set for."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from scrapy_frontiers.engine.engine import Timer, call_later

if TYPE_CHECKING:
    from collections.abc import Callable

_LONGEST = 3600.0  # event loops reject absurd delays


class Alarm:
    def __init__(self, ring: Callable[[], object]) -> None:
        self._ring = ring
        self._timer: Timer | None = None
        self._due = 0.0

    def set(self, delay: float) -> None:
        delay = min(max(delay, 0.0), _LONGEST)
        due = time.monotonic() + delay
        if self._timer is None or due < self._due - 0.001:
            self.cancel()
            self._timer, self._due = call_later(delay, self._fire), due

    def cancel(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _fire(self) -> None:
        self._timer = None
        self._ring()

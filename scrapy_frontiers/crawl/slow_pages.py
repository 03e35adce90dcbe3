"""Find the pages whose links should not wait for the callback or the pipelines to end."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit

MAX_UNRANKED = 1000
_MAX_WAIT = 1.0


class SlowPages:
    def __init__(self) -> None:
        # When the first link began to wait, and how many waited at the last look.
        self._watched: dict[Visit, tuple[float, int]] = {}

    def __bool__(self) -> bool:
        return bool(self._watched)

    def watch(self, visit: Visit) -> None:
        self._watched[visit] = time.monotonic(), 0

    def forget(self, visit: Visit) -> None:
        self._watched.pop(visit, None)

    def stalled(self) -> list[Visit]:
        """Take those that have yielded no link since the last look, or began long ago."""
        now = time.monotonic()
        stalled = []
        for visit, (since, count) in list(self._watched.items()):
            if len(visit.unranked) > count and now - since < _MAX_WAIT:
                self._watched[visit] = since, len(visit.unranked)
            else:
                del self._watched[visit]
                if visit.unranked:
                    stalled.append(visit)
        return stalled

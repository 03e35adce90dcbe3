"""Find the fields of an item that only hold the time of the crawl, and so are no change."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from datetime import date, datetime, timezone
from typing import Any

from scrapy_frontiers.dates import times_meant_by

#: A stamp may be rounded to the minute, or be made just before the crawl begins.
_SLACK = 90.0
#: A half-built item may have waited so long in the queue.
_LONGEST_WAIT = 3600.0
_DAY = 86_400.0
_DEEPEST, _MOST_NAMES = 5, 100


class Clocks:
    def __init__(self) -> None:
        self._began = time.time()
        #: The fields that have held the time on a page which did not show it.
        self._names: set[str] = set()

    def without_now(self, fields: Mapping[str, Any], body: bytes) -> Mapping[str, Any]:
        """``body`` is the item's page. A time that stands there is data."""
        now = time.time()
        lately, today = max(self._began, now - _LONGEST_WAIT) - _SLACK, _days_of(now)

        def is_now(name: str, value: object) -> bool:
            if not _is_among(value, today) and not any(
                lately < when < now + 1 or abs(when - self._began) < _SLACK
                for when in times_meant_by(value)
            ):
                return False
            if len(self._names) < _MOST_NAMES and str(value).encode(errors="replace") not in body:
                self._names.add(name)
            return name in self._names

        return _without(fields, is_now)


def without_then(fields: Mapping[str, Any], scraped: float) -> Mapping[str, Any]:
    """The same for an item of an earlier run."""
    days = _days_of(scraped)

    def was_now(name: str, value: object) -> bool:
        times = times_meant_by(value)
        return _is_among(value, days) or any(scraped - _DAY < t < scraped + 1 for t in times)

    return _without(fields, was_now)


def _without(
    fields: Mapping[str, Any], is_clock: Callable[[str, object], bool], depth: int = _DEEPEST
) -> dict[str, Any]:
    kept = {}
    for name, value in fields.items():
        if depth and isinstance(value, Mapping):
            kept[name] = _without(value, is_clock, depth - 1)
        # An item loader puts each value in a list.
        elif not is_clock(name, value[0] if type(value) is list and len(value) == 1 else value):
            kept[name] = value
    return kept


def _days_of(when: float) -> set[str]:
    return {datetime.fromtimestamp(when, zone).date().isoformat() for zone in (None, timezone.utc)}


def _is_among(value: object, days: set[str]) -> bool:
    return isinstance(value, (str, date)) and str(value) in days

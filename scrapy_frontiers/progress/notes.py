"""Note in the job how far the crawl is and how fast it goes, for ``scrapy frontier status``."""

from __future__ import annotations

import time
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.site_stats.skipped import Skipped

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata
    from scrapy_frontiers.limits.coverage import Coverage

_WINDOW = 60.0  # seconds
_LEAST_READINGS = 5  # so that a very polite crawl has a rate too
_INTERVAL, _INTERVAL_IN_A_FLEET = 0.5, 2.0


class Reading(NamedTuple):
    """The fields are stored by position."""

    time: float = 0.0
    requests: int = 0
    items: int = 0
    pending: int = 0


class Progress(msgspec.Struct):
    """The fields are stored by name."""

    #: The start and the end of the stretch over which rates are taken.
    before: Reading = Reading()
    now: Reading = Reading()
    #: What is found and what probably remains, of the things that ``noun`` names.
    estimate: tuple[int, float] | None = None
    noun: str = "items"
    skipped: Skipped = Skipped()


class ProgressNotes(CrawlPart):
    def __init__(self, context: Context, coverage: Coverage) -> None:
        super().__init__(context)
        self._site_stats = context.tracker.site_stats
        self._coverage = coverage
        self._readings: deque[Reading] = deque()
        self._began = time.time()

    def write(self, *, final: bool) -> None:
        """In a fleet, one worker writes for all."""
        readings, total, frontier = self._readings, self._site_stats.total, self.frontier
        now = Reading(time.time(), total.requests, total.new_items, len(frontier))
        last = readings[-1] if readings else Reading(requests=-1)
        interval = _INTERVAL_IN_A_FLEET if frontier.backend.workers > 1 else _INTERVAL
        if not final and (now.requests == last.requests or now.time < last.time + interval):
            return
        readings.append(now)
        # The first pages fill the queue at once, so a young crawl is judged by its second half.
        window = min((now.time - self._began) / 2, _WINDOW)
        while len(readings) > _LEAST_READINGS and readings[1].time <= now.time - window:
            readings.popleft()
        if frontier.ranker.is_leader:
            found = self._coverage.recent_estimate(is_fresh=final)
            progress = Progress(
                readings[0], now, found and found[:2], self._coverage.noun, self._coverage.skipped
            )
            frontier.metadata.set("progress", msgspec.msgpack.encode(progress))


def read_progress(metadata: Metadata) -> Progress:
    stored = metadata.get("progress")
    return msgspec.msgpack.decode(stored, type=Progress) if stored else Progress()

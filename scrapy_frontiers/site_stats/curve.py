"""Estimate what a crawl has yet to find, from how its rate of finding has changed."""

from __future__ import annotations

import math
import time
from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

import msgspec

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.site_stats.counts import Outcome

_STEP = 1.02  # between the points that are kept
#: The crawl is cut into windows, each of which begins at this share of its end.
_WINDOW = 0.8
#: Finds are rare, so each window is credited with a few more than it had. That credit shrinks after
#: a long time without a find.
_PRIOR_FINDS = 2
#: Each window to come is taken to bring at least this share of what the one before it did.
_SLOWEST_TAIL = 0.78
_LEAST_REQUESTS = 10
_RANGE = 1 / 8, 2.5  # factors on what remains


class Point(NamedTuple):
    """Sums since the crawl began. The fields are stored by position."""

    requests: int = 0
    found: int = 0
    #: The pages that brought them, and the requests that all pages added to the queue.
    pages: int = 0
    links: int = 0


class Estimate(NamedTuple):
    found: int
    remaining: float
    #: The most that the requests which were skipped may hold.
    skipped: int = 0

    @property
    def share(self) -> float:
        return self.found / (self.found + self.remaining)

    @property
    def range(self) -> tuple[float, float]:
        least, most = (self.remaining * factor for factor in _RANGE)
        most = max(most, least + self.skipped)
        return Estimate(self.found, most).share, Estimate(self.found, least).share


class Curve(msgspec.Struct):
    points: list[Point] = []
    now: Point = Point()
    #: When it reached each point, and ``now``. They put the points of several shards in order.
    times: list[int] = []
    last_time: int = 0

    @classmethod
    def merged(cls, curves: Sequence[Curve]) -> Curve:
        merged, reached = cls(), [Point()] * len(curves)
        steps = ((*step, number) for number, curve in enumerate(curves) for step in curve._steps())
        for when, point, number in sorted(steps):
            rise = zip(merged.now, point, reached[number], strict=True)
            merged._move_to(Point(*(total + new - old for total, new, old in rise)), when)
            reached[number] = point
        return merged

    def add(self, found: int, links: int) -> None:
        requests, total, pages, all_links = self.now
        point = Point(requests + 1, total + found, pages + (found > 0), all_links + links)
        self._move_to(point, max(int(time.time()), self.last_time))

    def _move_to(self, point: Point, when: int) -> None:
        self.now, self.last_time = point, when
        if not self.points or point.requests >= _STEP * self.points[-1].requests:
            self.points.append(point)
            self.times.append(when)

    def _steps(self) -> list[tuple[int, Point]]:
        missing = [0] * (len(self.points) - len(self.times))  # of an earlier release
        times, points = [*missing, *self.times, self.last_time], [*self.points, self.now]
        return list(zip(times, points, strict=True)) if self.points else []

    def estimate(self, pending: int, at_least: float = 0.0) -> Estimate | None:
        """None before the first find. ``at_least`` is how many the queue is known to hold."""
        now, points = self.now, [Point(), *self.points, self.now]
        if not now.found:
            return None
        if not pending:
            return Estimate(now.found, at_least)

        def when(found: float) -> int:
            return points[bisect_left(points, found, key=lambda point: point.found)].requests

        # The search for the first finds says little about the tail, so half of it is left out.
        start = when(now.found / 10) / 2
        length = now.requests - start
        before, recent = (
            points[bisect_left(points, (int(start + length * _WINDOW**n),))] for n in (2, 1)
        )
        prior = _PRIOR_FINDS * now.found / now.pages * (when(now.found) - start) / length
        latest = now.found - recent.found + prior
        ratio = latest / (recent.found - before.found + prior)
        ratio = min(max(ratio, _SLOWEST_TAIL), 1 / _WINDOW)
        growth = (now.links - recent.links) / max(now.requests - recent.requests, 1)
        # A queue that refills as fast as it drains, as behind a "next" link, hides its length.
        ahead = pending / (1 - min(growth, 0.75)) + 3 * length * min(max(3 * growth - 2, 0), 1)
        windows = math.log1p(ahead / length) / -math.log(_WINDOW)
        factor = windows if ratio == 1 else ratio * (ratio**windows - 1) / (ratio - 1)
        if length < _LEAST_REQUESTS:
            at_least = max(at_least, pending * now.found / now.requests)
        return Estimate(now.found, max(latest * factor, at_least))


class Curves(NamedTuple):
    items: Curve
    relevant_pages: Curve

    @classmethod
    def empty(cls) -> Curves:
        return cls(Curve(), Curve())

    @classmethod
    def merged(cls, shards: Sequence[Curves]) -> Curves:
        return cls(*map(Curve.merged, zip(*shards, strict=True)))

    def add(self, page: Outcome) -> None:
        if page.is_answer:
            self.items.add(page.new_items, page.queued)
            self.relevant_pages.add(page.is_relevant, page.queued)

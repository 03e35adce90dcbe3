"""The geometry of the report's curves, which charts.html draws."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

#: Requests made, and what had been found by then.
Points = Sequence[tuple[int, int]]

_LEFT, _TOP, _RIGHT, _BOTTOM = 56, 26, 976, 336  # within the viewBox in charts.html
_MAX_POINTS = 300


def steps(found_at: Sequence[int], end: int = 0) -> Points:
    """The points for the numbers of the requests that brought a target."""
    points = [(request, found) for found, request in enumerate([0, *found_at])]
    return [*points, (max(end, points[-1][0]), len(found_at))]


class Plot:
    """``estimate`` is how many there probably are in all."""

    def __init__(self, lines: Mapping[str, Points], estimate: int = 0) -> None:
        self.lines, self.estimate = lines, estimate
        requests, found = zip(*(points[-1] for points in lines.values()), strict=True)
        self.xs, self.ys = _ticks(max(requests)), _ticks(max(estimate, *found))

    def x(self, requests: int, shift: int = 0) -> str:
        return f"{_LEFT + requests / self.xs[-1] * (_RIGHT - _LEFT) + shift:.1f}"

    def y(self, found: int, shift: int = 0) -> str:
        return f"{_BOTTOM - found / self.ys[-1] * (_BOTTOM - _TOP) + shift:.1f}"

    def polyline(self, name: str) -> str:
        points = self.lines[name]
        kept = [*points[:: len(points) // _MAX_POINTS + 1], *points[-2:]]
        return " ".join(f"{self.x(requests)},{self.y(found)}" for requests, found in sorted(kept))


def _ticks(most: int) -> range:
    most = max(most, 1)
    unit = 10 ** max(math.floor(math.log10(most)) - 1, 0)
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if most <= 8 * unit * factor)
    return range(0, most + step, step)

"""Inline SVG. Colours are variables of report.css, so that they follow the theme."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scrapy_frontiers.cli.terminal import as_text

_WIDTH, _HEIGHT, _LEFT, _TOP, _RIGHT, _BOTTOM = 1000, 380, 56, 26, 24, 44
_MAX_POINTS = 300
_ROW = 40
_LONGEST_LABEL = 44


def escaped(value: object) -> str:
    return html.escape(as_text(value))


class Curve(NamedTuple):
    name: str
    colour: str
    #: Requests made, and what had been found by then.
    points: Sequence[tuple[int, int]]


def steps(found_at: Sequence[int], end: int = 0) -> list[tuple[int, int]]:
    """The points for the numbers of the requests that brought a target."""
    points = [(request, found) for found, request in enumerate([0, *found_at])]
    return [*points, (max(end, points[-1][0]), len(found_at))]


def curves(lines: Sequence[Curve], noun: str, estimate: int = 0) -> str:
    """``estimate`` is how many there probably are in all."""
    xs = _ticks(max(line.points[-1][0] for line in lines))
    ys = _ticks(max(estimate, *(line.points[-1][1] for line in lines)))

    def x_of(requests: int) -> float:
        return round(_LEFT + requests / xs[-1] * (_WIDTH - _LEFT - _RIGHT), 1)

    def y_of(targets: int) -> float:
        return round(_HEIGHT - _BOTTOM - targets / ys[-1] * (_HEIGHT - _TOP - _BOTTOM), 1)

    parts = [_text(0, 12, noun, "start"), _text(x_of(xs[-1] // 2), _HEIGHT - 4, "Requests")]
    for y in ys:
        parts.append(f'<line x1="{_LEFT}" x2="{x_of(xs[-1])}" y1="{y_of(y)}" y2="{y_of(y)}"/>')
        parts.append(_text(_LEFT - 8, y_of(y) + 4, y, "end"))
    parts += [_text(x_of(x), y_of(0) + 18, x) for x in xs]
    if estimate:
        at = y_of(estimate)
        parts.append(f'<path class="estimate" d="M{_LEFT} {at}H{x_of(xs[-1])}"/>')
        parts.append(_text(_LEFT + 6, at - 6, f"About {estimate:,} in all, by estimate", "start"))
    for place, (name, colour, every) in reversed(list(enumerate(lines))):
        kept = [*every[:: len(every) // _MAX_POINTS + 1], *every[-2:]]
        points = " ".join(f"{x_of(request)},{y_of(found)}" for request, found in sorted(kept))
        kind = "other" if place else "best"
        parts.append(
            f'<polyline class="{kind}" style="stroke:{colour}" points="{points}">'
            f"<title>{escaped(name)}</title></polyline>"
        )
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="{escaped(noun)} found against requests">{"".join(parts)}</svg>'
    )


def bars(values: Mapping[str, float], colour: str = "var(--c0)") -> str:
    longest = max(map(abs, values.values())) or 1
    parts: list[str] = []
    for row, (label, value) in enumerate(values.items()):
        y = row * _ROW
        short = label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
        parts += (
            f'<text class="label" y="{y + 14}">{escaped(short)}'
            f"<title>{escaped(label)}</title></text>",
            _text("100%", y + 14, value, "end"),
            f'<rect y="{y + 21}" width="{max(100 * abs(value) / longest, 0.5):.1f}%" height="8" '
            f'rx="4" style="fill:{colour}"/>',
        )
    return f'<svg height="{len(values) * _ROW - 8}">{"".join(parts)}</svg>'


def _text(x: float | str, y: float, value: object, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escaped(value)}</text>'


def _ticks(most: int) -> range:
    most = max(most, 1)
    unit = 10 ** max(math.floor(math.log10(most)) - 1, 0)
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if most <= 8 * unit * factor)
    return range(0, most + step, step)

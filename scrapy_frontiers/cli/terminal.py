"""Tables, JSON and progress bars. Whatever was crawled stays text."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
Row = Mapping[str, Any]


def printable(text: str) -> str:
    """Without the characters that would steer a terminal or turn the text around."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else printable(str(value))


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding))


def print_fields(fields: Row) -> None:
    width = max(map(len, fields), default=0) + 2
    for name, value in fields.items():
        say(f"{heading(name):{width}}{as_text(value)}")


def print_table(rows: Sequence[Row], title: str = "") -> None:
    if not rows:
        return
    if title:
        say()
        say(title)
    columns = []
    for name in rows[0]:
        cells = [heading(name), *(as_text(row[name]) for row in rows)]
        is_text = any(isinstance(row[name], str) for row in rows)
        width = min(max(map(len, cells)), 60)
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    for line in zip(*columns, strict=True):
        say("  ".join(line).rstrip())


def print_json(value: object) -> None:
    print(json.dumps(_finite(value), indent=2))


def progress(steps: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """A bar on standard error, if that is a terminal and the work takes over a second."""
    bar: Iterable[T] = tqdm(steps, title, total, leave=False, disable=None, delay=1, unit="")
    return bar


def each(batches: Iterable[list[T]], title: str, total: int) -> Iterable[T]:
    return progress(chain.from_iterable(batches), title, total)


def heading(name: str) -> str:
    return "URL" if name == "url" else name.replace("_", " ").capitalize()


def _finite(value: object) -> object:
    """JSON has no infinity, which is the score of a start request."""
    if isinstance(value, Mapping):
        return {name: _finite(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

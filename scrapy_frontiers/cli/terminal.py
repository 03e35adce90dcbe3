"""Tables, JSON and progress bars. Whatever was crawled stays text."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

from rich.console import Console, Group, RenderableType
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text

T = TypeVar("T")
Row = Mapping[str, Any]

_ENDLESS = 100_000  # columns


def printable(text: str) -> str:
    """Without the characters that would steer a terminal or turn the text around."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else printable(str(value))


def say(text: str = "") -> None:
    print(_text(text).plain)


def warn(text: str) -> None:
    print(f"Warning: {printable(text)}", file=sys.stderr)


def fields_table(fields: Row) -> Table:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in fields.items():
        table.add_row(heading(name), _text(value))
    return table


def rows_table(rows: Sequence[Row], title: str = "") -> RenderableType:
    table = Table(box=None, pad_edge=False)
    for name in rows[0]:
        if any(isinstance(row[name], str) for row in rows):
            table.add_column(heading(name))
        else:
            table.add_column(heading(name), justify="right")
    for row in rows:
        table.add_row(*map(_text, row.values()))
    return Group("", Text(title, "bold"), table) if title else table


def show(renderable: RenderableType) -> None:
    """Lines stay whole, so that a URL can be copied. Only an example is cut to fit a terminal."""
    with (console := Console(width=_ENDLESS, force_terminal=False)).capture() as capture:
        console.print(renderable)
    lines, width = [line.rstrip() for line in capture.get().splitlines()], _ENDLESS
    if sys.stdout.isatty() and (start := lines[0].find("  Example")) > 0:
        width = max(Console().width, start + len("  Example"))
    for line in map(Text, lines):
        line.truncate(width, overflow="ellipsis")
        print(line.plain)


def print_fields(fields: Row) -> None:
    show(fields_table(fields))


def print_table(rows: Sequence[Row], title: str = "") -> None:
    if rows:
        show(rows_table(rows, title))


def print_json(value: object, indent: int | None = 2) -> None:
    print(json.dumps(_finite(value), indent=indent), flush=True)


def progress(steps: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    """A bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        return steps
    return track(steps, title, total, console=Console(stderr=True), transient=True)


def each(batches: Iterable[list[T]], title: str, total: int) -> Iterable[T]:
    return progress(chain.from_iterable(batches), title, total)


def heading(name: str) -> str:
    return "URL" if name == "url" else name.replace("_", " ").capitalize()


def short_headings(row: Row) -> Row:
    return {re.sub(r"requests_to_(\d+)", r"to \1%", name): value for name, value in row.items()}


def _text(value: object) -> Text:
    """Rich would read a plain string as markup."""
    encoding = sys.stdout.encoding or "utf-8"
    return Text(as_text(value).encode(encoding, "backslashreplace").decode(encoding))


def _finite(value: object) -> object:
    """JSON has no infinity, which is the score of a start request."""
    if isinstance(value, Mapping):
        return {name: _finite(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""The cells of a row, and the hashes in which a job keeps them."""

from __future__ import annotations

import re
import struct
from typing import TYPE_CHECKING, NamedTuple

from xxhash import xxh32_intdigest

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

#: A row is stored as pairs of hashes: of a field's place in the row, and of its value.
Row = bytes
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_MONEY = re.compile(r"[$¢-¥\u20a0-\u20bf]|\d[.,]\d\d(?![.,]?\d)")
MOST_FIELDS = 150  # the rest count as one
_MOST_NUMBERS = 8  # of one text
_PAIR = struct.Struct("<II")


class Cell(NamedTuple):
    place: str
    value: str
    #: Each number in a text is a field of its own, since a price may stand beside a count of views.
    is_text: bool = False


def row_of(cells: Iterable[Cell]) -> Row:
    fields = list(_fields(cells))
    if len(fields) > MOST_FIELDS:
        fields[MOST_FIELDS:] = [("rest", repr(fields[MOST_FIELDS:]))]
    return packed(fields)


def packed(pairs: Iterable[tuple[str, str]]) -> bytes:
    hashes = sorted((hash_of(place), hash_of(value)) for place, value in pairs)
    return b"".join(_PAIR.pack(*pair) for pair in hashes)


def pairs_in(row: bytes) -> Iterator[tuple[int, int]]:
    return _PAIR.iter_unpack(row)


def hash_of(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace"))


def has_money(text: str) -> bool:
    return bool(_MONEY.search(text))


def mark_of(text: str) -> str:
    """For the places of its numbers. A price where a noisy number stood is another field."""
    return "$" if has_money(text) else "#"


def _fields(cells: Iterable[Cell]) -> Iterator[tuple[str, str]]:
    for place, value, is_text in cells:
        yield place, NUMBER.sub("0", value, _MOST_NUMBERS) if is_text else value
        if is_text and (numbers := NUMBER.findall(value)[:_MOST_NUMBERS]):
            mark = mark_of(value)
            yield from ((f"{place}{mark}{n}", digits) for n, digits in enumerate(numbers))

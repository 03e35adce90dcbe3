"""Reduce an item's values and a row's cells to terms, which are equal whatever their format.

A number's term is its digits without the zeros at their ends, so 1.299,50 is 129950 cents too.
"""

from __future__ import annotations

import ast
import re
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from itemadapter import ItemAdapter, is_item

from scrapy_frontiers.changes.rows.row import (
    MOST_FIELDS,
    NUMBER,
    Cell,
    has_money,
    hash_of,
    mark_of,
    packed,
)

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

#: By field, the hashes of the terms of a record's items. None stands for one that no row can show.
Values = dict[str, set[int | None]]
#: It stands among them if several items have the same value.
SHARED = -1
NOTHING = hash_of("none")

_MOST_VALUES, _MOST_FIELDS_OF_AN_ITEM, _MOST_PARTS = 8, 60, 8
_LONGEST, _LONGEST_PRICE = 500, 40  # characters
_GROUPED = r"\d{1,3}(?:[\s']\d{3})+(?!\d)(?:[.,]\d+)?"
_GROUPED_NUMBER = re.compile(_GROUPED)
_AMOUNT = re.compile(
    rf"\W*(?:[^\W\d]{{1,3}}\W+)?({_GROUPED}|{NUMBER.pattern})\W*(?:[^\W\d]{{1,3}}\W*)?"
)
_WORD = re.compile(rf"{NUMBER.pattern}|[^\W\d_]+")
_PHRASE = re.compile(r"[^\W\d_]+(?: [^\W\d_]+)*")
_ADDRESS = re.compile(r"(?:https?:)?/\S*?([^/?#]+)/?(?:[?#]\S*)?")


def add_values(values: Values, fields: Mapping[str, Any]) -> None:
    for name, value in islice(fields.items(), _MOST_FIELDS_OF_AN_ITEM):
        terms: set[int | None] = set()
        for leaf in _leaves(value):
            terms.add(hash_of(term) if (term := _term_of(leaf)) else None)
            if None in terms or len(terms) > _MOST_VALUES:
                break
        merge(values, {str(name): terms})


def merge(values: Values, more: Values) -> None:
    for name, terms in more.items():
        own = values.setdefault(name, set())
        own |= {SHARED} if terms <= own else terms
        if None in own or len(own) > _MOST_VALUES:
            values[name] = {None}


def terms_of_row(cells: Iterable[Cell]) -> bytes:
    """Pairs of a place and a term."""
    terms: set[tuple[str, str]] = set()
    whole, whole_place = "", ""
    for place, value, is_text in islice(cells, MOST_FIELDS):
        if len(value) > _LONGEST:
            continue
        terms.update((place + part, term) for part, term in _terms_of_text(value))
        if is_text:  # the cents may stand in an element of their own
            numbers = NUMBER.findall(value)
            if whole and numbers and len(numbers[0]) == 2:
                terms.add((f"{whole_place}+", _digits(whole + numbers[0])))
            if numbers or len(value) > 1:
                whole, whole_place = numbers[-1] if numbers else "", place
    return packed(terms)


@lru_cache(4096)
def _terms_of_text(text: str) -> list[tuple[str, str]]:
    if text[:1] in "'\"" and "\\" in text:  # a string of JSON is spelled out in ASCII
        text = _unescaped(text)
    text = text.strip("'\"")
    words, of_numbers = _words(text), mark_of(text)
    terms = [("", _term_of(text)), ("", " ".join(words[1:]))]
    for mark, pieces in (
        (of_numbers, map(_digits, NUMBER.findall(text))),
        (of_numbers, map(_digits, _GROUPED_NUMBER.findall(text))),
        ("/", _PHRASE.findall(text.casefold())),
    ):
        terms += [(f"{mark}{n}", piece) for n, piece in enumerate(islice(pieces, _MOST_PARTS))]
    return [(part, term) for part, term in terms if term]


def _unescaped(text: str) -> str:
    try:
        return str(ast.literal_eval(text))
    except (ValueError, SyntaxError):
        return text


def _leaves(value: object, depth: int = 3) -> Iterator[object]:
    if isinstance(value, (str, int, float)) or not depth:
        yield value
    elif isinstance(value, (list, tuple, set)):
        yield from (leaf for part in value or [None] for leaf in _leaves(part, depth - 1))
    elif is_item(value):
        yield from _leaves(list(ItemAdapter(value).values()), depth)
    else:
        yield value


def _term_of(value: object) -> str:
    """Empty for a value that no row can show."""
    if isinstance(value, (float, Decimal)):
        value = f"{value:.6f}"
    if len(text := str(value) or "None") > _LONGEST:
        return ""
    if amount := _AMOUNT.fullmatch(text):
        return _digits(amount[1])
    if len(text) <= _LONGEST_PRICE and has_money(text):
        numbers = _GROUPED_NUMBER.findall(text) + NUMBER.findall(_GROUPED_NUMBER.sub("", text))
        if len(numbers) == 1:
            return _digits(numbers[0])
    return " ".join(_words(address[1] if (address := _ADDRESS.fullmatch(text)) else text))


def _words(text: str) -> list[str]:
    return [_digits(w) if w[0].isdigit() else w for w in _WORD.findall(text.casefold())]


def _digits(number: str) -> str:
    return re.sub(r"\D", "", number).strip("0") or "0"

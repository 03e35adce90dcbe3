"""Learn which fields of the items a listing's rows show, and in which places."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.changes.rows.row import hash_of, pairs_in
from scrapy_frontiers.changes.rows.terms import NOTHING, SHARED

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.changes.rows.terms import Values

_LEAST_ROWS, _MOST_ROWS = 3, 2000
#: A place shows a field if it has the record's value for this share of the field's values. Each
#: value counts once, or a constant 1 would seem to show a stock that is mostly 1.
_MOSTLY = 0.6
#: Words that stand before the lowest of several prices.
_FROM = set(
    map(hash_of, ("from", "starting at", "ab", "à partir de", "desde", "da", "vanaf", "od"))
)
#: Of a place and a term.
_Pairs = set[tuple[int, int]]
_ByTerm = dict[int, set[int]]


class Shown(NamedTuple):
    """What a record's rows say of the values that the job has for it."""

    #: The fields whose values all stand there.
    fields: frozenset[str] = frozenset()
    #: Those whose place has another value.
    differing: frozenset[str] = frozenset()

    def __or__(self, other: Shown) -> Shown:
        return Shown(self.fields | other.fields, self.differing | other.differing)


class Places:
    """Those of one kind of listing. A value that stands elsewhere in a row is there by chance."""

    def __init__(self, examples: Iterable[tuple[bytes, Values]]) -> None:
        """Each example is the terms of a row, and the values of its record."""
        rows = [(_by_term(terms), values) for terms, values in islice(examples, _MOST_ROWS)]
        hits: defaultdict[tuple[str, int], Counter[int]] = defaultdict(Counter)
        for by_term, values in rows:
            for name, terms in values.items():
                for place in {place for term in terms for place in by_term.get(term or 0, ())}:
                    hits[name, place][_one_of(terms)] += 1
        likely = [key for key, own in hits.items() if own.total() >= _LEAST_ROWS]
        tries: defaultdict[tuple[str, int], Counter[int]] = defaultdict(Counter)
        for by_term, values in rows:
            places = set[int]().union(*by_term.values())
            for name, place in likely:
                if place in places and name in values:
                    tries[name, place][_one_of(values[name])] += 1
        self.by_field: defaultdict[str, set[int]] = defaultdict(set)
        for (name, place), tried in tries.items():
            if sum(hits[name, place][v] / n for v, n in tried.items()) >= _MOSTLY * len(tried):
                self.by_field[name].add(place)
        self._signs = {name: self._signs_of_more(name, rows) for name in self.by_field}

    def shown(self, terms: bytes, values: Values) -> Shown:
        pairs = set(pairs_in(terms))
        fields, differing = set(), set()
        for name in self.by_field.keys() & values.keys():
            own, there = values[name] - {SHARED}, self._there(name, pairs)
            if own <= (there or {NOTHING}):
                if SHARED not in values[name] or (len(own) == 1 and self._is_only(name, pairs)):
                    fields.add(name)
            elif there and there.isdisjoint(own):
                differing.add(name)
        return Shown(frozenset(fields), frozenset(differing))

    def _there(self, name: str, pairs: _Pairs) -> set[int]:
        return {term for place, term in pairs if place in self.by_field[name]}

    def _is_only(self, name: str, pairs: _Pairs) -> bool:
        """Whether the row would look otherwise if one of the items had another value."""
        if (signs := self._signs[name]) is not None:
            return not signs <= pairs
        return not any(term in _FROM for _, term in pairs)

    def _signs_of_more(self, name: str, rows: list[tuple[_ByTerm, Values]]) -> _Pairs | None:
        """What all rows have that show only some of their values, such as the word "From"."""
        partial = []
        for by_term, values in rows:
            if len(own := values.get(name, set()) - {SHARED}) > 1:
                pairs = {(place, term) for term, places in by_term.items() for place in places}
                if not own <= (there := self._there(name, pairs)) and own & there:
                    partial.append(pairs)
        return set.intersection(*partial) if len(partial) >= _LEAST_ROWS else None


def _by_term(terms: bytes) -> _ByTerm:
    places: defaultdict[int, set[int]] = defaultdict(set)
    for place, term in pairs_in(terms):
        places[term].add(place)
    return dict(places)


def _one_of(terms: set[int | None]) -> int:
    return min((term or 0 for term in terms - {SHARED}), default=0)

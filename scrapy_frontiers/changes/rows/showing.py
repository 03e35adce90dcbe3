"""Learn which fields of the items a listing's rows show, and in which places."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.changes.rows.row import pairs_in

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.changes.rows.terms import Values

_LEAST_ROWS, _MOST_ROWS = 3, 2000
#: A place shows a field if it has the record's value for this share of the field's values. Each
#: value counts once, or a constant 1 would seem to show a stock that is mostly 1.
_MOSTLY = 0.6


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
        self._places: defaultdict[str, set[int]] = defaultdict(set)
        for (name, place), tried in tries.items():
            if sum(hits[name, place][v] / n for v, n in tried.items()) >= _MOSTLY * len(tried):
                self._places[name].add(place)

    def shown(self, terms: bytes, values: Values) -> Shown:
        pairs = list(pairs_in(terms))
        fields, differing = set(), set()
        for name, places in self._places.items():
            if name in values and (there := {term for place, term in pairs if place in places}):
                if values[name] <= there:
                    fields.add(name)
                elif there.isdisjoint(values[name]):
                    differing.add(name)
        return Shown(frozenset(fields), frozenset(differing))


def _by_term(terms: bytes) -> dict[int, set[int]]:
    places: defaultdict[int, set[int]] = defaultdict(set)
    for place, term in pairs_in(terms):
        places[term].add(place)
    return dict(places)


def _one_of(terms: set[int | None]) -> int:
    return min((term or 0 for term in terms), default=0)

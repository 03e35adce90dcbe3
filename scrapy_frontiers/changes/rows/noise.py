"""Learn which fields of a row change although the record does not, as "3 hours ago" does."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.rows.row import Row, pairs_in

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

#: The places of the fields in which two rows differ. A field that only one of them has is negative.
Difference = frozenset[int]

#: A field becomes noise after this many false alarms, and needs this many more for each true one.
_FALSE_ALARMS, _FOR_A_TRUE_ONE = 6, 10
#: A noisy field that differs in less than this share of today's records is tested again. It may be
#: a price whose format changed once.
_COMMON, _TESTS_AGAIN = 0.2, 3
_MOST_FIELDS = 5000


def difference(rows: Sequence[Row], known: Sequence[Row]) -> Difference:
    """Each of today's rows is compared with the known one that is most like it."""
    places: set[int] = set()
    for now in (dict(pairs_in(row)) for row in rows if row not in known):
        places |= min((_differing(now, dict(pairs_in(row))) for row in known), key=len)
    return frozenset(places)


def _differing(now: Mapping[int, int], before: Mapping[int, int]) -> set[int]:
    changed = {place for place in now.keys() & before.keys() if now[place] != before[place]}
    # A value that has only moved, as in a redesign, is no difference.
    left = Counter(before[place] for place in before.keys() - now.keys())
    came = Counter(now[place] for place in now.keys() - before.keys())
    alone = ((p, now.get(p, before.get(p, 0))) for p in now.keys() ^ before.keys())
    return changed | {-1 - place for place, value in alone if left[value] != came[value]}


class Noise:
    """``alarms`` has, for each place, its false and its true alarms in earlier passes."""

    def __init__(self, alarms: Mapping[int, tuple[int, int]]) -> None:
        self._false = Counter({place: false for place, (false, _) in alarms.items()})
        self._true = Counter({place: true for place, (_, true) in alarms.items()})
        self._tested, self._rare = Counter[int](), set[int]()

    @property
    def alarms(self) -> dict[int, tuple[int, int]]:
        return {place: (n, self._true[place]) for place, n in self._false.most_common(_MOST_FIELDS)}

    def expect(self, differences: Sequence[Difference]) -> None:
        """Note how the row of each record differs today."""
        counts = Counter(place for each in differences for place in each)
        self._rare = {p for p, n in counts.items() if n < _COMMON * len(differences)}

    def learn(self, results: Iterable[tuple[Difference, bool]]) -> None:
        """Each result is a difference in a row, and whether its record had really changed.

        A real change is put down to the fields that are likeliest to show it.
        """
        for places, has_changed in sorted(results, key=lambda result: result[1]):
            self._tested.update(places)
            if not has_changed:
                self._false.update(places)
            elif places:
                fewest = min(map(self._surplus, places))
                for place in places:
                    if self._surplus(place) == fewest:
                        self._false[place] += 0
                        self._true[place] += 1

    def is_noise(self, place: int) -> bool:
        is_tested = place not in self._rare or self._tested[place] >= _TESTS_AGAIN
        return is_tested and self._surplus(place) >= 0

    def tests_needed(self, place: int) -> int:
        """How many more records to fetch before the field may count as noise."""
        return max(-self._surplus(place), _TESTS_AGAIN - self._tested[place], 1)

    def _surplus(self, place: int) -> int:
        """The false alarms beyond those that make it noise."""
        return self._false[place] - _FALSE_ALARMS - _FOR_A_TRUE_ONE * self._true[place]

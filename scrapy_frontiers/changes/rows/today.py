"""What the listings that this pass has read say of each record."""

from __future__ import annotations

from bisect import bisect
from collections import Counter, defaultdict
from statistics import median_low
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows.notes import ROWS_OF_LISTINGS, TERMS, VALUES, RowNotes, Rows
from scrapy_frontiers.changes.rows.showing import Places, Shown
from scrapy_frontiers.changes.rows.terms import merge
from scrapy_frontiers.model.nodes import FINISHED, ROOT, Node
from scrapy_frontiers.patterns.globs import parts_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.changes.rows.row import Row
    from scrapy_frontiers.changes.rows.terms import Values

LONGEST_CHAIN = 3  # pages between a record's first one and its item
#: A watched field outweighs any number of others.
_WEIGHT_OF_WATCHED = 100


def finished_listings(notes: RowNotes) -> dict[int, Node]:
    batches = notes.frontier.nodes.scan(FINISHED)
    return {node.key: node for nodes in batches for node in nodes if notes.is_listing(node)}


class TodaysRows:
    """Only the listings that the plan follows speak for a record. The others are only weighed."""

    def __init__(self, notes: RowNotes, listings: dict[int, Node]) -> None:
        self._frontier, self._watched = notes.frontier, notes.config.watch
        self._metadata, this = notes.frontier.metadata, notes.freshness.this_pass
        rows: defaultdict[int, set[Row]] = defaultdict(set)
        #: By record, the runs of this pass that have read its rows.
        self.read_in: defaultdict[int, set[int]] = defaultdict(set)
        #: The records that a listing had, which has now failed.
        self.unread: set[int] = set()
        self.shown: defaultdict[int, Shown] = defaultdict(Shown)
        #: By record, the fields that its items have.
        self.fields: dict[int, frozenset[str]] = {}
        #: By listing, how many fields its usual row shows.
        self.weights: dict[int, int] = {}
        self._places: defaultdict[str, set[int]] = defaultdict(set)
        self._followed = {
            key for key, n in listings.items() if n.flags & ROOT or notes.following.follows(n.url)
        }
        self._interned: dict[object, Shown] = {}
        kinds: defaultdict[object, list[int]] = defaultdict(list)
        stored = ROWS_OF_LISTINGS.get_many(self._metadata, listings)
        for (key, node), own in zip(listings.items(), stored, strict=True):
            history = History.unpack(node.history)
            if not own:
                continue
            if history.last_pass == this.number:
                host, path, _ = parts_of(node.url)
                kinds[host, path[:1]].append(key)
            if key in self._followed and history.last_pass == this.number:
                for record in own:
                    rows[record].update(own[record])
                    self.read_in[record].add(bisect(this.runs, history.visited))
            elif key in self._followed:
                self.unread.update(own)
        self.rows: Rows = {key: sorted(own) for key, own in rows.items()}
        for keys in kinds.values():
            self._read_terms(sorted(keys, key=lambda key: key not in self._followed))

    def places_of(self, fields: Iterable[str]) -> set[int]:
        return {place for name in fields for place in self._places[name]}

    def shares(self) -> dict[str, float]:
        """For each field, the share of the listed records whose rows show it."""
        have = Counter(name for key in self.rows for name in self.fields.get(key, ()))
        show = Counter(name for key in self.rows for name in self.shown[key].fields)
        return {name: round(show[name] / count, 3) for name, count in have.most_common(100)}

    def values_of(self, keys: list[int], steps: int = LONGEST_CHAIN) -> dict[int, Values]:
        """A record's item may be on a further page, as after a redirect."""
        found = dict(zip(keys, VALUES.get_many(self._metadata, keys), strict=True))
        values = {key: own for key, own in found.items() if own}
        for key in (key for key in keys if steps and key not in values):
            last = self._frontier.graph.get(key)
            if last is not None and len(last.links) <= 8 * LONGEST_CHAIN:
                links = self._frontier.nodes.get(last.link_keys).values()
                parts = self.values_of([n.key for n in links if n.parent == key], steps - 1)
                for part in parts.values():
                    merge(values.setdefault(key, {}), part)
        return values

    def _read_terms(self, listings: list[int]) -> None:
        def rows_of(listing: int) -> list[tuple[int, bytes, Values]]:
            terms = TERMS.get(self._metadata, listing) or {}
            return [(key, terms[key], own) for key, own in self.values_of(list(terms)).items()]

        places = Places(row[1:] for listing in listings for row in rows_of(listing))
        for name, own in places.by_field.items():
            self._places[name] |= own
        for listing in listings:
            weights = []
            for key, terms, values in rows_of(listing):
                shown = places.shown(terms, values)
                watched = len(shown.fields.intersection(self._watched))
                weights.append(len(shown.fields) + _WEIGHT_OF_WATCHED * watched)
                if listing in self._followed:
                    self.shown[key] = self._shared(self.shown[key] | shown)
                    self.fields[key] = self._shared(Shown(frozenset(values))).fields
            self.weights[listing] = median_low(weights or [0])

    def _shared(self, shown: Shown) -> Shown:
        """Most records are alike in this, and there may be a million."""
        return self._interned.setdefault(shown, shown)

"""Compare today's rows of the known records with those that each had when it was last read."""

from __future__ import annotations

import time
from bisect import bisect
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows.noise import Difference, difference
from scrapy_frontiers.changes.rows.notes import (
    ROWS_OF_RECORDS,
    SHOWN,
    VALUES,
    RowNotes,
    is_only_a_date,
)
from scrapy_frontiers.changes.rows.today import TodaysRows, finished_listings
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.model.nodes import REDIRECTED, Node

if TYPE_CHECKING:
    from collections.abc import Container, Iterator, Sequence

    from scrapy_frontiers.changes.rows.row import Row


class Comparison(CrawlPart):
    def __init__(self, notes: RowNotes) -> None:
        super().__init__(notes.context)
        self._notes, self._metadata = notes, self.frontier.metadata
        self._today: TodaysRows | None = None
        self._made_of: object = None
        #: The watched fields that some record of each pattern has.
        self._watched: dict[object, frozenset[str]] = {}

    def today(self, *, afresh: bool = False) -> TodaysRows:
        """``afresh`` takes in the values of the records that have been read since the last call."""
        listings = finished_listings(self._notes)
        follows = self._notes.following.follows
        made_of = {key: node.history for key, node in listings.items() if follows(node.url)}
        if afresh or self._today is None or made_of != self._made_of:
            self._today, self._made_of = TodaysRows(self._notes, listings), made_of
        return self._today

    def differences(
        self, nodes: Sequence[Node], skipped: Container[int | None]
    ) -> Iterator[tuple[Node, Difference | None]]:
        """None for a record that its rows cannot speak for. A part of a skipped one is left out."""
        today, keys = self.today(), [node.key for node in nodes]
        for node in nodes if self.config.watch else ():
            watched = today.fields.get(node.key, frozenset()).intersection(self.config.watch)
            rule = self._rule_of(node)
            self._watched[rule] = watched | self._watched.get(rule, frozenset())
        rows, shown = (
            ROWS_OF_RECORDS.get_many(self._metadata, keys),
            SHOWN.get_many(self._metadata, keys),
        )
        for node, known, was_shown in zip(nodes, rows, shown, strict=True):
            now = today.rows.get(node.key)
            if now and known and node.key not in today.unread:
                yield node, self._difference(node, now, known, was_shown or frozenset())
            elif now or known or node.parent not in skipped or not self._is_part(node):
                yield node, None

    def delisted(self, nodes: list[Node]) -> set[Node]:
        rows = self.today().rows if nodes else {}
        known = ROWS_OF_RECORDS.get_many(self._metadata, [node.key for node in nodes])
        return {
            node for node, own in zip(nodes, known, strict=True) if own and node.key not in rows
        }

    def read_in(self, node: Node) -> set[int]:
        """The runs of this pass that have read its rows."""
        return self._today.read_in[node.key] if self._today else set()

    def note_skipped(self, nodes: Sequence[Node]) -> None:
        """Or tomorrow's rows would be compared with older noise."""
        assert self._today is not None
        rows, keys = self._today.rows, [node.key for node in nodes]
        known = zip(keys, ROWS_OF_RECORDS.get_many(self._metadata, keys), strict=True)
        ROWS_OF_RECORDS.set_many(
            self._metadata, {key: rows[key] for key, own in known if rows.get(key, own) != own}
        )
        was_shown = zip(keys, SHOWN.get_many(self._metadata, keys), strict=True)
        now = ((key, self._today.shown[key].fields, own or frozenset()) for key, own in was_shown)
        SHOWN.set_many(self._metadata, {key: fields for key, fields, own in now if fields > own})

    def note_read(
        self, nodes: Sequence[Node], today: TodaysRows
    ) -> Iterator[tuple[Node, Difference]]:
        """Store the rows of records that this pass has read, and give how they have differed."""
        runs, keys = self._notes.freshness.this_pass.runs, [node.key for node in nodes]
        rows, shown = {}, {}
        stored = (
            ROWS_OF_RECORDS.get_many(self._metadata, keys),
            SHOWN.get_many(self._metadata, keys),
        )
        for node, known, was_shown in zip(nodes, *stored, strict=True):
            # Between two runs, the record may have changed and changed back.
            read_in = {
                bisect(runs, History.unpack(node.history).visited),
                *today.read_in.get(node.key, ()),
            }
            now = today.rows.get(node.key, []) if len(read_in) == 1 else []
            if now != (known or []):
                rows[node.key] = now
            if (fields := today.shown[node.key].fields) != (was_shown or frozenset()):
                shown[node.key] = fields
            if known and now:
                yield node, difference(now, known)
        ROWS_OF_RECORDS.set_many(self._metadata, rows)
        SHOWN.set_many(self._metadata, shown)

    def _difference(
        self, node: Node, now: list[Row], known: list[Row], was_shown: frozenset[str]
    ) -> Difference | None:
        assert self._today is not None
        shown, places = self._today.shown[node.key], difference(now, known)
        if self.config.watch and not (
            node.key in self._today.fields and self._watched[self._rule_of(node)] <= shown.fields
        ):
            return None
        has_new_layout = min(places, default=0) < 0
        if self.config.watch and has_new_layout:  # a sale may stand beside the old price
            return None
        if places & self._today.places_of([*self.config.watch, *shown.differing]):  # never noise
            return None
        if is_only_a_date(now) and (
            time.time() - History.unpack(node.history).visited >= self.config.sitemap_trust
        ):
            return None
        if not was_shown <= shown.fields or (places and was_shown & shown.differing):
            return None
        # A new layout may hide a change, unless the record's values are seen to stand in it.
        is_vouched_for = not shown.differing and bool(shown.fields or set(now) & set(known))
        return places if is_vouched_for or not has_new_layout else None

    def _is_part(self, node: Node) -> bool:
        """Whether it is a further page of its parent's record, and not a related record."""
        parent = None if node.parent is None else self.frontier.nodes.find(node.parent)
        if parent is None or node.flags & REDIRECTED or not History.unpack(parent.history).items:
            return True
        values = VALUES.get(self._metadata, node.key) if self.config.watch else {}
        is_watched = values is None or not values.keys().isdisjoint(self.config.watch)
        return self._rule_of(node) is not self._rule_of(parent) and not is_watched

    def _rule_of(self, node: Node) -> object:
        return self._notes.following.plan.rule_for(node.url)

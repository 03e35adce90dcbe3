"""``FRONTIER_UNLISTED``: what becomes of the known pages that nothing links to any more."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.detection import may_replay
from scrapy_frontiers.changes.forgetting import Forgetting, is_known
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows.today import LONGEST_CHAIN
from scrapy_frontiers.changes.today import Links
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.frontier.filters import is_filtered
from scrapy_frontiers.model.drops import Drop, drop_of
from scrapy_frontiers.model.nodes import (
    ADDED,
    FINISHED,
    INFERRED,
    INJECTED,
    REDIRECTED,
    REVISIT,
    ROOT,
    Node,
    State,
)
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.plans.plan import Role
from scrapy_frontiers.plans.surveying import read_items
from scrapy_frontiers.site_stats.upgrade import note_of_old_page

if TYPE_CHECKING:
    from scrapy_frontiers.changes.reading import Reading
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.plans.following import PlanFollowing

logger = logging.getLogger(__name__)


class Unlisted:
    """A record's page is treated as the setting says. Any other, such as a cursor, is forgotten."""

    def __init__(self, context: Context, forgetting: Forgetting) -> None:
        self._forget = forgetting.forget
        self._context, self._frontier, config = context, context.frontier, context.config
        self._nodes = self._frontier.nodes
        is_kept = config.unlisted == "revisit" and config.revisit == "none"
        self._policy = "keep" if is_kept else config.unlisted

    def settle(self, following: PlanFollowing, reading: Reading) -> bool:
        """Return True if it has queued pages, and must be asked again once they are done."""
        links = Links(self._frontier)
        pages, leftovers, absent = [], [], []
        for nodes in self._nodes.scan({State.STALE, State.DROPPED, State.FAILED}):
            linked = links.among(nodes)
            for node in nodes:
                if node.state is State.STALE or (node not in linked and _is_lost(node)):
                    pages.append(node)
                elif node not in linked and _is_leftover(node):
                    leftovers.append(node)
                elif node.state is State.DROPPED and is_known(node):
                    absent.append(node)
        firsts = self._first_pages(self._records(pages, following), following)
        unlinked = set(pages)
        records = {n for pair in firsts.items() if self._lives_on(pair[1], unlinked) for n in pair}
        asked_for = records.intersection(firsts.values())
        doubted = {node: reason for node in pages if (reason := reading.doubt(node))}
        asked = [
            node
            for node in pages
            if node.state is State.STALE
            and self._is_revisited(node, is_record=node in asked_for, is_doubted=node in doubted)
        ]
        if self._policy == "remove" and (unsure := doubted.keys() & records & {*asked}):
            logger.warning(
                "%d records seem to be unlisted, but %s. So each is kept unless its page is gone.",
                *(len(unsure), doubted[unsure.pop()]),
            )
        if asked:
            self._frontier.requeue(asked, REVISIT)
            return True
        for node in pages:
            is_kept = node in doubted or (node in records and self._policy != "remove")
            if not (is_kept or self._is_excluded(node, following)):
                self._context.stats["frontier/pages_forgotten"] += 1
                self._forget(node, is_linked=False)
            else:
                absent.append(node)
        for node in absent:
            self._frontier.graph.remove(node.key)  # the pages that it links to may be forgotten
            if node.state is State.STALE:
                self._nodes.move(node, State.DONE, node.score)
        for node in set(leftovers).difference(map(firsts.get, absent)):
            self._forget(node, is_linked=False)
        return False

    def _first_pages(self, records: set[Node], following: PlanFollowing) -> dict[Node, Node]:
        """Of each record. Its item may be begun on one page and finished on the next."""
        firsts = {}
        for record in records:
            first = record
            for _ in range(LONGEST_CHAIN):
                parent = None if first.parent is None else self._nodes.find(first.parent)
                rule = parent and following.plan.rule_for(parent.url)
                if not (parent and rule and rule.role is Role.LISTING and rule.is_of_records):
                    break
                first = parent
            firsts[record] = first
        return firsts

    def _lives_on(self, first: Node, unlinked: set[Node]) -> bool:
        """Not if it has answered without leading on, or could never be asked whether it is gone."""
        if first not in unlinked or self._policy != "revisit":
            return first in unlinked
        with suppress(UnrestorableError):
            request = self._nodes.request(first) if first.state is State.STALE else None
            return request is not None and may_replay(request, self._context.config)
        return first.state is State.STALE

    def _is_revisited(self, node: Node, *, is_record: bool, is_doubted: bool) -> bool:
        is_added = node.flags & ROOT and node.flags & (ADDED | INFERRED)
        is_asked = self._policy == "revisit" or (self._policy == "remove" and is_doubted)
        return bool(is_added) or (is_record and is_asked)

    def _is_excluded(self, node: Node, following: PlanFollowing) -> bool:
        """The user has kept it out of this pass, which does not make its items gone."""
        rule = following.plan.rule_for(node.url)
        return bool(self._frontier.filter.rule_against_queued(node) or (rule and rule.is_banned))

    def _records(self, pages: list[Node], following: PlanFollowing) -> set[Node]:
        """The pages that are records.

        A record has items that no page of this pass has, and is not a later page of a listing.
        """
        if not self._context.tracker.site_stats.total.items and not self._context.config.item_key:
            return set(filter(is_known, pages))  # without items to tell, any page may be one
        items = {node: own for node, own in self._items(pages).items() if own}
        elsewhere = self._held_today(set[int]().union(*items.values()))
        parents = self._nodes.get({node.parent for node in items if node.parent is not None})
        of_parents = self._items(list(parents.values()))
        records = set()
        for node, own in items.items():
            parent, rule = parents.get(node.parent or 0), following.plan.rule_for(node.url)
            is_skipped = following.is_followed and rule and rule.role is Role.SKIP
            is_listing = (
                parent is not None
                and _path(parent) == _path(node)
                and max(len(own), len(of_parents[parent])) > 1
                and not (rule and rule.is_of_records)
            )
            if not (own & elsewhere or is_listing or is_skipped):
                records.add(node)
        return records

    def _items(self, nodes: list[Node]) -> dict[Node, set[int]]:
        items = {}
        notes = read_items(self._frontier.metadata, [node.key for node in nodes])
        for node, note in zip(nodes, notes, strict=True):
            if note is None and (last := self._frontier.graph.get(node.key)) is not None:
                note = note_of_old_page(last)
            items[node] = set(note.items if note else ())
        return items

    def _held_today(self, wanted: set[int]) -> set[int]:
        found: set[int] = set()
        for nodes in self._nodes.scan(FINISHED) if wanted else ():
            for note in filter(None, read_items(self._frontier.metadata, [n.key for n in nodes])):
                found |= wanted.intersection(note.items)
        return found


def _path(node: Node) -> object:
    return outline(node.url)[:2]


def _is_lost(node: Node) -> bool:
    """Its request could not be stored, so only a link could have brought it back."""
    return node.state is State.DROPPED and not node.reason and is_known(node)


def _is_leftover(node: Node) -> bool:
    """Whether the node can be deleted, since it was never fetched or is gone.

    A link that a filter dropped stays: the graph cannot show whether it is still linked.
    """
    if node.state is State.FAILED:
        return History.unpack(node.history).is_retired and not node.flags & (
            ROOT | INJECTED | REDIRECTED
        )
    return not (is_filtered(node) or is_known(node) or drop_of(node) is Drop.MAX_PAGES_PER_HOST)

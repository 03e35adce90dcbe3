"""A page that several others link to keeps the arguments of its usual parent.

Or its items would change with the order in which the listings answer.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.paging import listing_of
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model.arguments import arguments_of
from scrapy_frontiers.model.nodes import CONFIRMED, FINISHED, UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy import Request

    from scrapy_frontiers.changes.freshness import Freshness
    from scrapy_frontiers.changes.page_changes import PageChanges
    from scrapy_frontiers.model.visits import Visit

#: The key of a page whose link, with other arguments, has been passed over.
_OTHERS: Column[int] = Column(Field.OTHER_PARENT, msgpack.Decoder(int).decode)


class Parents:
    def __init__(self, freshness: Freshness) -> None:
        self._freshness, self._frontier = freshness, freshness.frontier
        self._nodes, self._metadata = self._frontier.nodes, self._frontier.metadata

    def waits(self, visit: Visit, page: PageChanges, node: Node, request: Request) -> bool:
        """Whether this link to a stale page is passed over, for that of its usual parent."""
        if node.parent in (None, visit.node.key) or not (parent := self._parent_of(node)):
            return False
        is_coming = parent.state in {State.PENDING, State.LEASED}
        waits = is_coming and not page.is_new_link(visit, node)
        if _has_same_arguments(node, request):
            return waits
        if page.check.before.last_pass == self._freshness.this_pass.number:
            return False  # it is read again, as no usual link has come
        if waits := waits or listing_of(parent.url) != listing_of(visit.node.url):
            _OTHERS.set(self._metadata, node.key, visit.node.key)
        return waits

    def has_moved(self, visit: Visit, node: Node, request: Request) -> bool:
        """Whether it now has other arguments from another listing, which its rows need not show."""
        if node.parent == visit.node.key or _has_same_arguments(node, request):
            return False
        parent = self._parent_of(node)
        return parent is not None and listing_of(parent.url) != listing_of(visit.node.url)

    def ask_others(self, linked: Iterable[Node]) -> None:
        """Read again the pages that were passed over for a parent which has lost its link."""
        nodes, again = [node for node in linked if not node.flags & CONFIRMED], set()
        others = list(_OTHERS.get_many(self._metadata, [node.key for node in nodes]))
        for node, other in zip(nodes, others, strict=True):
            if other is not None and not self._is_linked_as_usual(node):
                _OTHERS.delete(self._metadata, node.key)
                again.add(other)
        for node in self._nodes.get(again).values():
            if node.state is State.DONE and not node.flags & UNSTORED:
                self._freshness.run_again(node, CONFIRMED)

    def _is_linked_as_usual(self, node: Node) -> bool:
        parent = self._parent_of(node)
        if parent is None or not (parent.state in FINISHED or parent.flags & CONFIRMED):
            return False
        last = self._frontier.graph.get(parent.key)
        return last is not None and node.page in last.link_keys

    def _parent_of(self, node: Node) -> Node | None:
        return None if node.parent is None else self._nodes.find(node.parent)


def _has_same_arguments(node: Node, request: Request) -> bool:
    return History.unpack(node.history).arguments in (b"", arguments_of(request))

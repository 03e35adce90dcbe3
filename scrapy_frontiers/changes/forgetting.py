"""Take out of a job the pages that are no longer part of its crawl, so that it does not grow."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.frontier.page_data import delete_page_data
from scrapy_frontiers.guards import versions
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy_frontiers.changes.item_changes import ItemChanges
    from scrapy_frontiers.frontier.frontier import Frontier

_FORGOTTEN = History(is_retired=True).pack()


def is_known(node: Node) -> bool:
    """Whether the job has what the page last held."""
    return bool(History.unpack(node.history).checksum)


class Forgetting:
    def __init__(self, frontier: Frontier, items: ItemChanges | None) -> None:
        self._frontier, self._items = frontier, items

    def forget(self, node: Node, *, is_linked: bool) -> None:
        """Take the page's items from it, and delete its node unless that is still needed.

        It is needed if it is linked, or if the removal of its items is undecided. The caller must
        store the changed history of a linked node.
        """
        frontier, was_forgotten = self._frontier, node.history == _FORGOTTEN
        if node.history and not was_forgotten:
            self._delete_data(node)
        is_needed = bool(node.history and self._items and self._items.needs(node))
        node.history = _FORGOTTEN if is_needed else b""
        if is_linked or (is_needed and was_forgotten):
            return
        frontier.env.replaced(node, None)
        frontier.nodes.remove(node)
        if is_needed:
            frontier.nodes.add(replace(node, state=State.DROPPED, reason=None), None)

    def _delete_data(self, node: Node) -> None:
        metadata, history = self._frontier.metadata, History.unpack(node.history)
        delete_page_data(metadata, node)
        self._frontier.graph.remove(node.key)
        if self._items:
            self._items.empty(node)
        if history.content:
            metadata.delete(history.content)
        if history.last_pass:
            versions.forget(metadata, node.url)
        else:  # its content may not have been noted
            versions.outdate(metadata, node.url, time.time())

"""Take out of a job the pages that are no longer part of its crawl, so that it does not grow."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.frontier.extension import Extension
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.frontier import Frontier

_FORGOTTEN = History(is_retired=True).pack()


def is_known(node: Node) -> bool:
    """Whether the job has what the page last held."""
    return bool(History.unpack(node.history).checksum)


def forget(frontier: Frontier, node: Node, *, is_linked: bool) -> None:
    """Take the page's items from it, and delete its node unless that is still needed.

    It is needed if it is linked, or if the removal of its items is undecided. The caller must store
    the changed history of a linked node.
    """
    if node.history and node.history != _FORGOTTEN:
        frontier.extensions.notify(Extension.forgotten, node)
        frontier.graph.remove(node.key)
    is_needed = bool(node.history) and frontier.extensions.any(Extension.needs, node)
    was_forgotten, node.history = node.history == _FORGOTTEN, _FORGOTTEN if is_needed else b""
    if is_linked or (is_needed and was_forgotten):
        return
    frontier.extensions.notify(Extension.replaced, node, None)
    frontier.nodes.remove(node)
    if is_needed:
        frontier.nodes.add(replace(node, state=State.DROPPED, reason=None), None)

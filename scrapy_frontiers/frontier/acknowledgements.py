"""Keep a page from being done while a request that it yielded exists only in memory."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.dispatcher import Dispatcher


class Acknowledgements:
    """After a kill, a page that was waiting runs again and yields that request again."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._parent_of: dict[int, int] = {}
        self._children: Counter[int] = Counter()
        self._waiting: dict[int, tuple[Node, State, str | None]] = {}

    def hold_parent(self, child: Node) -> None:
        if child.parent is not None:
            self._parent_of[child.key] = child.parent
            self._children[child.parent] += 1

    def clear(self) -> None:
        for held in (self._parent_of, self._children, self._waiting):
            held.clear()

    def acknowledge(self, node: Node, state: State, reason: str | None) -> bool:
        """Return False if the node has to wait for its children, or has lost its lease."""
        is_held = self._dispatcher.holds(node)
        if is_held and node.key in self._children:
            self._waiting[node.key] = node, state, reason
            self._dispatcher.acknowledge(node, State.WAITING)
            return False
        self._dispatcher.acknowledge(node, state, reason)
        return is_held

    def release_parent(self, child: Node) -> None:
        while (parent := self._parent_of.pop(child.key, None)) is not None:
            self._children[parent] -= 1
            if self._children[parent]:
                return
            del self._children[parent]
            if parent not in self._waiting:
                return
            child, state, reason = self._waiting.pop(parent)
            self._dispatcher.acknowledge(child, state, reason)

"""Let start requests and links take turns, so that neither starves the other."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING

from scrapy_frontiers.model.nodes import PARKED, ROOT, Node, State

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.frontier import Frontier

#: The first start requests, up to this number, keep the place that the strategy gives them.
_AT_ONCE = 16
_TURN = 8  # requests
_LOOKED_AT = 200  # in one turn: after a resume, most keys are of finished requests


class StartRequests:
    """Later start requests wait at the end of their queue. Links bring them to the front."""

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._keys = array("q")  # start() may yield millions
        self._seen = self._next = self._links_done = 0

    def add(self, node: Node) -> None:
        self._seen += 1
        self._keys.append(node.key)
        if self._seen > _AT_ONCE:
            node.flags |= PARKED

    def note_page(self, node: Node) -> None:
        if self._seen > _AT_ONCE and not node.flags & ROOT:
            self._links_done += 1
            if self._links_done >= _TURN:
                self._bring_forward()

    def _bring_forward(self) -> None:
        wanted, end = _TURN, min(self._next + _LOOKED_AT, len(self._keys))
        while wanted and self._next < end:
            keys = self._keys[self._next : self._next + wanted]
            self._next += len(keys)
            nodes = self._frontier.nodes.get(keys)
            for node in (nodes[key] for key in keys if key in nodes):
                if node.state is State.PENDING:
                    self._frontier.bring_forward(node)
                    wanted -= 1
        if self._next == len(self._keys):
            del self._keys[:]
            self._next = 0
        if wanted < _TURN or not self._keys:
            self._links_done = 0

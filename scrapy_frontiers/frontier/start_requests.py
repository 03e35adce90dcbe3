"""Let start requests and links take turns, so that neither starves the other."""

from __future__ import annotations

import math
from array import array
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.frontier.extension import Extension
from scrapy_frontiers.model.nodes import FIRST, PARKED, ROOT, Node, PageRecord, State

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Nodes
    from scrapy_frontiers.model.visits import Visit

#: The first start requests, up to this number, keep the place that the strategy gives them.
_AT_ONCE = 16
_TURN = 8  # requests
_LOOKED_AT = 200  # in one turn: after a resume, most keys are of finished requests


class StartRequests(Extension):
    """Later start requests wait at the end of their queue. Links bring them to the front."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._keys = array("q")  # start() may yield millions
        self._seen = self._next = self._links_done = 0

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        if is_seed:
            self._seen += 1
            self._keys.append(node.key)
            node.flags |= PARKED * (self._seen > _AT_ONCE)

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        if self._seen > _AT_ONCE and not visit.node.flags & ROOT:
            self._links_done += 1
            if self._links_done >= _TURN:
                self._bring_forward()

    def _bring_forward(self) -> None:
        wanted, end = _TURN, min(self._next + _LOOKED_AT, len(self._keys))
        while wanted and self._next < end:
            keys = self._keys[self._next : self._next + wanted]
            self._next += len(keys)
            nodes = self._nodes.get(keys)
            for node in (nodes[key] for key in keys if key in nodes):
                if node.state is State.PENDING:
                    node.flags = node.flags & ~PARKED | FIRST
                    self._nodes.move(node, State.PENDING, math.inf)
                    wanted -= 1
        if self._next == len(self._keys):
            del self._keys[:]
            self._next = 0
        if wanted < _TURN or not self._keys:
            self._links_done = 0

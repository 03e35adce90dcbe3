"""What one worker holds: its leases, and the requests that cannot leave its process."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.memory.nodes import MemoryNodes
from scrapy_frontiers.model.nodes import QUEUED, ROOT, Node, State

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.placement import Placement


class LocalLeases:
    """A lease is tied to one node object. So an earlier visit of the same key cannot end it."""

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        #: Acknowledged, in a batch that is not yet sealed.
        self.finishing: set[int] = set()
        #: Requests that cannot be stored. To Redis they are leased.
        self.local = MemoryNodes()
        #: Claims that another worker had made first. The reader empties it.
        self.lost: list[Node] = []
        #: Start requests that cannot be stored, and that another worker has claimed. They are kept
        #: in case that worker dies.
        self.spares: list[tuple[Node, Request]] = []
        #: It has given up all its leases. The reader resets it.
        self.has_given_up = False
        self._claims: dict[int, tuple[Node, Request]] = {}
        self._local_roots: dict[int, tuple[Node, Request]] = {}

    def __contains__(self, node: Node) -> bool:
        return self.nodes.get(node.key) is node

    def keys(self) -> set[int]:
        return self.nodes.keys() | self.finishing

    def has_any(self, shard: int, placement: Placement) -> bool:
        return any(placement.of_key(key) == shard for key in chain(self.nodes, self.finishing))

    def is_local(self, node: Node) -> bool:
        return self.local.get([node.key]).get(node.key) is node

    def claim(self, node: Node, request: Request) -> None:
        """Hold a new node, until Redis says that it is not new."""
        self.nodes[node.key], self._claims[node.key] = node, (node, request)
        if node.state in QUEUED:
            self.local.add(node, request)
            if node.flags & ROOT:
                self._local_roots[node.key] = node, request

    def confirm(self) -> None:
        self._claims.clear()

    def lose(self, key: int) -> None:
        node, _ = self._claims.pop(key, (None, None))
        if node is not None and node in self:
            if key in self._local_roots:
                self.spares.append(self._local_roots[key])
            self._let_go(node)
            self.lost.append(node)

    def acknowledge(self, node: Node, state: State) -> None:
        if state is not State.WAITING:
            self._let_go(node)
            self.finishing.add(node.key)
        elif self.is_local(node):
            self.local.remove(node)
        node.state = state

    def give_up(self) -> None:
        """All goes back to the queue, and what is in flight will not count."""
        self.spares += self._local_roots.values()
        self.local, self.has_given_up = MemoryNodes(), True
        for held in (self.nodes, self.finishing, self._claims, self._local_roots):
            held.clear()

    def _let_go(self, node: Node) -> None:
        del self.nodes[node.key]
        self._local_roots.pop(node.key, None)
        if self.is_local(node):
            self.local.remove(node)

"""Nodes in a dict, and a sorted list for each queue."""

from __future__ import annotations

import sys
from itertools import islice
from typing import TYPE_CHECKING

from sortedcontainers import SortedList

from scrapy_frontiers.backends.local import BestRequest, LocalNodes
from scrapy_frontiers.frontier.backend import BATCH
from scrapy_frontiers.model.nodes import FINISHED, UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence

    from scrapy import Request


def _place(node: Node) -> tuple[int, float, int, Node]:
    # The best comes last, where a list is cheapest to pop.
    return node.priority, node.score, -node.order, node


class MemoryNodes(LocalNodes):
    def __init__(self, *, keeps_requests: bool = False) -> None:
        """Requests that are kept for revisits go out as copies, since Scrapy changes them."""
        super().__init__()
        self._keeps_requests = keeps_requests
        self._nodes: dict[int, Node] = {}
        self._requests: dict[int, Request] = {}
        self._queues: dict[str, SortedList] = {}
        self._delayed = SortedList()
        self._revisits = SortedList()
        self._timers: dict[int, tuple[float, int, Node]] = {}
        self._admitted = 0

    def peek(self, key: int) -> Node | None:
        return self._nodes.get(key)

    def get(self, keys: Collection[int]) -> dict[int, Node]:
        nodes = self._nodes
        return {key: nodes[key] for key in keys if key in nodes}

    def add(
        self, node: Node, request: Request | None, parent_url: str = "", *, keep: bool = True
    ) -> bool:
        node.order = self._admitted = self._admitted + 1
        node.host = sys.intern(node.host)
        self._nodes[node.key] = node
        self._count(node.host, node.state, +1)
        if request is not None:
            is_copied = self._keeps_requests and node.state is State.LEASED
            self._requests[node.key] = request.copy() if is_copied else request
        self._index(node)
        return True

    def remove(self, node: Node) -> None:
        self._unindex(node)
        self._count(node.host, node.state, -1)
        self._requests.pop(node.key, None)
        del self._nodes[node.key]

    def update(self, nodes: Sequence[Node], scores: Sequence[float]) -> None:
        for node, score in zip(nodes, scores, strict=True):
            if node.state is State.PENDING and score != node.score:
                queue = self._queues[node.host]
                queue.remove(_place(node))
                node.score = score
                queue.add(_place(node))
                self.changed_hosts.add(node.host)
            else:
                node.score = score

    def head(self, host: str) -> BestRequest:
        node = self._queues[host][-1][-1]
        return BestRequest(node.priority, node.score, node.order)

    def request(self, node: Node) -> Request:
        return self._requests[node.key]

    def best(self, host: str, count: int) -> list[Node]:
        return [place[-1] for place in islice(reversed(self._queues.get(host, ())), count)]

    def take(self, host: str) -> tuple[Node, Request]:
        node = self._queues[host][-1][-1]
        self._unindex(node)
        self._move(node, State.LEASED)
        request = self._requests[node.key]
        return node, request.copy() if self._keeps_requests else request

    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None:
        self._move(node, state)
        self._index(node)
        if not self._keeps_requests and state not in (State.WAITING, State.DROPPED):
            self._requests.pop(node.key, None)
            node.flags |= UNSTORED
        node.reason = reason
        node.features = b""

    def move(self, node: Node, state: State, score: float, reason: str | None = None) -> None:
        self._unindex(node)
        self._move(node, state)
        node.score, node.reason = score, reason or node.reason
        if state is State.PENDING:
            node.order = self._admitted = self._admitted + 1
        self._index(node)

    def next_revisits(self, count: int) -> list[Node]:
        return [node for _, _, node in self._revisits.islice(0, count)]

    def wake(self, now: float) -> float | None:
        while self._delayed and self._delayed[0][0] <= now:
            node = self._delayed[0][-1]
            self._unindex(node)
            self._move(node, State.PENDING)
            self._index(node)
        return self._delayed[0][0] if self._delayed else None

    def scan(self, states: Collection[State | None]) -> Iterator[list[Node]]:
        keys = list(self._nodes)
        for start in range(0, len(keys), BATCH):
            batch = self.get(keys[start : start + BATCH]).values()
            yield [node for node in batch if node.state in states]

    def _index(self, node: Node) -> None:
        if node.state is State.PENDING:
            if node.host not in self._queues:
                self._queues[node.host] = SortedList()
            self._queues[node.host].add(_place(node))
        elif node.due is not None and (node.state is State.DELAYED or node.state in FINISHED):
            timer = self._timers[node.key] = node.due, node.order, node
            (self._delayed if node.state is State.DELAYED else self._revisits).add(timer)

    def _unindex(self, node: Node) -> None:
        if node.state is State.PENDING:
            queue = self._queues[node.host]
            queue.remove(_place(node))
            if not queue:
                del self._queues[node.host]
        elif timer := self._timers.pop(node.key, None):
            (self._delayed if node.state is State.DELAYED else self._revisits).remove(timer)

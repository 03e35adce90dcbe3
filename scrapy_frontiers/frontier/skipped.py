"""The requests that a rule has kept out of the queue, and that may yet be let in."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from cachetools import FIFOCache

from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.model.drops import Drop, Reason, drop_of
from scrapy_frontiers.model.nodes import (
    CONFIRMED,
    FIRST,
    QUEUE_FLAGS,
    REVISIT,
    SAMPLE,
    UNSTORED,
    Node,
    State,
)

if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator

    from scrapy import Request

    from scrapy_frontiers.frontier.frontier import Frontier

_REMEMBERED = 50_000


class SkippedRequests:
    """They are nodes of the job, so a later run or another worker can release them too.

    A *held* request is a dropped node. A *postponed* one is a stale node that is still linked.
    """

    def __init__(self, frontier: Frontier) -> None:
        self._frontier, self._nodes, self._env = frontier, frontier.nodes, frontier.env
        #: The held requests that the backend cannot keep.
        self._in_memory: dict[int, Request] = {}
        #: The filtered links that are stored already. On Redis, a lookup would take a round trip.
        self._filtered: FIFOCache[int, None] = FIFOCache(_REMEMBERED)

    def hold(self, node: Node, request: Request, drop: Drop, parent_url: str = "") -> None:
        """Add a node whose key is free."""
        if not self._add(node, request, drop, parent_url):
            self._in_memory[node.key] = request

    def prune(self, node: Node, request: Request, drop: Drop, parent_url: str) -> None:
        """As ``hold``, but only another link can bring the request back."""
        self._mark(node, request, drop)
        self._nodes.add(node, None, parent_url)

    def hold_filtered(self, node: Node, request: Request, drop: Drop, parent_url: str) -> None:
        """In a job, a command may release it. Many pages may link to it."""
        is_reachable = self._frontier.backend.durable
        if is_reachable and node.key not in self._filtered and self._nodes.peek(node.key) is None:
            self._filtered[node.key] = None
            self._add(node, request, drop, parent_url)

    def keep_request(self, node: Node, request: Request) -> None:
        """For a node that has been leased, in case the backend does not have its request."""
        if node.flags & UNSTORED:
            self._in_memory[node.key] = request

    def set_aside(self, node: Node, drop: Drop) -> None:
        """Hold a stored request that is not queued."""
        request = self._in_memory.get(node.key)
        with suppress(UnrestorableError):
            request = request if node.flags & UNSTORED else self._nodes.request(node)
        self._env.replaced(node, request)
        self._nodes.remove(node)
        flags, reason = node.flags & ~(QUEUE_FLAGS | SAMPLE), Reason(drop).pack()
        self._nodes.add(replace(node, state=State.DROPPED, flags=flags, reason=reason), request)
        if request is not None:
            self._env.note_drop(request, drop)

    def postpone(self, node: Node, request: Request, parent_url: str) -> None:
        """Add a node whose key is free, with the request that a page has just yielded."""
        node.host, node.state = self._env.host_of(request), State.STALE
        node.flags |= CONFIRMED
        if not self._nodes.add(node, request, parent_url):  # it could not wait through a restart
            self._frontier.acks.hold_parent(node)
            self._frontier.requeue([node], CONFIRMED)

    def postpone_stored(self, node: Node) -> None:
        """An unchanged page still links to this stale one."""
        node.flags |= REVISIT | CONFIRMED
        self._nodes.move(node, State.STALE, node.score)

    def has_request(self, node: Node) -> bool:
        return node.key in self._in_memory or not node.flags & UNSTORED

    def forget(self, node: Node) -> None:
        self._in_memory.pop(node.key, None)

    def scan(self, rules: Container[Drop]) -> Iterator[list[Node]]:
        """Those that these rules hold, in batches, which may be empty."""
        for nodes in self._nodes.scan({State.DROPPED}):
            yield [node for node in nodes if drop_of(node) in rules]

    def release(self, node: Node) -> bool:
        """Return whether it is in the queue now."""
        frontier = self._frontier
        if node.state is State.STALE:
            is_yielded = node.flags & CONFIRMED and not node.flags & REVISIT
            frontier.requeue(
                [node], CONFIRMED if is_yielded else (node.flags & CONFIRMED) | REVISIT
            )
        elif (request := self._in_memory.pop(node.key, None)) is not None:
            frontier.admission.queue(replace(node, state=State.PENDING), request, node)
        elif not node.flags & UNSTORED:
            frontier.requeue([node], node.flags & FIRST)
            self._env.admitted(stored=True)
        else:  # it was in the memory of another process, so its page must yield it again
            frontier.run_again(node.key)
            return False
        return True

    def sample(self, nodes: Iterable[Node], flags: int = 0) -> int:
        """Release held requests to test their rule. Return how many are in the queue now."""
        released = 0
        for node in nodes:
            node.flags |= SAMPLE | flags
            released += self.release(node)
        return released

    def _add(self, node: Node, request: Request, drop: Drop, parent_url: str) -> bool:
        self._mark(node, request, drop)
        keep = not self._frontier.chain.is_secret(node, request)
        return self._nodes.add(node, request, parent_url, keep=keep)

    def _mark(self, node: Node, request: Request, drop: Drop) -> None:
        node.host, node.state = self._env.host_of(request), State.DROPPED
        node.reason = Reason(drop).pack()

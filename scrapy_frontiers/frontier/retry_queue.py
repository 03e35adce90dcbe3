"""Requests that go before the queue: retries, redirects and the start chain."""

from __future__ import annotations

import heapq
from collections import deque
from itertools import count
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit


class RetryQueue:
    """Kept in memory. The backend holds each as leased, so that a restart queues it again."""

    def __init__(self, changed_hosts: set[str]) -> None:
        self._changed_hosts = changed_hosts
        self._by_host: dict[str, deque[Visit]] = {}
        self._delayed: list[tuple[float, int, Visit]] = []
        self._arrivals = count()  # breaks ties
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, host: str) -> bool:
        return host in self._by_host

    def hosts(self) -> list[str]:
        return list(self._by_host)

    def add(self, visit: Visit, due: float | None = None) -> None:
        self._size += 1
        if due is None:
            self._make_ready(visit)
        else:
            heapq.heappush(self._delayed, (due, next(self._arrivals), visit))

    def discard(self, node: Node) -> None:
        """If it is ready to go."""
        visits = self._by_host.get(node.host, deque())
        for visit in [visit for visit in visits if visit.node is node]:
            visits.remove(visit)
            self._size -= 1
        if not visits:
            self._by_host.pop(node.host, None)

    def wake(self, now: float) -> float | None:
        """Make the visits that are due ready; return the next due time."""
        while self._delayed and self._delayed[0][0] <= now:
            self._make_ready(heapq.heappop(self._delayed)[-1])
        return self._delayed[0][0] if self._delayed else None

    def pop(self, host: str) -> Visit:
        self._size -= 1
        visit = self._by_host[host].popleft()
        if not self._by_host[host]:
            del self._by_host[host]
        return visit

    def _make_ready(self, visit: Visit) -> None:
        self._by_host.setdefault(visit.node.host, deque()).append(visit)
        self._changed_hosts.add(visit.node.host)

"""What the backends of a single process share: queues by host, and their dispatcher."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers import clock
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.frontier.backend import Nodes
from scrapy_frontiers.frontier.budget import Budget
from scrapy_frontiers.frontier.dispatcher import Dispatcher
from scrapy_frontiers.frontier.hosts import Hosts, Rank
from scrapy_frontiers.model.nodes import Node, State
from scrapy_frontiers.model.visits import Visit

if TYPE_CHECKING:
    from collections.abc import Mapping

    from scrapy import Request

    from scrapy_frontiers.frontier.frontier import Frontier

_RETRY: Rank = (-math.inf,)


class BestRequest(NamedTuple):
    """The best pending request of a host."""

    priority: int
    score: float
    order: int


class LocalNodes(Nodes):
    def __init__(self) -> None:
        self.counts = Counter()
        self.pending: dict[str, int] = {}
        #: Hosts whose head may have changed. The reader empties it.
        self.changed_hosts: set[str] = set()

    def queue_sizes(self) -> Mapping[str, int]:
        return self.pending

    @abstractmethod
    def head(self, host: str) -> BestRequest:
        """What ``take`` would give for a host that has pending requests."""

    @abstractmethod
    def take(self, host: str) -> tuple[Node, Request | UnrestorableError]:
        """Mark the host's best request as leased."""

    @abstractmethod
    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None: ...

    @abstractmethod
    def wake(self, now: float) -> float | None:
        """Make the delayed requests that are due pending; return the next due time."""

    def _count(self, host: str, state: State, change: int) -> None:
        self.counts[state] += change
        if state is State.PENDING:
            self.changed_hosts.add(host)
            if pending := self.pending.get(host, 0) + change:
                self.pending[host] = pending
            else:
                del self.pending[host]

    def _move(self, node: Node, state: State) -> None:
        self._count(node.host, node.state, -1)
        self._count(node.host, state, +1)
        node.state = state


class LocalDispatcher(Dispatcher):
    def __init__(self, nodes: LocalNodes, frontier: Frontier) -> None:
        config = frontier.config
        hosts = Hosts(
            self._rank, nodes.changed_hosts, slots=frontier.slots, polite=config.politeness
        )
        super().__init__(nodes, hosts, Budget(config, frontier.metadata, hosts.changed))
        self._nodes = nodes
        self._backend = frontier.backend
        self._chain = frontier.chain
        self._largest_host_first = frontier.ranker.strategy.largest_host_first

    def lease(self, now: float) -> Visit | None:
        self._wake(now)
        if (best := self.hosts.best(now)) is None:
            return None
        rank, host = best
        if rank is _RETRY:
            visit = self._retries.pop(host)
        elif self.budget.spent or now < self.budget.ready_at or self._chain.holds_queue:
            return None
        else:
            node, request = self._nodes.take(host)
            if isinstance(request, UnrestorableError):
                self._set_aside(node, request)
                raise request
            visit = Visit(node, request, is_refundable=True)
            self.budget.charge(host)
            self.budget.start_page(now)
        self.hosts.take(host)
        return visit

    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None:
        self._nodes.acknowledge(node, state, reason)

    def has_work(self, now: float) -> bool:
        if self._retries:
            return True
        return not self.budget.spent and (
            self.next_wake(now) is not None or self.hosts.best(now) is not None
        )

    def next_wake(self, now: float) -> float | None:
        times = self._wake(now)
        if self.hosts.best(now) is not None and self.budget.ready_at > now:
            times.append(self.budget.ready_at)
        if self.hosts.next_ready is not None:
            times.append(self.hosts.next_ready)
        return min(times, default=None)

    def count_waiting(self, enough: int) -> int:
        count = len(self._retries)
        self.hosts.best(clock.now())
        for host in filter(self.budget.allows, self.hosts.in_use):
            if count >= enough:
                break
            count += self._nodes.pending.get(host, 0)
        return count

    def flush(self) -> None:
        self._backend.commit()

    @property
    def host_count(self) -> int:
        return len(self._nodes.pending)

    def _wake(self, now: float) -> list[float]:
        skew = clock.skew()
        times = self._nodes.wake(now + skew), self._retries.wake(now + skew)
        return [due - skew for due in times if due is not None]

    def _rank(self, host: str) -> Rank | None:
        if host in self._retries:
            return _RETRY
        pending = self._nodes.pending.get(host)
        if not (pending and self.budget.allows(host, self.hosts.get(host).active)):
            return None
        head = self._nodes.head(host)
        # Start requests and revisits keep their places. Otherwise a new host could never become
        # large.
        is_by_size = self._largest_host_first and math.isfinite(head.score)
        return -head.priority, -(pending if is_by_size else head.score), head.order

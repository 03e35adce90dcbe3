"""The part of a backend that chooses the next host and holds the leases."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.retry_queue import RetryQueue
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.errors import UnrestorableError
    from scrapy_frontiers.frontier.backend import Nodes
    from scrapy_frontiers.frontier.budget import Budget
    from scrapy_frontiers.frontier.hosts import Hosts
    from scrapy_frontiers.model.visits import Visit


class Dispatcher(ABC):
    """Times are those of ``clock.now``, except that due times are dates."""

    def __init__(self, nodes: Nodes, hosts: Hosts, budget: Budget) -> None:
        self._counts = nodes.counts
        #: The download slots of each host. Whoever leases a request releases its slot here.
        self.hosts = hosts
        self.budget = budget
        #: Called when a request has been added outside a page's transaction, or a page waits to
        #: finish. A worker then talks to Redis.
        self.note_change: Callable[[], None] = lambda: None
        self._retries = RetryQueue(hosts.changed)

    def __len__(self) -> int:
        """The requests that have yet to be leased."""
        return self._counts[State.PENDING] + self._counts[State.DELAYED] + len(self._retries)

    def retry(self, visit: Visit, due: float | None = None) -> None:
        """Run a request whose node is already leased before the queue, and free of the budget."""
        self._retries.add(visit, due)

    def holds(self, node: Node) -> bool:
        """False if a leased node has lost its lease. Its page may then be in progress twice."""
        return True

    @abstractmethod
    def lease(self, now: float) -> Visit | None:
        """The best request that may go now.

        If it raises UnrestorableError, that node has been set aside, and the next call goes on.
        """

    @abstractmethod
    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None:
        """Move a leased or waiting node on. Unless it waits, save its due time and history."""

    @abstractmethod
    def has_work(self, now: float) -> bool:
        """Whether a request may yet be leased in this run, if none is added from outside."""

    @abstractmethod
    def next_wake(self, now: float) -> float | None:
        """When ``lease`` may give a request though nothing else has happened."""

    @abstractmethod
    def count_waiting(self, enough: int) -> int:
        """How many requests wait only for their host's turn. It may stop counting at ``enough``."""

    @abstractmethod
    def flush(self) -> None:
        """Commit the pages acknowledged so far, at once or with the next round trip."""

    @property
    @abstractmethod
    def host_count(self) -> int:
        """How many hosts have pending requests."""

    def _set_aside(self, node: Node, error: UnrestorableError) -> None:
        node.due = None
        self.acknowledge(node, State.FAILED, Reason(message=error.reason).pack())

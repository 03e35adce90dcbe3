"""The parts that a backend supplies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.frontier.journal import Journal
from scrapy_frontiers.model.placement import Placement

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

    from scrapy import Request

    from scrapy_frontiers.frontier.dispatcher import Dispatcher
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.frontier.logs import Logs
    from scrapy_frontiers.model.nodes import Node, PageRecord, State
    from scrapy_frontiers.model.pages import Values

#: The size of the batches in which a scan is read.
BATCH = 1000
#: The counters over all runs: pages fetched, relevant, dropped and changed.
TOTALS = "totals"
#: The version of job folders and of Redis keys. ``jobs/upgrade.py`` brings older ones up to it.
FORMAT = 2
_SHARED = "shared/"


class Nodes(ABC):
    """A host's queue is ordered by highest priority, then highest score, then age."""

    counts: Counter[State]

    @abstractmethod
    def get(self, keys: Collection[int]) -> dict[int, Node]:
        """Those of the nodes that exist."""

    @abstractmethod
    def peek(self, key: int) -> Node | None:
        """The node, or None also where finding it would take a round trip. Do not change it."""

    @abstractmethod
    def add(
        self, node: Node, request: Request | None, parent_url: str = "", *, keep: bool = True
    ) -> bool:
        """Add a node whose key is new or was removed.

        Return False if a durable backend has kept the request only in memory, because it cannot be
        stored or ``keep`` is false. A dropped request of that kind is not kept at all.
        """

    @abstractmethod
    def remove(self, node: Node) -> None: ...

    @abstractmethod
    def update(self, nodes: Sequence[Node], scores: Sequence[float]) -> None:
        """Save the values and features of nodes just read, with new scores."""

    @abstractmethod
    def move(self, node: Node, state: State, score: float, reason: str | None = None) -> None:
        """Give a node that is not leased a state and a score, and save its flags and due time.

        If it becomes pending, it is the newest in its queue, with the request that it had.
        """

    @abstractmethod
    def scan(self, states: Collection[State | None]) -> Iterator[list[Node]]:
        """The nodes in some states, in batches, which may be empty.

        They may change between batches; each is read when it is asked for.
        """

    @abstractmethod
    def queue_sizes(self) -> Mapping[str, int]:
        """The hosts with pending requests, and how many each has."""

    @abstractmethod
    def best(self, host: str, count: int) -> list[Node]:
        """The head of a host's queue."""

    @abstractmethod
    def next_revisits(self, count: int) -> list[Node]:
        """The finished nodes with the earliest due times, in O(log n) each."""

    @abstractmethod
    def request(self, node: Node) -> Request:
        """The request of a pending node. Raises UnrestorableError."""

    def set_request(self, node: Node, request: Request) -> None:  # noqa: B027
        """Replace a stored request with one that differs only in its text values."""

    def keep_values(self, nodes: Sequence[Node]) -> None:
        """Save the values and features of nodes just read, or keep them for their next update."""
        self.update(nodes, [node.score for node in nodes])

    def prefetch(self, keys: Collection[int]) -> None:  # noqa: B027
        """These nodes will soon be wanted."""

    def scan_own(self, states: Collection[State | None]) -> Iterator[list[Node]]:
        """As ``scan``, but only through the shards that this worker looks after."""
        return self.scan(states)

    def is_remote(self, key: int, page: int) -> bool:
        """Whether only another shard than the page's own could say if the node is new."""
        return False

    def send_offer(self, key: int, offer: Values) -> None:  # noqa: B027
        """Merge values into a remote node without reading it."""

    def find(self, key: int) -> Node | None:
        return self.get([key]).get(key)


class LinkGraph(ABC):
    @abstractmethod
    def add(self, page: PageRecord) -> None:
        """Add a finished page, in place of an earlier visit."""

    @abstractmethod
    def remove(self, key: int) -> None: ...

    @abstractmethod
    def get(self, key: int) -> PageRecord | None:
        """The last visit of a node."""

    @abstractmethod
    def scan(self, last: int | None = None) -> Iterator[list[PageRecord]]:
        """The finished pages, or the last so many, in batches. Each shard's are in order."""


class Metadata(ABC):
    """Named values and counters, which are committed with the pages."""

    #: How many lookups have given None only because the store was away.
    misses = 0

    @abstractmethod
    def get_many(self, names: Sequence[str]) -> Iterator[bytes | None]: ...

    @abstractmethod
    def set(self, name: str, value: bytes) -> None: ...

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def scan(self, prefix: str) -> Iterator[bytes]:
        """The values whose names begin so, each once."""

    @abstractmethod
    def counters(self, group: str) -> Counter[str]:
        """Only to be read."""

    @abstractmethod
    def increment(self, group: str, name: str, change: int = 1) -> None: ...

    def get(self, name: str) -> bytes | None:
        return next(self.get_many([name]))

    def beside(self, name: str, page: int | str) -> str:
        """The name under which a value is kept in the shard of a page, given by key or by URL.

        The number of a shard serves as a key in it.
        """
        return name

    def lower(self, name: str, number: int) -> None:
        """Store a number that is less than the one just read. A lesser one is never replaced."""
        self.set(name, b"%d" % number)

    def set_counter(self, group: str, name: str, value: int) -> None:
        self.increment(group, name, value - self.counters(group)[name])

    def set_many(self, values: Iterable[tuple[str, bytes]]) -> None:
        for name, value in values:
            self.set(name, value)

    def set_default(self, name: str, value: bytes) -> bytes:
        """Set a value unless it exists, and return the one that stands."""
        if (first := self.get(name)) is None:
            self.set(name, value)
        return value if first is None else first

    def reserve(self, name: str, value: bytes) -> bool:
        """Announce a ``set_default``.

        If this returns True, wait for a turn of the event loop before making it, so that several
        share one round trip.
        """
        return False

    def claim(self, name: str, owner: int) -> bool:
        """Whether no other process has lately claimed the name for another owner."""
        return True

    def share(self, name: str, value: bytes, host: str) -> None:
        """Set a value of this round.

        Other processes get it before their next request to the host or to a subdomain of it.
        """
        self.set(_SHARED + name, msgpack.encode([name, value]))

    def shared(self, prefix: str) -> dict[str, bytes]:
        return dict(map(msgpack.decode, self.scan(_SHARED + prefix)))

    def watch_shared(self, prefix: str, watcher: Callable[[str, bytes], None]) -> None:
        """Be told of the shared values whose names begin so, now and when one changes."""
        for name, value in self.shared(prefix).items():
            watcher(name, value)

    def forget_shared(self) -> None:
        for name in self.shared(""):
            self.delete(_SHARED + name)


class Backend(ABC):
    """Changes last only once committed, and all of one commit last or none does.

    On opening, a durable backend puts leased and waiting requests back in the queue, and
    forgets that it saw those that it could only keep in memory.
    """

    durable = False
    #: Other processes change it too. Its queues show only what is committed.
    shared = False
    workers = 1
    #: No other worker was there when it joined, so it does what the start of a run calls for.
    has_begun_run = True
    #: How often the store may have lost pages that this process had run.
    setbacks = 0
    #: The name of this process in this run.
    worker: str
    #: The version of the stored format.
    format = FORMAT
    placement = Placement()
    _requests_of_run = 0

    nodes: Nodes
    graph: LinkGraph
    metadata: Metadata
    logs: Logs

    @cached_property
    def journal(self) -> Journal:
        return Journal(self.metadata)

    @abstractmethod
    def create_dispatcher(self, frontier: Frontier) -> Dispatcher: ...

    def take_notice(self) -> bool:
        """Whether a mark, or a counter other than the totals, may be new since the last call."""
        return True

    def living_workers(self) -> dict[str, float]:
        """By name, a time that rises with each sign of life."""
        return {self.worker: 0.0}

    def leave(self) -> bool:
        """Stop counting as a worker. Return whether this was the last."""
        return True

    def transaction(self, node: Node) -> AbstractContextManager[None]:
        """The changes that a page brings. They count only if its lease still holds."""
        return nullcontext()

    def yielded_by(self, page: Node | None) -> AbstractContextManager[None]:
        """Requests from a page that has not finished, or from any. They are stored no later."""
        return nullcontext()

    def spend_request(self, limit: int) -> bool:
        """Count a download, unless the job has had so many. This lasts without a commit."""
        is_allowed = self.metadata.counters("budget")["requests"] < limit
        self.metadata.increment("budget", "requests", is_allowed)
        return is_allowed

    def spend_request_of_run(self, limit: int) -> bool:
        """The same for this run, which in a fleet lasts until its last worker has left."""
        is_allowed = self._requests_of_run < limit
        self._requests_of_run += is_allowed
        return is_allowed

    def mark_upgraded(self) -> None:
        """With the next commit, the job has the newest format."""
        self.format = FORMAT

    def return_requests(self) -> None:  # noqa: B027
        """With the next commit, give back what was taken from a budget and not sent."""

    def commit(self) -> None:  # noqa: B027
        """Make the changes so far last."""

    def sync(self) -> None:  # noqa: B027
        """Wait until the last commit is on the disk, or has reached the server."""

    def compact(self, *, wipes: bool = False) -> None:  # noqa: B027
        """Commit, and give back the room of what has been deleted if that is much.

        ``wipes`` does so in any case, to leave no trace of it.
        """

    def close(self) -> None:  # noqa: B027
        """What was not committed is lost."""

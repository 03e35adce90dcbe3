"""The parts of the Redis backend: reads are cached, and writes wait for one round trip."""

from __future__ import annotations

from collections import Counter
from contextlib import contextmanager
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import admin, records
from scrapy_frontiers.backends.redis.dispatcher import RedisDispatcher
from scrapy_frontiers.backends.redis.graph import RedisGraph
from scrapy_frontiers.backends.redis.logs import RedisLogs
from scrapy_frontiers.backends.redis.metadata import RedisMetadata
from scrapy_frontiers.backends.redis.nodes import RedisNodes
from scrapy_frontiers.frontier.backend import FORMAT, Backend

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.backends.codec import RequestCodec
    from scrapy_frontiers.backends.redis.session import Operation, Reply, Session
    from scrapy_frontiers.frontier.dispatcher import Dispatcher
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.nodes import Node

#: A worker takes requests from a budget in blocks. A kill wastes its block, so each is a small part
#: of what is left.
_BLOCKS_LEFT, _LARGEST_BLOCK = 50, 100


class RedisBackend(Backend):
    """While Redis is unavailable, a lookup finds nothing and a scan raises UnavailableError.

    For nodes that is safe, because Redis has the last word on what is new when a batch arrives.
    For the rest, ``outage.Lookups`` notices such lookups, and a page that had one runs again.
    """

    durable = shared = True
    nodes: RedisNodes
    graph: RedisGraph
    metadata: RedisMetadata

    def __init__(self, session: Session, codec: RequestCodec) -> None:
        self.session, self.worker = session, session.worker
        self.nodes = RedisNodes(session, codec)
        self.graph = RedisGraph(session)
        self.metadata = RedisMetadata(session)
        self.logs = RedisLogs(session)
        #: By budget: the requests that this worker has taken but not yet sent, and those still on
        #: Redis.
        self._taken, self._left = Counter[str](), Counter[str]()
        self.take_in(session.look())
        self.format = session.format() or FORMAT

    def create_dispatcher(self, frontier: Frontier) -> Dispatcher:
        return RedisDispatcher(self, frontier)

    def living_workers(self) -> dict[str, float]:
        deadlines, now = admin.deadlines(self.session, "workers")
        return {name: deadline for name, deadline in deadlines.items() if deadline > now}

    def leave(self) -> bool:
        self.commit()
        self.session.leave()
        return not self.living_workers()

    @contextmanager
    def transaction(self, node: Node) -> Iterator[None]:
        is_late = self.nodes.is_late = node not in self.nodes.leases
        self.session.stage("begin", b"" if is_late else records.pack_key(node.key))
        yield
        self.session.stage("finish")
        self.nodes.is_late = False

    def spend_request(self, limit: int) -> bool:
        return self._spend("requests", limit)

    def spend_request_of_run(self, limit: int) -> bool:
        return self._spend(f"run {self.metadata.run}", limit)

    def _spend(self, budget: str, limit: int) -> bool:
        """Far from the limit it takes many requests at once, and so needs few round trips."""

        def add(change: int) -> int:
            name = f"{self.session.prefix}table:budget"
            return int(self.session.read(lambda client: client.hincrby(name, budget, change)))

        if not self._taken[budget]:
            block = min(max(self._left[budget] // (_BLOCKS_LEFT * self.workers), 1), _LARGEST_BLOCK)
            left = limit - add(block)
            if left < 0:
                add(max(left, -block))
            self._taken[budget], self._left[budget] = max(block + min(left, 0), 0), left
        is_allowed = self._taken[budget] > 0
        self._taken[budget] -= is_allowed
        return is_allowed

    def mark_upgraded(self) -> None:
        super().mark_upgraded()
        self.session.stage("set_format", FORMAT)

    def return_requests(self) -> None:
        for budget, count in self._taken.items():
            self.metadata.increment("budget", budget, -count)
        self._taken.clear()

    def seal(self) -> None:
        """Commit the changes so far with the next exchange."""
        self.session.seal()
        self.nodes.leases.finishing.clear()

    def commit(self) -> None:
        self.seal()
        self.exchange([])

    def sync(self) -> None:
        self.exchange([])

    def compact(self, *, wipes: bool = False) -> None:
        self.commit()

    def exchange(self, live: Sequence[Operation], last_page: int | str = "") -> Reply:
        """One round trip. Pages that others finished after ``last_page`` come back with it."""
        operations = [
            *live,
            ("news", last_page, self.metadata.news_after, self.metadata.shared_after),
        ]
        if self.session.needs_reconciling:
            keys = map(records.pack_key, self.nodes.leases.keys())
            operations.insert(0, ("reconcile", b"".join(keys)))
        return self.take_in(self.session.send(operations))

    def take_in(self, reply: Reply) -> Reply:
        self.workers = reply.workers
        if reply.is_behind:  # this goes first, or a new lease could be mistaken for an old one
            self.session.seal()
        for part in (self.nodes, self.graph, self.metadata):
            part.take_in(reply)
        return reply

    def close(self) -> None:
        self.session.close()

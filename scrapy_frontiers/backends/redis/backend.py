"""The parts of the Redis backend: reads are cached, and writes wait for one round trip."""

from __future__ import annotations

from collections import Counter
from contextlib import contextmanager
from typing import TYPE_CHECKING

from xxhash import xxh3_64_digest

from scrapy_frontiers.backends.redis import admin, records
from scrapy_frontiers.backends.redis.dispatcher import RedisDispatcher
from scrapy_frontiers.backends.redis.graph import RedisGraph
from scrapy_frontiers.backends.redis.journal import RedisJournal
from scrapy_frontiers.backends.redis.logs import RedisLogs
from scrapy_frontiers.backends.redis.metadata import RedisMetadata
from scrapy_frontiers.backends.redis.nodes import RedisNodes
from scrapy_frontiers.backends.redis.relay import Relay
from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.frontier.backend import FORMAT, Backend

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping, Sequence
    from contextlib import AbstractContextManager

    from scrapy_frontiers.backends.codec import RequestCodec
    from scrapy_frontiers.backends.redis.script import Calls, Operation, Reply
    from scrapy_frontiers.backends.redis.session import Session
    from scrapy_frontiers.backends.redis.shards import Shards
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
    logs: RedisLogs
    journal: RedisJournal

    def __init__(self, shards: Shards, codec: RequestCodec) -> None:
        self.shards, self.worker = shards, shards.line.worker
        self.format, self.placement = shards.format, shards.placement
        self.nodes = RedisNodes(shards, codec)
        self.graph = RedisGraph(shards)
        self.metadata = RedisMetadata(shards)
        self.logs = RedisLogs(shards)
        self.relay = Relay(shards)
        #: By budget: the requests that this worker has taken but not yet sent, and those still on
        #: Redis.
        self._taken, self._left = Counter[str](), Counter[str]()
        shards.call(dict.fromkeys(range(len(shards)), ()))
        self.journal = RedisJournal(shards)
        self._breaks, self._notices = shards.line.breaks, (-1, 0)
        self.catch_up()

    def create_dispatcher(self, frontier: Frontier) -> Dispatcher:
        return RedisDispatcher(self, frontier)

    def take_notice(self) -> bool:
        seen, self._notices = self._notices, (self.shards.first.latest.notices, self.setbacks)
        return seen != self._notices

    def living_workers(self) -> dict[str, float]:
        return admin.living_workers(self.shards)

    def leave(self) -> bool:
        self.commit()
        self.shards.leave()
        is_last = not self.living_workers()
        self.deliver_all()
        return is_last

    @contextmanager
    def transaction(self, node: Node) -> Iterator[None]:
        shards, shard = self.shards, self.placement.of_key(node.key)
        key, is_late = records.pack_key(node.key), node not in self.nodes.leases
        has_sums = "add" in self.nodes.merges
        visit = xxh3_64_digest(key + node.history, self.metadata.run) if has_sums else b""
        self.nodes.is_late = is_late
        self.logs.introduced.clear()
        shards.stage(shard, "begin", b"" if is_late else key)
        with shards.through(shard, visit):
            yield
        shards.stage(shard, "finish")
        self.nodes.is_late = False

    def yielded_by(self, page: Node | None) -> AbstractContextManager[None]:
        return self.shards.through(None if page is None else self.placement.of_key(page.key))

    def spend_request(self, limit: int) -> bool:
        return self._spend("requests", limit)

    def spend_request_of_run(self, limit: int) -> bool:
        return self._spend(f"run {self.metadata.run}", limit)

    def _spend(self, budget: str, limit: int) -> bool:
        """Far from the limit it takes many requests at once, and so needs few round trips."""

        def add(change: int) -> int:
            name = f"{self.shards.first.prefix}table:budget"
            return int(self.shards.line.read(lambda client: client.hincrby(name, budget, change)))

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
        for session in self.shards:
            self.shards.stage(session.shard, "set_format", FORMAT)

    def return_requests(self) -> None:
        for budget, count in self._taken.items():
            self.metadata.increment("budget", budget, -count)
        self._taken.clear()

    def seal(self) -> None:
        """Commit the changes so far with the next exchange."""
        self.shards.seal()
        self.nodes.leases.finishing.clear()

    def commit(self) -> None:
        self.seal()
        self._send([FIRST])
        self.relay.drain(self.shards.senders)
        self.shards.senders.clear()
        self.catch_up()

    def sync(self) -> None:
        self._send([])

    def _send(self, wanted: Sequence[int]) -> None:
        """Send all that is sealed, and talk to the wanted shards in any case."""
        for group, only_ahead in self.shards.sending_order(wanted):
            self.exchange(dict.fromkeys(group, ()), only_ahead=only_ahead)
        self.relay.carry_urgent()

    def deliver_all(self) -> None:
        """Empty every outbox, of dead workers' messages too, and read the counts of all shards."""
        if len(self.shards) > 1:
            self.relay.audit()
            self.relay.drain([each.shard for each in self.shards if each.latest.backlog])
            self.catch_up()

    def compact(self, *, wipes: bool = False) -> None:
        self.commit()
        if wipes:
            self.shards.call({each.shard: [("forget_delivered",)] for each in self.shards})

    def exchange(
        self, live: Calls, last_pages: Mapping[int, int] | None = None, *, only_ahead: bool = False
    ) -> dict[int, Reply]:
        """One round trip. Pages that others finished after ``last_pages`` come back with it."""
        shards, calls = self.shards, {}
        for shard, operations in live.items():
            calls[shard] = [*operations, *self._ask_for_news(shard, (last_pages or {}).get(shard))]
            if shards[shard].needs_reconciling and not only_ahead:
                keys = b"".join(map(records.pack_key, self.nodes.leases.keys()))
                calls[shard].insert(0, ("reconcile", keys))
        replies = shards.send(calls, only_ahead=only_ahead)
        # To give up its leases, the worker must first know where it holds any.
        for shard in sorted(replies, key=lambda shard: replies[shard].is_behind):
            replies[shard] = self._take_in(shards[shard], replies[shard])
        self.catch_up()
        return replies

    def look(self, shards: Iterable[int]) -> None:
        """Read their counts, and the news of those that are followed. This writes nothing."""
        calls = {shard: self._ask_for_news(shard) for shard in shards}
        for shard, reply in self.shards.call(calls).items():
            if calls[shard]:
                self._take_news(shard, reply)

    def _ask_for_news(self, shard: int, last_page: int | None = None) -> list[Operation]:
        """A place of "" asks for nothing."""
        if shard not in self.shards.followed:
            return []
        shared, pages = self.metadata.shared_values, "" if last_page is None else last_page
        return [("news", shared.position(shard), pages, *self.journal.question(shard))]

    def _take_news(self, shard: int, reply: Reply) -> None:
        self.metadata.shared_values.take_in(shard, reply)
        self.journal.take_in(shard, reply)

    def _take_in(self, session: Session, reply: Reply) -> Reply:
        shard, leases = session.shard, self.nodes.leases
        was_down, self._breaks = self._breaks < self.shards.line.breaks, self.shards.line.breaks
        if reply.is_behind or was_down:  # a failover, perhaps
            self.setbacks += 1
            self.nodes.forget_what_was_read()
            self.nodes.roots.send_again(None if was_down else shard)
        # A shard forgets a worker that has nothing there, and that is no loss.
        reply = reply._replace(is_behind=reply.is_behind and session.holds)
        if reply.is_behind:
            self.logs.introduce_again()
            self.shards.give_up()
        self.nodes.take_in(reply)
        session.holds = (
            shard == FIRST or bool(reply.leases) or leases.has_any(shard, self.placement)
        )
        if shard in self.shards.followed:
            self._take_news(shard, reply)
        return reply

    def catch_up(self) -> None:
        """Take the counts from the latest replies, and forget the changes that Redis now has."""
        self.workers = self.shards.first.latest.workers
        self.nodes.recount()
        if not (self.shards.staged or self.shards.with_batches()):
            self.nodes.forget_view()
            self.graph.forget_unsent()
            if not self.shards.urgent:
                self.metadata.forget_unsent()

    def close(self) -> None:
        self.shards.close()

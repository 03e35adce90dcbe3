"""Nodes in a hash. What this worker has read or changed is cached until its next commit."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from functools import partial
from itertools import chain
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from cachetools import FIFOCache

from scrapy_frontiers.backends.codec import pack_values
from scrapy_frontiers.backends.redis import records
from scrapy_frontiers.backends.redis.local_leases import LocalLeases
from scrapy_frontiers.backends.redis.recent_roots import RecentRoots
from scrapy_frontiers.backends.redis.records import pack_key, unpack_key
from scrapy_frontiers.frontier.additions import is_plain
from scrapy_frontiers.frontier.backend import BATCH, Nodes
from scrapy_frontiers.frontier.ranking import MERGES
from scrapy_frontiers.model.nodes import FINISHED, QUEUED, ROOT, UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

    from scrapy import Request

    from scrapy_frontiers.backends.codec import RequestCodec
    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.script import Argument, Reply
    from scrapy_frontiers.backends.redis.shards import Shards
    from scrapy_frontiers.model.pages import Values

_REMEMBERED_NODES = 50_000


class RedisNodes(Nodes):
    def __init__(self, shards: Shards, codec: RequestCodec) -> None:
        self.counts = Counter()
        self._shards, self._line, self._placement = shards, shards.line, shards.placement
        self._codec = codec
        #: The strategy's, by which a change of values becomes an offer.
        self.merges: Sequence[str] = ()
        self.leases, self.roots = LocalLeases(), RecentRoots(shards)
        #: Accepted as new, but found to be duplicates. The reader empties it.
        self.duplicates: list[Request] = []
        #: The page whose transaction is open has lost its lease.
        self.is_late = False
        self._arrivals: dict[int, Request] = {}
        self._view: dict[int, Node | None] = {}
        self._expected: set[int] = set()
        self._finished: FIFOCache[int, Node] = FIFOCache(_REMEMBERED_NODES)
        # The values that nodes had when they were last read or written.
        self._values: dict[int, Values] = {}
        self._scanned: dict[int, Values] = {}
        #: Offers and features that were not worth a write. Reading a node adds them.
        self._unsent: FIFOCache[int, tuple[Values, bytes]] = FIFOCache(_REMEMBERED_NODES)

    def peek(self, key: int) -> Node | None:
        return self._view.get(key) or self.leases.nodes.get(key) or self._finished.get(key)

    def is_remote(self, key: int, page: int) -> bool:
        return self._placement.are_apart(key, page) and key not in self.leases.nodes

    def prefetch(self, keys: Collection[int]) -> None:
        self._expected.update(keys)

    def get(self, keys: Collection[int]) -> dict[int, Node]:
        view, local = self._view, self.leases.local.get(keys)
        if any(key not in view and key not in local for key in keys):
            self._fetch([key for key in self._expected.union(keys) if key not in view])
        return {key: node for key in keys if (node := view.get(key)) is not None} | local

    def add(
        self, node: Node, request: Request | None, parent_url: str = "", *, keep: bool = True
    ) -> bool:
        if self.is_late:
            return True
        if node.parent is not None and self._placement.are_apart(node.key, node.parent):
            parent_url = ""  # its shard could not look the parent up, to restore the referrer
        record = self._codec.encode_if_possible(request, parent_url) if request and keep else None
        if record is None:
            node.flags |= UNSTORED
        state, shard = node.state, self._placement.of_key(node.key)
        if request is not None and state is not State.DROPPED:
            self._arrivals[node.key] = request
            if record is None or state is State.LEASED:
                self.leases.claim(node, request)
                state = State.LEASED
        packed = records.pack_node(node, state, record)
        if is_claim := node in self.leases:
            self._shards.note_slot(node.host, shard)
            self._shards.stage_claim(shard, pack_key(node.key), packed)
        elif request is not None and self._shards.forwards_to(shard):
            self._stage("add", node, packed, int(is_plain(request)))
        else:
            self._stage("add", node, packed)
        if node.flags & ROOT and state in QUEUED:
            self.roots.note(shard, pack_key(node.key), packed)
        # A link that goes to its shard unread says nothing of the node that may be there.
        is_known_to_be_new = node.key in self._view and self._view[node.key] is None
        if is_claim or is_known_to_be_new or not self._shards.forwards_to(shard):
            self._view[node.key], self._values[node.key] = node, node.values
        self._finished.pop(node.key, None)
        self.counts[state] += 1
        return request is None or record is not None

    def remove(self, node: Node) -> None:
        self._stage("remove", node, int(node.state))
        self._view[node.key] = None
        self._finished.pop(node.key, None)
        self.counts[node.state] -= 1

    def update(self, nodes: Sequence[Node], scores: Sequence[float]) -> None:
        for node, score in zip(nodes, scores, strict=True):
            if self.leases.is_local(node):
                self.leases.local.update([node], [score])
            node.score = score
            read = self._scanned.pop(node.key, None) or self._values.get(node.key, ())
            offer = pack_values(records.offer(node.values, read, self.merges))
            self._unsent.pop(node.key, None)
            values = offer, pack_values(read), pack_values(node.values)
            self._stage("update", node, records.place_of(score), *values, node.features)
            self._view[node.key], self._values[node.key] = node, node.values

    def send_offer(self, key: int, offer: Values) -> None:
        self._shards.stage(self._placement.of_key(key), "offer", pack_key(key), pack_values(offer))

    def keep_values(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if stored := self._values.get(node.key) or self._scanned.get(node.key):
                self._unsent[node.key] = (
                    records.offer(node.values, stored, self.merges),
                    node.features,
                )

    def best(self, host: str, count: int) -> list[Node]:
        heads = self._heads(self._shards.of_slot(host), f"queue:{host}", count)
        return sorted(heads, key=lambda node: (-node.priority, -node.score))[:count]

    def queue_sizes(self) -> Mapping[str, int]:
        def read(client: Client, prefix: str) -> dict[str, int]:
            hosts = [name.decode() for name in client.smembers(f"{prefix}queues")]
            pipeline = client.pipeline(transaction=False)
            for host in hosts:
                pipeline.zcard(f"{prefix}queue:{host}")
            return dict(zip(hosts, pipeline.execute(), strict=True))

        sizes = Counter[str]()
        for session in self._shards:
            sizes.update(found := self._line.read(partial(read, prefix=session.prefix)))
            for host in found:
                self._shards.note_slot(host, session.shard)
        return dict(sizes)

    def request(self, node: Node) -> Request:
        prefix = self._shards[self._placement.of_key(node.key)].prefix
        record = self._line.read(methodcaller("hget", f"{prefix}nodes", pack_key(node.key)))
        return self.restore(node, records.unpack_node(node.key, record)[1], b"")

    def set_request(self, node: Node, request: Request) -> None:
        self._stage("set_tail", node, records.pack_tail(node, self._codec.encode(request)))

    def hold(self, node: Node) -> None:
        """Take up a lease that Redis has granted."""
        self.leases.nodes[node.key] = node
        self._values[node.key] = node.values
        self._view.pop(node.key, None)
        self._add_unsent(node)
        self._unsent.pop(node.key, None)

    def restore(self, node: Node, request: bytes | None, parent: bytes) -> Request:
        def parent_url() -> str:
            # After a rollback Redis may not know the parent, although it knows this link.
            return records.unpack_node(0, parent)[0].url if parent else ""

        return self._codec.restore(request or b"", node.url, parent_url)

    def acknowledge(self, node: Node, state: State, reason: str | None) -> None:
        if node in self.leases:
            due, text = records.pack_due(node.due), records.pack_reason(reason)
            self._stage("acknowledge", node, int(state), text, due, node.history)
            self.leases.acknowledge(node, state)
            self._view[node.key] = node

    def move(self, node: Node, state: State, score: float, reason: str | None = None) -> None:
        if self.leases.is_local(node):
            self.leases.local.move(node, state, score, reason)
            return
        place, due = records.place_of(score), records.pack_due(node.due)
        self._stage("move", node, int(node.state), int(state), node.flags, place, due, reason or "")
        node.reason = reason or node.reason
        self._finished.pop(node.key, None)
        self.counts.update({node.state: -1} if node.state is not state else {})
        self.counts[state] += node.state is not state
        node.state, node.score, self._view[node.key] = state, score, node
        self._values.setdefault(node.key, node.values)

    def next_revisits(self, count: int) -> list[Node]:
        """Of the shards that this worker looks after."""
        heads = self._heads(self._shards.own, "resting", count)
        finished = (node for node in heads if node.state in FINISHED)
        return sorted(finished, key=lambda node: node.due or math.inf)[:count]

    def scan(self, states: Collection[State | None]) -> Iterator[list[Node]]:
        return chain.from_iterable(self._scan(shard, states) for shard in range(len(self._shards)))

    def scan_own(self, states: Collection[State | None]) -> Iterator[list[Node]]:
        return chain.from_iterable(self._scan(shard, states) for shard in self._shards.own)

    def _scan(self, shard: int, states: Collection[State | None]) -> Iterator[list[Node]]:
        cursor, name = None, f"{self._shards[shard].prefix}nodes"
        unsent = {key for key in self._arrivals if self._placement.of_key(key) == shard}
        while cursor != 0:
            cursor, found = self._line.read(methodcaller("hscan", name, cursor or 0, count=BATCH))
            batch = {unpack_key(key): record for key, record in found.items()}
            unsent -= batch.keys()
            fresh = [
                records.unpack_node(key, record)[0]
                for key, record in batch.items()
                if record[0] in states and key not in self._view
            ]
            self._scanned = {node.key: node.values for node in fresh}
            for node in fresh if self._unsent else ():
                self._add_unsent(node)
            viewed = map(self._view.get, [*batch, *(() if cursor else unsent)])
            nodes = fresh + [node for node in viewed if node is not None and node.state in states]
            yield sorted(nodes, key=lambda node: node.order)

    def recount(self) -> None:
        by_state = zip(*(session.latest.counts for session in self._shards), strict=True)
        for state, counts in zip(State, by_state, strict=True):
            self.counts[state] = sum(counts)

    def learn(self, found: Iterable[tuple[bytes, bytes]]) -> list[Node]:
        """Take nodes that have come unasked as just read. Return those that were not in view."""
        fresh = {unpack_key(key): record for key, record in found}
        unseen = fresh.keys() - self._view.keys() - self.leases.nodes.keys()
        return [node for key in unseen if (node := self._see(key, fresh[key]))]

    def forget_what_was_read(self) -> None:
        self._finished.clear()
        self._view.clear()

    def take_in(self, reply: Reply) -> None:
        for key in map(unpack_key, reply.duplicates):
            self.leases.lose(key)
            if (request := self._arrivals.pop(key, None)) is not None:
                self.duplicates.append(request)
        if reply.is_behind:
            self.leases.give_up()

    def _stage(self, name: str, node: Node, *arguments: Argument) -> None:
        self._shards.stage(self._placement.of_key(node.key), name, pack_key(node.key), *arguments)

    def _fetch(self, keys: list[int]) -> None:
        self._expected.clear()
        asked = defaultdict[int, list[int]](list)
        for key in keys:
            asked[self._placement.of_key(key)].append(key)

        def read(client: Client, prefix: str, own: list[int]) -> Any:
            return client.hmget(f"{prefix}nodes", list(map(pack_key, own)))

        found = self._line.look_up(lambda client: self._shards.ask(client, asked, read), ())
        for key, record in zip(chain(*asked.values()), chain(*found), strict=False):
            self._see(key, record)

    def _see(self, key: int, record: bytes | None) -> Node | None:
        node = self._view[key] = records.unpack_node(key, record)[0] if record else None
        if node is not None:
            self._scanned.pop(key, None)
            self._values[key] = node.values
            self._add_unsent(node)
        return node

    def _add_unsent(self, node: Node) -> None:
        if (unsent := self._unsent.get(node.key)) and len(node.values) == len(unsent[0]):
            pairs = zip(self.merges, node.values, unsent[0], strict=True)
            node.values = tuple([MERGES[how](old, more) for how, old, more in pairs])
            node.features = max(node.features, unsent[1], key=len)

    def _heads(self, shards: Iterable[int], index: str, count: int) -> list[Node]:
        def read(client: Client) -> list[list[bytes]]:
            asked = dict.fromkeys(shards, index)
            return self._shards.ask(
                client, asked, lambda to, at, key: to.zrange(at + key, 0, count - 1)
            )

        members = chain(*self._line.look_up(read, ()))
        return list(self.get([unpack_key(member[-8:]) for member in members]).values())

    def forget_view(self) -> None:
        for key, node in self._view.items():
            # Another worker may drop one that is not stored, so that its page yields it again.
            if node is not None and node.state in FINISHED and not node.flags & UNSTORED:
                self._finished[key] = Node(key, node.page, state=node.state, flags=node.flags)
        self._values = {
            key: values for key, values in self._values.items() if key in self.leases.nodes
        }
        self._view.clear()
        self._arrivals.clear()
        self.leases.confirm()

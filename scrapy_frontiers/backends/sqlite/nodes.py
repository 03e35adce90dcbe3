"""The tables ``nodes`` and ``hosts``."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from cachetools import FIFOCache
from msgspec import msgpack

from scrapy_frontiers.backends.codec import RequestCodec, pack_values, unpack_values
from scrapy_frontiers.backends.local import BestRequest, LocalNodes
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.frontier.backend import BATCH, Metadata
from scrapy_frontiers.model.nodes import UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Collection, Iterator, Sequence

    from scrapy import Request

    from scrapy_frontiers.backends.sqlite.database import Database


_NODE = (
    "key, page, url, host, state, flags, priority, score, id, depth, parent, offers, features,"
    " due, reason, history"
)
_BEST = "FROM nodes WHERE state = 0 AND host = ? ORDER BY priority DESC, score DESC, id LIMIT ?"
_BY_KEY = f"SELECT {_NODE} FROM nodes WHERE key = ?"
_STATES = tuple(State)
_ORIGIN = re.compile(r"\w+://[^/?#@]*(?=/)")
_CACHED_NODES = 20_000


class SqliteNodes(LocalNodes):
    def __init__(self, db: Database, metadata: Metadata, codec: RequestCodec) -> None:
        super().__init__()
        self._db = db
        self._metadata = metadata
        self._codec = codec
        self._in_memory: dict[int, Request] = {}
        self._host_ids: dict[str, int] = {}
        self._hosts: list[tuple[str, str]] = []  # name and origin, by id
        self._recounted: set[str] = set()
        self._last_id = 0
        # Most links of a page are to the few pages that every page links to.
        self._cached: FIFOCache[int, Node] = FIFOCache(_CACHED_NODES)
        self._heads: dict[str, tuple[int, float, int]] = {}
        self._load()

    def peek(self, key: int) -> Node | None:
        try:
            return self._cached[key]
        except KeyError:
            rows = self._db.run(_BY_KEY, key)
            return self._cached.setdefault(key, self._node(rows[0])) if rows else None

    def get(self, keys: Collection[int]) -> dict[int, Node]:
        nodes = {key: self._cached[key] for key in keys if key in self._cached}
        wanted = [key for key in keys if key not in nodes]
        for start in range(0, len(wanted), 64):
            part = wanted[start : start + 64]  # few sizes, so that statements stay cached
            query = f"SELECT {_NODE} FROM nodes WHERE key IN ({','.join('?' * len(part))})"
            nodes.update({row[0]: self._node(row) for row in self._db.run(query, *part)})
        return nodes

    def add(
        self, node: Node, request: Request | None, parent_url: str = "", *, keep: bool = True
    ) -> bool:
        record = (
            self._codec.encode_if_possible(request, parent_url)
            if request is not None and keep
            else None
        )
        if request is not None and record is None and node.state is not State.DROPPED:
            self._in_memory[node.key] = request
        if record is None:
            node.flags |= UNSTORED
        host = self._host_id(node)
        origin = self._hosts[host][1]
        node.order = self._last_id = self._last_id + 1
        self._db.run(
            f"INSERT INTO nodes ({_NODE}, request) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            node.key,
            None if node.page == node.key else node.page,
            node.url[len(origin) :] if node.url.startswith(origin + "/") else node.url,
            host,
            int(node.state),
            node.flags,
            node.priority,
            node.score,
            node.order,
            node.depth,
            node.parent,
            pack_values(node.values),
            node.features,
            node.due,
            node.reason,
            node.history,
            record,
        )
        self._count(node.host, node.state, +1)
        self._note_rank(node)
        return request is None or record is not None

    def remove(self, node: Node) -> None:
        self._db.run("DELETE FROM nodes WHERE id = ?", node.order)
        self._in_memory.pop(node.key, None)
        self._forget(node)
        self._count(node.host, node.state, -1)

    def update(self, nodes: Sequence[Node], scores: Sequence[float]) -> None:
        rows = []
        for node, score in zip(nodes, scores, strict=True):
            node.score = score
            rows.append((score, pack_values(node.values), node.features, node.order))
            if self._cached.get(node.key, node) is not node:
                del self._cached[node.key]
            self._note_rank(node)
        self._db.run_many("UPDATE nodes SET score = ?, offers = ?, features = ? WHERE id = ?", rows)

    def keep_values(self, nodes: Sequence[Node]) -> None:
        """Unlike ``update``, this leaves the index of the queue alone."""
        for node in nodes:
            if self._cached.get(node.key, node) is not node:
                del self._cached[node.key]
        rows = [(pack_values(node.values), node.features, node.order) for node in nodes]
        self._db.run_many("UPDATE nodes SET offers = ?, features = ? WHERE id = ?", rows)

    def head(self, host: str) -> BestRequest:
        if host not in self._heads:
            query = f"SELECT priority, score, id {_BEST}"
            (self._heads[host],) = self._db.run(query, self._host_ids[host], 1)
        return BestRequest(*self._heads[host])

    def best(self, host: str, count: int) -> list[Node]:
        rows = self._db.run(f"SELECT {_NODE} {_BEST}", self._host_ids.get(host), count)
        return [self._node(row) for row in rows]

    def request(self, node: Node) -> Request:
        ((record,),) = self._db.run("SELECT request FROM nodes WHERE id = ?", node.order)
        return self._restore(node, record)

    def set_request(self, node: Node, request: Request) -> None:
        record = self._codec.encode(request)
        self._db.run("UPDATE nodes SET request = ? WHERE key = ?", record, node.key)

    def take(self, host: str) -> tuple[Node, Request | UnrestorableError]:
        (row,) = self._db.run(f"SELECT {_NODE}, request {_BEST}", self._host_ids[host], 1)
        node = self._node(row[:-1])
        self._set_state(node, State.LEASED)
        try:
            return node, self._restore(node, row[-1])
        except UnrestorableError as error:
            return node, error

    def acknowledge(self, node: Node, state: State, reason: str | None = None) -> None:
        if state is State.WAITING:
            self._set_state(node, state)
            return
        query = "UPDATE nodes SET state = ?, reason = ?, due = ?, history = ? WHERE id = ?"
        self._db.run(query, int(state), reason, node.due, node.history, node.order)
        self._in_memory.pop(node.key, None)
        self._move(node, state)

    def move(self, node: Node, state: State, score: float, reason: str | None = None) -> None:
        node.score = score
        if reason:
            node.reason = reason
            self._db.run("UPDATE nodes SET reason = ? WHERE key = ?", reason, node.key)
        if state is State.PENDING:
            node.order = self._last_id = self._last_id + 1
        query = "UPDATE nodes SET id = ?, state = ?, flags = ?, score = ?, due = ? WHERE key = ?"
        self._db.run(query, node.order, int(state), node.flags, score, node.due, node.key)
        self._move(node, state)

    def next_revisits(self, count: int) -> list[Node]:
        resting = "nodes INDEXED BY resting WHERE state IN (2, 3) AND due IS NOT NULL"
        rows = self._db.run(f"SELECT {_NODE} FROM {resting} ORDER BY due LIMIT ?", count)
        return [self._node(row) for row in rows]

    def wake(self, now: float) -> float | None:
        if not self.counts[State.DELAYED]:
            return None
        due = f"SELECT {_NODE} FROM nodes WHERE state = 1 AND due <= ? ORDER BY due LIMIT {BATCH}"
        for row in self._db.run(due, now):
            self._set_state(self._node(row), State.PENDING)
        next_due: float | None = self._db.run("SELECT min(due) FROM nodes WHERE state = 1")[0][0]
        return next_due

    def scan(self, states: Collection[State | None]) -> Iterator[list[Node]]:
        wanted = ",".join(str(int(state)) for state in states if state is not None)
        rows = f"FROM nodes WHERE id > ? AND id <= ? AND +state IN ({wanted})"
        # A learner goes through a short queue again and again, so that is read only once.
        is_short = sum(self.counts[state] for state in states if state is not None) <= BATCH * 2
        for span in self._db.spans("nodes", 0, self._last_id):
            if is_short:
                keys = self._db.run(f"SELECT key {rows}", *span)
                yield [node for (key,) in keys if (node := self.peek(key))]
            else:
                found = self._db.run(f"SELECT {_NODE} {rows}", *span)
                yield [self._cached.get(row[0]) or self._node(row) for row in found]

    def recover(self) -> None:
        """Put the requests that the last run had in flight back in the queue."""
        for *row, lost in self._db.run(
            f"SELECT {_NODE}, request IS NULL FROM nodes INDEXED BY unsettled"
            " WHERE state IN (5, 6) OR (state <= 1 AND request IS NULL)"
        ):
            self._set_state(self._node(row), State.DROPPED if lost else State.PENDING)

    def save_counts(self) -> None:
        self._db.run_many(
            "UPDATE hosts SET pending = ? WHERE id = ?",
            [(self.pending.get(host, 0), self._host_ids[host]) for host in self._recounted],
        )
        self._recounted.clear()
        self._metadata.set("counts", msgpack.encode([self.counts[state] for state in State]))

    def _load(self) -> None:
        for name, origin, pending in self._db.run(
            "SELECT name, origin, pending FROM hosts ORDER BY id"
        ):
            self._host_ids[name] = len(self._hosts)
            self._hosts.append((name, origin))
            if pending:
                self.pending[name] = pending
        self.changed_hosts.update(self.pending)
        if counts := self._metadata.get("counts"):
            self.counts.update(dict(zip(State, msgpack.decode(counts), strict=True)))
        self._last_id = self._db.run("SELECT ifnull(max(id), 0) FROM nodes")[0][0]

    def _set_state(self, node: Node, state: State) -> None:
        self._db.run("UPDATE nodes SET state = ? WHERE id = ?", int(state), node.order)
        self._move(node, state)

    def _move(self, node: Node, state: State) -> None:
        self._forget(node)
        super()._move(node, state)

    def _forget(self, node: Node) -> None:
        self._cached.pop(node.key, None)
        self._heads.pop(node.host, None)

    def _note_rank(self, node: Node) -> None:
        """Forget the host's cached best request if this node is that request, or now ranks above
        it.
        """
        if node.state is not State.PENDING:
            return
        priority, score, order = self._heads.get(node.host) or (0, 0, node.order)
        if order == node.order or (node.priority, node.score, order) > (
            priority,
            score,
            node.order,
        ):
            self._heads.pop(node.host, None)
            self.changed_hosts.add(node.host)

    def _count(self, host: str, state: State, change: int) -> None:
        super()._count(host, state, change)
        self._recounted.add(host)

    def _host_id(self, node: Node) -> int:
        if node.host not in self._host_ids:
            # Most URLs of a host begin as its first did, and are stored without that.
            origin = match[0] if (match := _ORIGIN.match(node.url)) else ""
            self._db.run(
                "INSERT INTO hosts VALUES (?, ?, ?, 0)", len(self._hosts), node.host, origin
            )
            self._host_ids[node.host] = len(self._hosts)
            self._hosts.append((node.host, origin))
        return self._host_ids[node.host]

    def _node(self, row: Sequence[Any]) -> Node:
        key, page, url, host, state, flags, priority, score, order, depth, parent = row[:11]
        name, origin = self._hosts[host]
        return Node(
            key,
            key if page is None else page,
            origin + url if url[:1] == "/" else url,
            name,
            _STATES[state],
            flags,
            priority,
            score,
            order,
            depth,
            parent,
            unpack_values(row[11]),
            *row[12:],
        )

    def _restore(self, node: Node, record: bytes | None) -> Request:
        if record is None:
            return self._in_memory[node.key]
        parents = () if node.parent is None else (node.parent,)
        return self._codec.restore(
            record, node.url, lambda: "".join(n.url for n in self.get(parents).values())
        )

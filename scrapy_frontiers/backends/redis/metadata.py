"""Values and counters in hashes, and the journal in a stream."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING

from xxhash import xxh3_64_intdigest

from scrapy_frontiers.frontier.backend import BATCH, JOURNAL_SIZE, Metadata

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from scrapy_frontiers.backends.redis.connection import Client
    from scrapy_frontiers.backends.redis.session import Reply, Session

_CLAIM_SECONDS = 120
_ENTRY = b"entry"  # the stream of an older job also has other fields


class RedisMetadata(Metadata):
    def __init__(self, session: Session) -> None:
        self._session = session
        self._hash = f"{session.prefix}notes"
        self._unsent: dict[str, bytes | None] = {}
        self._counters: dict[str, Counter[str]] = {}
        self._watcher: Callable[[bytes], None] | None = None
        self._shared_watchers: dict[str, Callable[[str, bytes], None]] = {}
        self._last_seen = self._last_share = 0
        #: The values of ``reserve``: those not yet sent, and those that Redis has confirmed.
        self._wanted: dict[str, bytes] = {}
        self._standing: dict[str, bytes] = {}

    @cached_property
    def run(self) -> int:
        """The number of the run that this worker has joined."""
        return int(
            self._session.read(methodcaller("hget", f"{self._session.prefix}job", "run")) or 0
        )

    def get_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        for start in range(0, len(names), BATCH // 10):
            part = names[start : start + BATCH // 10]
            found = self._session.look_up(methodcaller("hmget", self._hash, part), None)
            self.misses += found is None
            yield from map(self._unsent.get, part, found or [None] * len(part))

    def set(self, name: str, value: bytes) -> None:
        self._unsent[name] = value
        self._session.stage("set_value", name, value)

    def delete(self, name: str) -> None:
        self._unsent[name] = None
        self._session.stage("set_value", name)

    def scan(self, prefix: str) -> Iterator[bytes]:
        seen, cursor = set[int](), None  # HSCAN may give a field twice
        while cursor != 0:
            step = methodcaller("hscan", self._hash, cursor or 0, f"{prefix}*", BATCH)
            cursor, found = self._session.read(step)
            for name, value in found.items():
                if (hashed := xxh3_64_intdigest(name)) not in seen:
                    seen.add(hashed)
                    yield value

    def claim(self, name: str, owner: int) -> bool:
        prefix, own = self._session.prefix, b"%d" % owner

        def ask(client: Client) -> bool:
            key = f"{prefix}claim:{self.run}:{name}"
            return bool(client.set(key, own, nx=True, ex=_CLAIM_SECONDS) or client.get(key) == own)

        return self._session.look_up(ask, True)

    def reserve(self, name: str, value: bytes) -> bool:
        self._wanted.setdefault(name, value)
        return True

    def set_default(self, name: str, value: bytes) -> bytes:
        """This does not wait for the next commit, since other workers may set the same name."""
        if name not in self._standing:
            wanted, self._wanted = {name: value} | self._wanted, {}

            def claim(client: Client) -> dict[str, bytes]:
                pipeline = client.pipeline(transaction=False)
                for pair in wanted.items():
                    pipeline.hsetnx(self._hash, *pair)
                pipeline.hmget(self._hash, list(wanted))
                return dict(zip(wanted, pipeline.execute()[-1], strict=True))

            self._standing |= self._session.look_up(claim, wanted)
        return self._standing.pop(name) or value

    def share(self, name: str, value: bytes) -> None:
        self._session.stage("share", name, value)

    def shared(self, prefix: str) -> dict[str, bytes]:
        found = self._session.read(methodcaller("hgetall", f"{self._session.prefix}shared"))
        return {k.decode(): value for k, value in found.items() if k.startswith(prefix.encode())}

    def watch_shared(self, prefix: str, watcher: Callable[[str, bytes], None]) -> None:
        self._shared_watchers[prefix] = watcher
        super().watch_shared(prefix, watcher)

    def forget_shared(self) -> None:
        self._session.stage("forget_shared")

    def append(self, entry: bytes) -> None:
        self._session.stage("append", _ENTRY, entry, JOURNAL_SIZE)

    def journal(self) -> Iterator[bytes]:
        stream, start = f"{self._session.prefix}news", "-"
        while batch := self._session.read(methodcaller("xrange", stream, start, "+", BATCH)):
            yield from (fields[_ENTRY] for _, fields in batch if _ENTRY in fields)
            start = f"0-{int(batch[-1][0][2:]) + 1}"

    def watch(self, watcher: Callable[[bytes], None]) -> None:
        self._watcher = watcher

    def counters(self, group: str) -> Counter[str]:
        session = self._session
        read = session.look_up(methodcaller("hgetall", f"{session.prefix}table:{group}"), None)
        if read is not None:
            self._counters[group] = Counter({name.decode(): int(n) for name, n in read.items()})
            for operation in session.staged:
                if operation[:2] == ("count", group):
                    self._counters[group][str(operation[2])] += int(operation[3])
                elif operation[:2] == ("set_count", group):
                    self._counters[group][str(operation[2])] = int(operation[3])
        return self._counters.get(group, Counter())

    def increment(self, group: str, name: str, change: int = 1) -> None:
        if change:
            self._session.stage("count", group, name, change)

    def set_counter(self, group: str, name: str, value: int) -> None:
        self._session.stage("set_count", group, name, value)

    @property
    def news_after(self) -> int | str:
        """The place in the journal, or "" if nobody watches it."""
        return self._last_seen if self._watcher else ""

    @property
    def shared_after(self) -> int | str:
        return self._last_share if self._shared_watchers else ""

    def take_in(self, reply: Reply) -> None:
        if self._shared_watchers:
            self._last_share = reply.last_share
        for name, value in reply.shared:
            self._tell_of(name.decode(), value)
        self._last_seen = reply.last_value
        if not self._session.staged:
            self._unsent.clear()
        for name, value in reply.values:
            if name == _ENTRY and self._watcher is not None:
                self._watcher(value)

    def _tell_of(self, name: str, value: bytes) -> None:
        """A value that this worker has yet to commit will come later, and so wins."""
        if not any(operation[:2] == ("share", name) for operation in self._session.staged):
            for prefix, watcher in self._shared_watchers.items():
                if name.startswith(prefix):
                    watcher(name, value)

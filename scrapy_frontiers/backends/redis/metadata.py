"""Values in a hash. A value's name says which shard has it."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import chain
from operator import methodcaller
from typing import TYPE_CHECKING

from xxhash import xxh3_64_intdigest

from scrapy_frontiers.backends.redis.counters import Counters
from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.backends.redis.shared_values import SharedValues
from scrapy_frontiers.frontier.backend import BATCH, Metadata

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.script import Argument
    from scrapy_frontiers.backends.redis.shards import Shards

_CLAIM_SECONDS = 120
#: In a name, it comes before the number of a shard other than the first.
_SEPARATOR = "\x1f"


class RedisMetadata(Metadata):
    def __init__(self, shards: Shards) -> None:
        self._shards, self._line = shards, shards.line
        self._counters, self.shared_values = Counters(shards), SharedValues(shards)
        self._unsent: dict[str, bytes | None] = {}
        #: By the name of a value on its way to the first shard, the shard whose outbox has it.
        self._routes: dict[str, int] = {}
        #: The values of ``reserve``: those not yet sent, and those that Redis has confirmed.
        self._wanted: dict[str, bytes] = {}
        self._standing: dict[str, bytes | None] = {}

    @property
    def run(self) -> int:
        """The number of the run that this worker has joined."""
        return self._shards.first.latest.run

    def beside(self, name: str, page: int | str) -> str:
        placement = self._shards.placement
        if placement.shards == 1:
            return name
        shard = placement.of_key(page) if isinstance(page, int) else placement.of_url(page)
        return name if shard == FIRST else f"{name}{_SEPARATOR}{shard}"

    def get_many(self, names: Sequence[str]) -> Iterator[bytes | None]:
        for start in range(0, len(names), BATCH // 10):
            part = names[start : start + BATCH // 10]
            found = self._line.look_up(partial(self._read, names=part), None) or {}
            self.misses += not found
            yield from (self._unsent.get(name, found.get(name)) for name in part)

    def set(self, name: str, value: bytes) -> None:
        self._write(name, value, "set_value", name, value)

    def delete(self, name: str) -> None:
        self._write(name, None, "set_value", name)

    def lower(self, name: str, number: int) -> None:
        self._unsent[name] = b"%d" % number
        self._shards.stage(self._shard_of(name), "lower", name, number)

    def scan(self, prefix: str) -> Iterator[bytes]:
        for session in self._shards:
            seen, cursor = set[int](), None  # HSCAN may give a field twice
            while cursor != 0:
                key, pattern = f"{session.prefix}notes", f"{prefix}*"
                cursor, found = self._line.read(
                    methodcaller("hscan", key, cursor or 0, pattern, BATCH)
                )
                for name, value in found.items():
                    if (hashed := xxh3_64_intdigest(name)) not in seen:
                        seen.add(hashed)
                        yield value

    def claim(self, name: str, owner: int) -> bool:
        key, own = f"{self._shards.first.prefix}claim:{self.run}:{name}", b"%d" % owner

        def ask(client: Client) -> bool:
            return bool(client.set(key, own, nx=True, ex=_CLAIM_SECONDS) or client.get(key) == own)

        return self._line.look_up(ask, True)

    def reserve(self, name: str, value: bytes) -> bool:
        self._wanted.setdefault(name, value)
        return True

    def set_default(self, name: str, value: bytes) -> bytes:
        """This does not wait for the next commit, since other workers may set the same name."""
        if name not in self._standing:
            wanted, self._wanted = {name: value} | self._wanted, {}

            def claim(client: Client) -> dict[str, bytes | None]:
                pipeline = client.pipeline(transaction=False)
                for each, own in wanted.items():
                    pipeline.hsetnx(f"{self._shards[self._shard_of(each)].prefix}notes", each, own)
                taken = [
                    n for n, is_set in zip(wanted, pipeline.execute(), strict=True) if not is_set
                ]
                return wanted | self._read(client, taken)

            self._standing |= self._line.look_up(claim, wanted)
        return self._standing.pop(name) or value

    def share(self, name: str, value: bytes, host: str) -> None:
        self.shared_values.set(name, value, host)

    def shared(self, prefix: str) -> dict[str, bytes]:
        return {k: value for k, value in self.shared_values.all().items() if k.startswith(prefix)}

    def watch_shared(self, prefix: str, watcher: Callable[[str, bytes], None]) -> None:
        self.shared_values.watch(prefix, watcher)
        super().watch_shared(prefix, watcher)

    def forget_shared(self) -> None:
        self.shared_values.forget()

    def counters(self, group: str) -> Counter[str]:
        return self._counters.read(group)

    def increment(self, group: str, name: str, change: int = 1) -> None:
        if change:
            self._counters.add(group, name, change)

    def set_counter(self, group: str, name: str, value: int) -> None:
        self._counters.set(group, name, value)

    def forget_unsent(self) -> None:
        self._unsent.clear()
        self._routes.clear()

    def _write(self, name: str, value: bytes | None, *operation: Argument) -> None:
        """Every worker reads the first shard's values, so these are delivered at once."""
        shards, shard = self._shards, self._shard_of(name)
        self._unsent[name] = value
        if shards.source is None and name in self._routes:  # it must not overtake the last write
            with shards.through(self._routes[name]):
                return self._write(name, value, *operation)
        if shard == FIRST and shards.source:
            self._routes[name] = shards.source
            shards.urgent.add(shards.source)
        return shards.stage(shard, *operation)

    def _read(self, client: Client, names: Iterable[str]) -> dict[str, bytes | None]:
        asked = defaultdict[int, list[str]](list)
        for name in names:
            asked[self._shard_of(name)].append(name)
        answers = self._shards.ask(client, asked, lambda to, at, own: to.hmget(f"{at}notes", own))
        return dict(zip(chain(*asked.values()), chain(*answers), strict=True))

    def _shard_of(self, name: str) -> int:
        _, separator, shard = name.rpartition(_SEPARATOR)
        return int(shard) % len(self._shards) if separator and shard.isdecimal() else FIRST

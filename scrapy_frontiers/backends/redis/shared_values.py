"""Cookies and tokens. Each is in the shard of its site, and reaches the workers who work there."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.model.placement import domains_above, site_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.script import Reply
    from scrapy_frontiers.backends.redis.shards import Shards


class SharedValues:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        #: By the prefix of the names that they watch.
        self._watchers: dict[str, Callable[[str, bytes], None]] = {}
        #: By shard, the number of the last change that they know of.
        self._seen = [0] * len(shards)

    def watch(self, prefix: str, watcher: Callable[[str, bytes], None]) -> None:
        """Tell it of later changes. The caller reads the present values next."""
        if not self._watchers:
            self._seen = [session.latest.last_share for session in self._shards]
        self._watchers[prefix] = watcher

    def set(self, name: str, value: bytes, host: str) -> None:
        shard = self._shards.placement.of_host(host)
        self._shards.stage_ahead(shard, "share", name, value, site_of(host))

    def all(self) -> dict[str, bytes]:
        def read(client: Client) -> list[dict[bytes, bytes]]:
            everywhere = dict.fromkeys(range(len(shards)), "shared")
            return shards.ask(client, everywhere, lambda to, prefix, key: to.hgetall(prefix + key))

        shards = self._shards
        return {k.decode(): v for found in shards.line.read(read) for k, v in found.items()}

    def forget(self) -> None:
        for session in self._shards:
            self._shards.stage(session.shard, "forget_shared")

    def position(self, shard: int) -> int | str:
        """It is "" if nobody watches."""
        return self._seen[shard] if self._watchers else ""

    def take_in(self, shard: int, reply: Reply) -> None:
        if not self._watchers:
            return
        self._seen[shard] = reply.last_share
        # A value that this worker has yet to commit will come later, and so wins.
        unsent = self._shards[shard].unsent() if reply.shared else ()
        own = {operation[1] for operation in unsent if operation[0] == "share"}
        for name, value in ((name.decode(), value) for name, value in reply.shared):
            for prefix, watcher in self._watchers.items():
                if name.startswith(prefix) and name not in own:
                    watcher(name, value)

    def refresh_domains(self, hosts: Iterable[str], shard: int) -> None:
        """Hosts of this shard are about to be asked. Their parent domains may be in others."""
        shards, asked = self._shards, defaultdict[int, list[str]](list)
        for domain in {domain for host in hosts for domain in domains_above(host)}:
            if (other := shards.placement.of_host(domain)) != shard:
                asked[other].append(domain)
        if not (asked and self._watchers):
            return

        def read(client: Client) -> list[list[bytes | None]]:
            return shards.ask(client, asked, lambda to, at, names: to.hmget(f"{at}sites", names))

        calls = {
            other: [("news", self._seen[other], "", "")]
            for other, changes in zip(asked, shards.line.read(read), strict=True)
            if max(int(number or 0) for number in changes) > self._seen[other]
        }
        for other, reply in shards.call(calls).items():
            self.take_in(other, reply)

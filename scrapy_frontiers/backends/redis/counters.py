"""Counters in hashes: in the first shard, except the totals, of which each shard has a part."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.frontier.backend import TOTALS

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.shards import Shards


class Counters:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        #: By group and shard, as last read.
        self._parts: defaultdict[str, dict[int, Counter[str]]] = defaultdict(dict)
        #: By shard, the time of the reply after which its totals were last read.
        self._read_after: dict[int, float] = {}

    def read(self, group: str) -> Counter[str]:
        """A shard's part of the totals is only as fresh as the last reply from that shard."""
        shards, parts = self._shards, self._parts[group]
        heard = {each.shard: each.heard_at for each in shards} if group == TOTALS else {}
        stale = [shard for shard, at in heard.items() if self._read_after.get(shard) != at]
        asked = dict.fromkeys(stale if heard else [FIRST], f"table:{group}")

        def read(client: Client) -> list[dict[bytes, bytes]]:
            return shards.ask(client, asked, lambda to, prefix, key: to.hgetall(prefix + key))

        for shard, found in zip(asked, shards.line.look_up(read, ()), strict=False):
            parts[shard] = Counter({name.decode(): int(n) for name, n in found.items()})
            self._add_staged(parts[shard], shard, group)
            if heard:
                self._read_after[shard] = heard[shard]
        total = Counter[str]()
        for part in parts.values():
            total.update(part)
        return total

    def add(self, group: str, name: str, change: int) -> None:
        shard = self._shards.at_hand if group == TOTALS else FIRST
        self._shards.stage(shard, "count", group, name, change)
        if group == TOTALS:
            self._read_after.pop(shard, None)

    def set(self, group: str, name: str, value: int) -> None:
        self._shards.stage(FIRST, "set_count", group, name, value)

    def _add_staged(self, counts: Counter[str], shard: int, group: str) -> None:
        for operation in self._shards[shard].staged:
            if operation[:2] == ("count", group):
                counts[str(operation[2])] += int(operation[3])
            elif operation[:2] == ("set_count", group):
                counts[str(operation[2])] = int(operation[3])

"""What a worker has told the shards of its download slots, and which slots it asks for."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import records
from scrapy_frontiers.backends.redis.script import Operation
from scrapy_frontiers.frontier.hosts import UNKNOWN, Host, Hosts, SlotLimits

if TYPE_CHECKING:
    from scrapy_frontiers.backends.memory.nodes import MemoryNodes
    from scrapy_frontiers.backends.redis.script import Argument
    from scrapy_frontiers.backends.redis.shards import Shards
    from scrapy_frontiers.frontier.retry_queue import RetryQueue

_MAX_SLOT_REQUESTS = 100
_LONG_AGO = -1e9


class SlotAccount:
    def __init__(self, shards: Shards, hosts: Hosts) -> None:
        self._shards, self._hosts = shards, hosts
        self._reported: dict[str, tuple[int, SlotLimits]] = {}
        #: By shard, the hosts that it has yet to hear of.
        self._unreported: defaultdict[int, set[str]] = defaultdict(set)

    @property
    def has_news(self) -> bool:
        """Whether a host's slot, limits or timer has changed in a way that others must know."""
        hosts = map(self._hosts.get, self._hosts.changed)
        return any(h.gap or self._reported.get(h.name) != (h.active, h.limits) for h in hosts)

    def shards_with_news(self) -> list[int]:
        shards, changed = self._shards, self._hosts.changed
        if any(session.needs_reconciling for session in shards):
            changed.update(name for name, (active, _) in self._reported.items() if active)
        while changed:
            for shard in shards.of_slot(name := changed.pop()):
                self._unreported[shard].add(name)
        return list(self._unreported)

    def reports(self, shard: int, now: float) -> list[Operation]:
        return [_report(self._hosts.get(name), now) for name in self._unreported.get(shard, ())]

    def note_reported(self, shard: int) -> None:
        for host in map(self._hosts.get, self._unreported.pop(shard, ())):
            self._reported[host.name] = host.active, host.limits

    def take(self, name: str, shard: int) -> None:
        """The shard has granted a slot, so it knows of that already."""
        self._shards.note_slot(name, shard)
        self._hosts.take(name)
        host = self._hosts.get(name)
        self._reported[name] = host.active, host.limits

    def requests(self, retries: RetryQueue, local: MemoryNodes) -> dict[int, list[Argument]]:
        """By shard, a slot for each host for which this process holds a request, the best first."""
        asked: list[Operation] = [(host, "", "") for host in retries.hosts()]
        heads = ((local.head(host), host) for host in local.pending if host not in retries)
        ranks = sorted((-head.priority, -head.score, head.order, host) for head, host in heads)
        asked += [(host, -lowest, records.place_of(-score)) for lowest, score, _, host in ranks]
        by_shard = defaultdict[int, list[Operation]](list)
        for request in asked:
            by_shard[self._shards.of_slot(str(request[0]))[-1]].append(request)
        return {shard: list(chain(*own[:_MAX_SLOT_REQUESTS])) for shard, own in by_shard.items()}


def _report(host: Host, now: float) -> Operation:
    concurrency = "" if host.limits is UNKNOWN else host.limits.concurrency
    times = (max(time - now, _LONG_AGO) for time in (host.last_start, host.paused_until))
    return "host", host.name, host.active, host.starting, concurrency, host.gap, *times

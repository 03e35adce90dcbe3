"""Bring back the requests that could not be stored, and that are gone with their worker."""

from __future__ import annotations

from dataclasses import replace
from operator import methodcaller
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis.records import unpack_key
from scrapy_frontiers.frontier.backend import BATCH
from scrapy_frontiers.model.nodes import UNSTORED, State

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.frontier.frontier import Frontier


def use_spares(backend: RedisBackend) -> None:
    """Another worker had claimed these start requests first."""
    spares = backend.nodes.leases.spares
    known = backend.nodes.get([node.key for node, _ in spares])
    while spares:
        node, request = spares.pop()
        if node.key not in known or known[node.key].state is State.DROPPED:
            backend.nodes.add(replace(node, state=State.PENDING), request)


def run_parents_again(backend: RedisBackend, frontier: Frontier) -> bool:
    """For the links that no page has yielded again. Return whether any shard had noted some."""
    shards = backend.shards
    noted = [session for session in shards if session.latest.part(b"orphans")]
    for session in noted:
        keys = shards.line.read(methodcaller("srandmember", f"{session.prefix}orphans", BATCH))
        with shards.through(session.shard):
            for node in backend.nodes.get(list(map(unpack_key, keys))).values():
                if node.state is State.DROPPED and node.flags & UNSTORED and not node.reason:
                    frontier.run_again(node.key)
            shards.stage(session.shard, "forget_orphans", *keys)
    return bool(noted)

"""A job on Redis, opened without joining its crawl."""

from __future__ import annotations

from functools import cached_property
from heapq import nlargest
from operator import itemgetter
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import admin, layout
from scrapy_frontiers.backends.redis.backend import RedisBackend
from scrapy_frontiers.backends.redis.connection import Connection
from scrapy_frontiers.backends.redis.metadata import RedisMetadata
from scrapy_frontiers.backends.redis.shards import Shards
from scrapy_frontiers.cli.jobs import StoredJob
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.fleet import takeover
from scrapy_frontiers.model.keys import page_keys

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy import Request
    from scrapy.settings import Settings

    from scrapy_frontiers.config import Config

_WAITING_HOSTS = 20


class RedisJob(StoredJob):
    def __init__(self, config: Config, spider: str | None, settings: Settings) -> None:
        connection = Connection(config)
        name = config.redis_name(spider or "%(spider)s")
        if "%(spider)s" in name:
            start, _, end = name.partition("%(spider)s")
            found = [
                n for n in admin.job_names(connection) if n.startswith(start) and n.endswith(end)
            ]
            if len(found) > 1:
                raise FrontierError(f"Redis has the jobs {', '.join(found)}. Choose with --spider.")
            name = found[0] if found else name.replace("%(spider)s", "*")
        super().__init__(name, settings)
        self._shards = Shards(connection, name, config.lease)

    @cached_property
    def backend(self) -> RedisBackend:
        backend = RedisBackend(self._shards, self._codec)
        has_backlog = any(session.latest.backlog for session in self._shards)
        if has_backlog and not backend.living_workers():  # the last one was killed
            backend.deliver_all()
        return backend

    @cached_property
    def page_key(self) -> Callable[[Request], int]:
        if self.backend.metadata.get(takeover.FINGERPRINTS) == takeover.THEIRS:
            return page_keys(takeover.TheirFingerprinter())
        return self._shards.placement.page_keys(super().page_key)

    def workers(self) -> list[str]:
        return list(admin.living_workers(self._shards))

    def waiting_hosts(self) -> dict[str, float]:
        waits: dict[str, float] = {}
        for session in self._shards:
            times, now = admin.deadlines(self._shards, session.shard, "waiting", _WAITING_HOSTS)
            waits.update({host: time - now for host, time in times.items()})
        return dict(nlargest(_WAITING_HOSTS, waits.items(), key=itemgetter(1)))

    def declare_dead(self, pid: int) -> None:
        admin.declare_dead(self._shards, pid)

    def close(self) -> None:
        self._shards.close()  # which is all that its backend has

    def delete(self) -> None:
        metadata = RedisMetadata(self._shards)
        was_theirs = metadata.get(takeover.FINGERPRINTS) == takeover.THEIRS
        admin.delete(self._shards)
        if was_theirs:  # their keys are still there, and must not be taken over again
            layout.create(self._shards.line.connection, self.name)
            metadata.set_default(takeover.FINGERPRINTS, b"")

"""A job on Redis, opened without joining its crawl."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import admin
from scrapy_frontiers.backends.redis.backend import RedisBackend
from scrapy_frontiers.backends.redis.connection import Connection
from scrapy_frontiers.backends.redis.session import Session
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
        self._session = Session(connection, name, config.lease)
        if not self._session.exists():
            raise FrontierError(
                f"Redis at {connection.address} has no job {name}. "
                "Check REDIS_URL, --spider and FRONTIER_REDIS_KEY."
            )

    @cached_property
    def backend(self) -> RedisBackend:
        return RedisBackend(self._session, self._codec)

    @cached_property
    def page_key(self) -> Callable[[Request], int]:
        if self.backend.metadata.get(takeover.FINGERPRINTS) == takeover.THEIRS:
            return page_keys(takeover.TheirFingerprinter())
        return super().page_key

    def workers(self) -> list[str]:
        return list(self.backend.living_workers())

    def waiting_hosts(self) -> dict[str, float]:
        times, now = admin.deadlines(self._session, "waiting", _WAITING_HOSTS)
        return {host: time - now for host, time in times.items()}

    def declare_dead(self, pid: int) -> None:
        admin.declare_dead(self._session, pid)

    def close(self) -> None:
        self._session.close()  # which is all that its backend has

    def delete(self) -> None:
        was_theirs = self.backend.metadata.get(takeover.FINGERPRINTS) == takeover.THEIRS
        admin.delete(self._session)
        if was_theirs:  # their keys are still there, and must not be taken over again
            self._session.create()
            self.backend.metadata.set_default(takeover.FINGERPRINTS, b"")

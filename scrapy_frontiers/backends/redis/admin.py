"""Find, inspect and delete jobs, without joining them."""

from __future__ import annotations

from operator import methodcaller
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis.line import process_name
from scrapy_frontiers.backends.redis.session import FIRST

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.connection import Connection
    from scrapy_frontiers.backends.redis.shards import Shards

# A script, so that on a cluster the job's own node answers.
_TIME = "return redis.call('TIME')"


def job_names(connection: Connection) -> list[str]:
    keys = connection.run(lambda client: list(client.scan_iter("{*}:job", count=1000)))
    return sorted({key[1 : -len("}:job")].decode(errors="replace") for key in keys})


def deadlines(
    shards: Shards, shard: int, index: str, count: int = 0
) -> tuple[dict[str, float], float]:
    """When each worker counts as dead ("workers"), or each host may be asked ("waiting").

    Also gives the server's own time.
    """
    prefix = shards[shard].prefix

    def read(client: Client) -> tuple[dict[str, float], float]:
        seconds, microseconds = map(int, client.eval(_TIME, 1, f"{prefix}job"))
        members = client.zrevrange(prefix + index, 0, count - 1, withscores=True)
        return {name.decode(): time for name, time in members}, seconds + microseconds / 1e6

    return shards.line.read(read)


def living_workers(shards: Shards) -> dict[str, float]:
    times, now = deadlines(shards, FIRST, "workers")
    return {name: deadline for name, deadline in times.items() if deadline > now}


def declare_dead(shards: Shards, pid: int) -> None:
    """A worker of this machine. Its requests then need not wait for its lease to end."""
    workers, _ = deadlines(shards, FIRST, "workers")
    dead = {name: 0 for name in workers if name.startswith(process_name(pid))}
    for session in shards if dead else ():
        shards.line.read(methodcaller("zadd", f"{session.prefix}workers", dead, xx=True))


def options(shards: Shards, names: list[str]) -> list[bytes]:
    """Those of the run, as its first worker has set them."""
    return list(shards.line.read(methodcaller("hmget", f"{shards.first.prefix}job", names)))


def delete(shards: Shards) -> None:
    def unlink(client: Client) -> None:
        # The job's own keys go last, so that a deletion that was cut short can be repeated.
        jobs = [f"{session.prefix}job".encode() for session in shards]
        for session in shards:
            pattern = "".join(f"\\{c}" if c in "*?[]\\" else c for c in session.prefix) + "*"
            for key in set(client.scan_iter(pattern, count=1000)).difference(jobs):
                client.unlink(key)
        for key in reversed(jobs):
            client.unlink(key)

    shards.line.read(unlink)

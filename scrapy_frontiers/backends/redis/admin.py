"""Find, inspect and delete jobs, without joining them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis.session import process_name

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.connection import Client, Connection
    from scrapy_frontiers.backends.redis.session import Session

# A script, so that on a cluster the job's own node answers.
_TIME = "return redis.call('TIME')"


def job_names(connection: Connection) -> list[str]:
    keys = connection.run(lambda client: list(client.scan_iter("{*}:job", count=1000)))
    return sorted({key[1 : -len("}:job")].decode(errors="replace") for key in keys})


def deadlines(session: Session, index: str, count: int = 0) -> tuple[dict[str, float], float]:
    """When each worker counts as dead ("workers"), or each host may be asked ("waiting").

    Also gives the server's own time.
    """

    def read(client: Client) -> tuple[dict[str, float], float]:
        seconds, microseconds = map(int, client.eval(_TIME, 1, f"{session.prefix}job"))
        members = client.zrevrange(session.prefix + index, 0, count - 1, withscores=True)
        return {name.decode(): time for name, time in members}, seconds + microseconds / 1e6

    return session.read(read)


def declare_dead(session: Session, pid: int) -> None:
    """A worker of this machine. Its requests then need not wait for its lease to end."""
    workers, _ = deadlines(session, "workers")
    if dead := {name: 0 for name in workers if name.startswith(process_name(pid))}:
        session.read(lambda client: client.zadd(f"{session.prefix}workers", dead, xx=True))


def numbers(session: Session, names: list[str]) -> list[float]:
    return list(
        map(float, session.read(lambda client: client.hmget(f"{session.prefix}job", names)))
    )


def delete(session: Session) -> None:
    def unlink(client: Client) -> None:
        pattern = "".join(f"\\{c}" if c in "*?[]\\" else c for c in session.prefix) + "*"
        job = f"{session.prefix}job".encode()
        # That key goes last, so that a deletion that was cut short can be repeated.
        for key in sorted(client.scan_iter(pattern, count=1000), key=job.__eq__):
            client.unlink(key)

    session.read(unlink)

"""Make a job on Redis, and name the keys of its shards."""

from __future__ import annotations

from binascii import crc_hqx
from itertools import count
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import SettingError, StoreError
from scrapy_frontiers.frontier.backend import FORMAT

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.connection import Connection

_SLOTS = 16_384


def prefixes(name: str, shards: int) -> list[str]:
    """How the keys of each shard begin. The part in braces decides their slot in a cluster.

    It is chosen to space the slots evenly, so servers with equal ranges get equally many shards.
    """
    if shards > 1 and "}" in name:
        raise SettingError("With FRONTIER_REDIS_SHARDS, FRONTIER_REDIS_KEY cannot contain a }.")
    first, found = _slot(name), {0: f"{{{name}}}:"}
    wanted = {(first + shard * _SLOTS // shards) % _SLOTS: shard for shard in range(1, shards)}
    tags = (f"{name}/{number}" for number in count())
    while wanted:
        if shard := wanted.pop(_slot(tag := next(tags)), None):
            found[shard] = f"{{{tag}}}:shard{shard}:"
    return [found[shard] for shard in range(shards)]


def read_layout(connection: Connection, name: str) -> tuple[int, int] | None:
    """The job's format and its number of shards, or None if there is no such job."""
    version, shards = connection.run(lambda client: client.hmget(_job(name), "format", "shards"))
    if version is not None and not (version.isdigit() and int(version) <= FORMAT):
        raise StoreError(
            f"The job {{{name}}}:* has format {version.decode('latin-1')}, and this release "
            f"reads up to format {FORMAT}. Upgrade scrapy-frontiers, or set FRONTIER_REDIS_KEY."
        )
    return None if version is None else (int(version), int(shards or 1))


def create(connection: Connection, name: str, shards: int = 1) -> None:
    """Unless the job exists. Several workers may do this at once, and the first decides."""

    def write(client: Client) -> None:
        client.hsetnx(_job(name), "shards", shards)
        agreed = int(client.hget(_job(name), "shards"))
        # The first shard comes last, since the job exists once that has a format.
        for prefix in reversed(prefixes(name, agreed)):
            client.hsetnx(f"{prefix}job", "shards", agreed)
            client.hsetnx(f"{prefix}job", "format", FORMAT)

    if read_layout(connection, name) is None:
        prefixes(name, shards)  # refuses a bad name before anything is written
        connection.run(write)


def _job(name: str) -> str:
    return f"{{{name}}}:job"


def _slot(tag: str) -> int:
    return crc_hqx(tag.encode(), 0) % _SLOTS

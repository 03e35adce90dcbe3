"""A Redis database as a MessagePack list of plain commands.

A server cannot read the .rdb file of a newer one, but any from Redis 7.0 on can load these.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from msgspec import msgpack
from redis import Redis

Command = list[str | bytes | int | float]


def record(client: Redis, path: Path) -> None:
    """Write all keys to a new file. The same keys give the same bytes."""
    commands = [command for key in sorted(client.keys()) for command in _commands(client, key)]
    with path.open("xb") as file:  # a sample is never regenerated
        file.write(msgpack.encode(commands))


def load(client: Redis, path: Path) -> None:
    for command in msgpack.decode(path.read_bytes()):
        client.execute_command(*command)


def _commands(client: Redis, key: bytes) -> Iterator[Command]:
    match client.type(key):
        case b"string":
            yield ["SET", key, client.get(key)]
        case b"list":
            yield ["RPUSH", key, *client.lrange(key, 0, -1)]
        case b"set":
            yield ["SADD", key, *sorted(client.smembers(key))]
        case b"hash":
            yield ["HSET", key, *chain(*sorted(client.hgetall(key).items()))]
        case b"zset":
            members = client.zrange(key, 0, -1, withscores=True)
            yield ["ZADD", key, *chain(*map(reversed, members))]
        case b"stream" if not client.xinfo_groups(key):
            yield from _stream(client, key)
        case kind:
            raise ValueError(f"{key!r} is a {kind.decode()} that a transcript cannot hold")
    if (deadline := client.pexpiretime(key)) > 0:
        yield ["PEXPIREAT", key, deadline]


def _stream(client: Redis, key: bytes) -> Iterator[Command]:
    facts = client.xinfo_stream(key)
    for entry, fields in client.xrange(key):
        yield ["XADD", key, entry, *chain(*fields.items())]
    if not facts["length"]:
        yield ["XADD", key, "MAXLEN", 0, "0-1", "", ""]  # makes an empty stream
    # The ids of deleted entries must not be given out again.
    history = "ENTRIESADDED", facts["entries-added"], "MAXDELETEDID", facts["max-deleted-entry-id"]
    yield ["XSETID", key, facts["last-generated-id"], *history]

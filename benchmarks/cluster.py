"""A real Redis Cluster on loopback, which can grow, move a slot and fail over."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from redis import RedisError

from benchmarks.redis_server import RedisServer
from benchmarks.server import free_port

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

_SLOTS = 16_384


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(RedisError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError("the cluster has not settled")


class Cluster:
    """Its first servers have equal ranges of slots, as ``redis-cli --cluster create`` gives."""

    def __init__(self, folder: Path, size: int) -> None:
        self._folder = folder
        self._buses: dict[RedisServer, int] = {}
        self.servers: list[RedisServer] = []
        for number in range(size):
            first, last = (n * _SLOTS // size for n in (number, number + 1))
            self._start(epoch=number + 1).client.execute_command(
                "CLUSTER ADDSLOTSRANGE", first, last - 1
            )
        self._settle()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *error: object) -> None:
        for server in self._buses:
            server.kill()

    @property
    def url(self) -> str:
        return self.servers[0].url

    def add_server(self) -> RedisServer:
        server = self._start()
        self._settle()
        return server

    def add_replica(self, master: RedisServer) -> RedisServer:
        replica = self.add_server()
        _command(replica, "REPLICATE", _command(master, "MYID"))
        wait_for(lambda: replica.client.info()["master_link_status"] == "up")
        return replica

    def slot_of(self, key: str) -> int:
        return _command(self.servers[0], "KEYSLOT", key)

    def owner_of(self, slot: int) -> RedisServer:
        ranges = _command(self.servers[0], "SLOTS")
        (port,) = (master[1] for first, last, master, *_ in ranges if first <= slot <= last)
        return next(server for server in self.servers if server.port == port)

    def move_slot(self, slot: int, target: RedisServer, seconds_for_a_key: float = 0.0) -> None:
        """Key by key, as ``redis-cli --cluster reshard`` does."""
        source = self.owner_of(slot)
        old, new = (_command(server, "MYID") for server in (source, target))
        _command(target, "SETSLOT", slot, "IMPORTING", old)
        _command(source, "SETSLOT", slot, "MIGRATING", new)
        while keys := _command(source, "GETKEYSINSLOT", slot, 1):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
            time.sleep(seconds_for_a_key)
        for server in dict.fromkeys([target, source, *self.servers]):
            if server.client.role()[0] == b"master":
                _command(server, "SETSLOT", slot, "NODE", new)

    def fail_over(
        self, master: RedisServer, replica: RedisServer, meanwhile: Callable[[], None]
    ) -> None:
        """The replica takes over without anything that the master has written ``meanwhile``."""
        master.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
        master.client.execute_command("CLIENT KILL TYPE replica")
        meanwhile()
        master.kill()
        self.servers.remove(master)
        _command(replica, "FAILOVER", "TAKEOVER")

    def _start(self, epoch: int = 0) -> RedisServer:
        bus = free_port()
        options = "--cluster-enabled", "yes", "--cluster-port", bus, "--repl-diskless-sync-delay", 0
        server = RedisServer(self._folder / f"node{len(self._buses)}", *options)
        if epoch:
            _command(server, "SET-CONFIG-EPOCH", epoch)
        for other in self.servers:
            _command(server, "MEET", "127.0.0.1", other.port, self._buses[other])
        self._buses[server] = bus
        self.servers.append(server)
        return server

    def _settle(self) -> None:
        def knows_all(server: RedisServer) -> bool:
            nodes = _command(server, "NODES")
            is_met = b"handshake" not in nodes and len(nodes.splitlines()) >= len(self.servers)
            return is_met and b"cluster_state:ok" in _command(server, "INFO")

        wait_for(lambda: all(map(knows_all, self.servers)))


def _command(server: RedisServer, *arguments: object) -> Any:
    return server.client.execute_command("CLUSTER", *arguments)

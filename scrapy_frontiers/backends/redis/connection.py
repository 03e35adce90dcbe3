"""Run commands on Redis, and turn its errors into advice."""

from __future__ import annotations

import copy
import logging
import time
from typing import TYPE_CHECKING, Any, TypeVar

import redis
from redis import exceptions

from scrapy_frontiers.backends.redis.clients import Client, build_client, reach_cluster
from scrapy_frontiers.errors import StoreError, UnavailableError

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from scrapy_frontiers.config import Config

logger = logging.getLogger(__name__)

T = TypeVar("T")


_CLUSTER_SECONDS, _RETRY_SECONDS = 30, 0.25
_ADDRESS = ("host", "port", "path")
_OUTAGES = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    exceptions.TryAgainError,
    OSError,
)
_PASSING = (
    *("BUSY", "LOADING", "MASTERDOWN", "CLUSTERDOWN", "NOREPLICAS", "READONLY", "TRYAGAIN"),
    "LOSTREPLY",  # from batches.lua
)


class Connection:
    def __init__(self, config: Config) -> None:
        #: How many it has opened. A client replaces a broken one by itself, and may then be talking
        #: to a server that has less than the last one had.
        self.sockets = 0
        self._config, self._is_cluster = config, False
        self._client = build_client(config, self._count_socket)
        #: Whether a call waits while a cluster moves a slot or fails over. A running crawl has
        #: other things to do meanwhile.
        self.waits_for_cluster = True
        options = (
            self._client.connection_pool.connection_kwargs
            if hasattr(self._client, "connection_pool")
            else {}
        )
        self.address = ":".join(str(options[name]) for name in _ADDRESS if name in options)
        if config.redis_sentinels:
            self.address = f"{config.redis_master} (through Sentinel)"
        try:
            self.run(lambda client: if_permitted(client.ping))
            self._inspect()
        except UnavailableError as error:
            raise StoreError(f"{error} Start it, or set REDIS_URL.") from None

    def run(self, command: Callable[[Client], T]) -> T:
        """Raises UnavailableError if waiting may help, and otherwise StoreError."""
        deadline = None
        while True:
            try:
                return self._try(command)
            except UnavailableError as error:
                if not (self.waits_for_cluster and self._is_cluster):
                    raise
                if deadline is None:
                    deadline = time.monotonic() + _CLUSTER_SECONDS
                    logger.warning("%s Waiting for up to %d seconds.", error, _CLUSTER_SECONDS)
                if time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)

    def _try(self, command: Callable[[Client], T]) -> T:
        try:
            return command(self._client)
        except (exceptions.RedisError, *_OUTAGES) as error:
            raise self._explain(error) from None
        except AttributeError as error:
            # redis-py fails so when a slot is on its way to a new server, which it does not know
            # until that has a slot.
            if error.obj is None and isinstance(self._client, redis.RedisCluster):
                raise UnavailableError(f"Redis at {self.address} is moving a slot.") from None
            raise

    def evaluate(self, client: Client, commands: Sequence[Sequence[object]]) -> list[Any]:
        """Send each EVAL or EVALSHA before any reply is read. A reply may be an error."""
        # Kvrocks commits each write of a script by itself, unless the script is in a transaction.
        pipeline = client.pipeline(transaction=self._is_kvrocks)
        for command in commands:
            pipeline.execute_command(*command)  # a cluster's pipeline has no method for these
        return list(pipeline.execute(raise_on_error=False))

    def for_another_thread(self) -> Connection:
        """After a failure, a client closes all its sockets, even those that are being read."""
        other = copy.copy(self)
        other._client = build_client(self._config, other._count_socket)
        if self._is_cluster and not isinstance(other._client, redis.RedisCluster):
            other._reach_cluster()
        other.waits_for_cluster = False
        return other

    def close(self) -> None:
        self._client.close()

    def _count_socket(self) -> None:
        self.sockets += 1

    def _inspect(self) -> None:
        def read_info(client: Client) -> dict[str, Any]:
            try:
                return dict(client.info())
            except exceptions.ResponseError:  # some services forbid the command
                return {}

        info = self.run(read_info)
        self._is_kvrocks = "kvrocks_version" in info
        if str(policy := info.get("maxmemory_policy")).startswith("allkeys"):
            message = (
                f"Redis at {self.address} has maxmemory-policy {policy}, which can delete parts "
                "of the job when memory runs out. Set it to noeviction."
            )
            if info.get("maxmemory"):
                raise StoreError(message)
            logger.warning(message)
        self._is_cluster = isinstance(self._client, redis.RedisCluster)
        if info.get("cluster_enabled") and not self._is_cluster:
            self._is_cluster = True
            self._reach_cluster()

    def _reach_cluster(self) -> None:
        with self._client as node:
            self._client = self.run(lambda _: reach_cluster(node))

    def _explain(self, error: Exception) -> StoreError:
        at, text = f"Redis at {self.address}", str(error).rstrip(".")
        if isinstance(error, exceptions.AuthenticationError) or "WRONGPASS" in text:
            return StoreError(
                f"{at} refused the password. Check it in REDIS_URL or in REDIS_PARAMS."
            )
        if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in text:
            return StoreError(
                f"{at} is full. Raise its maxmemory, then run the same command to resume."
            )
        if isinstance(error, exceptions.NoPermissionError) or "ACL" in text:
            return StoreError(
                f"{at} answered: {text}. The user needs the job's keys, which begin with its name "
                "in braces, and the commands +@read +@write +@scripting +time +select."
            )
        if "NOJOB" in text:
            return StoreError(
                f"The job is gone from {at}: it was reset, or Redis restarted without "
                "persistence. Set appendonly yes there. Run the same command to start again."
            )
        if isinstance(error, _OUTAGES) or any(word in text for word in _PASSING):
            if isinstance(error, exceptions.ReadOnlyError) and hasattr(
                self._client, "connection_pool"
            ):
                self._client.connection_pool.disconnect()  # the name may lead elsewhere now
            return UnavailableError(f"Cannot reach {at}: {text}.")
        return StoreError(f"{at} answered: {text}.")


def if_permitted(command: Callable[[], T]) -> T | None:
    """Run a command that is optional, since the Redis user may be allowed only the job's keys."""
    try:
        return command()
    except exceptions.NoPermissionError:
        return None

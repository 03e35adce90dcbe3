"""Build a client from scrapy-redis's settings: for one server, for Sentinel, or for a cluster."""

from __future__ import annotations

from operator import methodcaller
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import quote

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry
from scrapy.settings import Settings
from scrapy_redis.connection import get_redis_from_settings

from scrapy_frontiers.errors import SettingError

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.config import Config

#: redis-py types each reply as a union with an awaitable.
Client = Any

# Calls block the event loop, so they must fail soon. The session does its own retrying.
_DEFAULTS = {"socket_timeout": 5, "socket_connect_timeout": 2}


def build_client(config: Config, on_socket: Callable[[], None]) -> Client:
    path = config.redis_socket
    settings = Settings({"REDIS_URL": f"unix://{quote(path)}"} if path else dict(config.settings))
    try:
        given = settings.getdict("REDIS_PARAMS")
        greet = given.get("redis_connect_func") or methodcaller("on_connect")

        def on_connect(connection: object) -> None:
            on_socket()
            greet(connection)

        ours = {
            "redis_connect_func": on_connect,
            "decode_responses": False,
            "retry_on_timeout": False,
            "retry": Retry(NoBackoff(), 0),
        }
        settings.setdict(
            {"REDIS_PARAMS": _DEFAULTS | given | ours, "REDIS_DECODE_RESPONSES": False}
        )
        client = get_redis_from_settings(settings)
    except (
        ValueError,
        TypeError,
        ImportError,
        NameError,
        exceptions.RedisClusterException,
    ) as error:
        # Its text may quote a part of the password.
        raise SettingError(
            f"REDIS_URL or REDIS_PARAMS cannot be used ({type(error).__name__}). Expected a URL "
            "such as redis://:password@host:6379/0, with the password percent-encoded, and a dict."
        ) from None
    if hasattr(client, "connection_pool"):  # the URL's query overrules any argument
        client.connection_pool.connection_kwargs.update(decode_responses=False, encoding="utf-8")
    return _through_sentinel(client, config) if config.redis_sentinels else client


def _through_sentinel(client: Client, config: Config) -> Client:
    options = _options(client)
    plain = _DEFAULTS | {
        "retry": options["retry"],
        "username": config.redis_sentinel_username,
        "password": config.redis_sentinel_password,
    }
    secure = plain | {"ssl": True} | {k: v for k, v in options.items() if k.startswith("ssl_")}
    if config.redis_sentinel_tls is None:  # sentinels of a server with TLS may have none
        ways = [secure, plain] if options.get("ssl") else [plain]
    else:
        ways = [secure if config.redis_sentinel_tls else plain]
    sentinel = cast("Any", redis.Sentinel)([])
    sentinel.sentinels = [
        redis.Redis(*address, **cast("Any", way))
        for way in ways
        for address in config.redis_sentinels
    ]
    db = client.connection_pool.connection_kwargs.get("db", 0)
    return sentinel.master_for(config.redis_master, db=db, **options)


def reach_cluster(node: Client) -> Client:
    """A client for the whole cluster, from one for any of its servers."""
    return redis.RedisCluster(**_options(node), **_where(node))


def _where(client: Client) -> dict[str, Any]:
    options = client.connection_pool.connection_kwargs
    return {"host": options.get("host", "localhost"), "port": options.get("port", 6379)}


def _options(client: Client) -> dict[str, Any]:
    """What a client of another kind needs to connect as this one does."""
    pool = client.connection_pool
    shared = "username", "password", "socket_", "ssl_", "redis_connect_func"
    options = {
        k: v for k, v in pool.connection_kwargs.items() if k.startswith(shared) and v is not None
    }
    if issubclass(pool.connection_class, redis.SSLConnection):
        options["ssl"] = True
    return options | {"retry": Retry(NoBackoff(), 0)}

"""Which shard of a job has a host. Jobs store the outcome, so the rules here must not change."""

from __future__ import annotations

import re
import struct
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from xxhash import xxh3_64_intdigest

from scrapy_frontiers.model.keys import key_of
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy import Request

MOST_SHARDS = 256
_CACHED_HOSTS = 20_000
#: An IPv6 address in brackets, or a name with a port.
_WITH_PORT = re.compile(r"\[(.*)].*|([^:]*):\d*")


class Placement(NamedTuple):
    """A node's key, modulo the number of shards, is its shard. So the key alone finds it."""

    shards: int = 1

    def of_key(self, key: int) -> int:
        return key % self.shards

    def of_host(self, host: str) -> int:
        return _hash(host) % self.shards

    def of_url(self, url: str) -> int:
        return self.of_host(split(url).host)

    def are_apart(self, key: int, other: int) -> bool:
        return key % self.shards != other % self.shards

    def page_keys(self, page_key: Callable[[Request], int]) -> Callable[[Request], int]:
        if self.shards == 1:
            return page_key
        return lambda request: self._moved(page_key(request), self.of_url(request.url))

    def derived_key(self, page: int, origin: int, occurrence: int) -> int:
        """A key for one of several requests for the same page.

        It depends on where the request came from and on nothing else, so that the
        same request gets the same key when its parent runs again after a kill.
        """
        return self._moved(key_of(struct.pack("<qqq", page, origin, occurrence)), self.of_key(page))

    def _moved(self, key: int, shard: int) -> int:
        return key - key % self.shards + shard


def site_of(host: str) -> str:
    """The name without its port and its "www.", for a host or for the domain of a cookie."""
    if found := _WITH_PORT.fullmatch(host):
        host = found[1] or found[2]
    name = f".{host}".lower().removesuffix(".local")
    return name.rpartition(".www.")[2].strip(".")


@lru_cache(_CACHED_HOSTS)
def domains_above(host: str) -> list[str]:
    """The other sites whose cookies are sent to this host."""
    labels = site_of(host).split(".")
    is_address = labels[-1].isdigit()
    return [] if is_address else [".".join(labels[n:]) for n in range(1, len(labels) - 1)]


@lru_cache(_CACHED_HOSTS)
def _hash(host: str) -> int:
    return xxh3_64_intdigest(site_of(host).encode(errors="replace"))

"""Take over a crawl that scrapy-redis began. Its keys stay as they are."""

from __future__ import annotations

import io
import logging
import pickle
from functools import partial
from importlib import import_module
from operator import methodcaller
from typing import TYPE_CHECKING, Any

from scrapy import Request
from scrapy.utils.request import request_from_dict
from scrapy_redis import defaults
from scrapy_redis.dupefilter import RFPDupeFilter

from scrapy_frontiers.backends import typed
from scrapy_frontiers.backends.redis.connection import if_permitted
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.frontier.backend import BATCH
from scrapy_frontiers.jobs.takeover import nodes_for
from scrapy_frontiers.model.keys import key_of
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from scrapy.crawler import Crawler

    from scrapy_frontiers.backends.redis.backend import RedisBackend
    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.connection import Connection
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.frontier import Frontier

logger = logging.getLogger(__name__)

#: It is "scrapy-redis" in a job that knows requests by that package's fingerprints.
FINGERPRINTS = "fingerprints"
THEIRS = b"scrapy-redis"
_DONE = "taken over"
_DATA_MODULES = frozenset({"datetime", "decimal", "uuid"})
_DATA_TYPES = frozenset({"builtins.set", "builtins.frozenset", "collections.OrderedDict"})


class TheirFingerprinter:
    """Their seen set holds only fingerprints, so the job must go on making the same."""

    def fingerprint(self, request: Request) -> bytes:
        return bytes.fromhex(RFPDupeFilter.request_fingerprint(None, request))


def has_their_crawl(crawler: Crawler, connection: Connection) -> bool:
    def exists(client: Client) -> bool:
        return any(if_permitted(partial(client.exists, key)) for key in _their_keys(crawler))

    return connection.run(exists)


def _their_keys(crawler: Crawler) -> list[str]:
    """Those of the queue and of the seen set."""
    assert crawler.spider is not None
    return [
        (crawler.settings.get(name) or getattr(defaults, name)) % {"spider": crawler.spider.name}
        for name in ("SCHEDULER_QUEUE_KEY", "SCHEDULER_DUPEFILTER_KEY")
    ]


class Takeover:
    """It can be repeated, and run by several workers at once."""

    def __init__(self, crawler: Crawler, config: Config, backend: RedisBackend) -> None:
        assert crawler.spider is not None
        self._spider = crawler.spider
        self._settings = crawler.settings
        self._config = config
        self._backend = backend
        self._read = backend.shards.line.read
        self._queue, self._seen = _their_keys(crawler)
        exists = has_their_crawl(crawler, backend.shards.line.connection)
        self.is_theirs = (
            backend.metadata.set_default(FINGERPRINTS, THEIRS if exists else b"") == THEIRS
        )

    def run(self, frontier: Frontier, page_key: Callable[[Request], int]) -> None:
        backend, ranker, counts = self._backend, frontier.ranker, frontier.nodes.counts
        if not self.is_theirs or backend.metadata.get(_DONE):
            return
        for node, request in nodes_for(self._pending(), page_key, frontier.env.host_of):
            node.values = ranker.seed
            (node.score,) = ranker.scores([node])
            self._add(node, request)
        for fingerprint in self._scan("sscan", self._seen):
            key = key_of(bytes.fromhex(fingerprint.decode()))
            self._add(Node(key, key, state=State.DONE), None)
        backend.metadata.set(_DONE, b"yes")
        backend.commit()
        backend.nodes.duplicates.clear()
        logger.info(
            "Took over scrapy-redis's %s and %s: %d requests pending, %d more seen",
            *(self._queue, self._seen, counts[State.PENDING], counts[State.DONE]),
        )

    def _add(self, node: Node, request: Request | None) -> None:
        if not self._backend.nodes.add(node, request):
            raise StoreError(f"Cannot take over {node.url} without FRONTIER_REDIS_PICKLE=True.")
        if self._backend.shards.unsent >= BATCH:
            self._backend.commit()

    def _scan(self, command: str, key: str) -> Iterator[Any]:
        cursor = None
        while cursor != 0:
            cursor, found = self._read(methodcaller(command, key, cursor or 0, count=BATCH))
            yield from found

    def _pending(self) -> Iterator[Request]:
        is_list = self._read(lambda client: client.type(self._queue)) == b"list"
        start, command = 0, "lrange" if is_list else "zrange"
        while records := self._read(methodcaller(command, self._queue, start, start + BATCH - 1)):
            start += BATCH
            yield from map(self._request, records)

    def _request(self, record: bytes) -> Request:
        try:
            if serializer := self._settings.get("SCHEDULER_SERIALIZER"):
                serializer = (
                    import_module(serializer) if isinstance(serializer, str) else serializer
                )
            if serializer and "pickle" not in serializer.__name__:
                fields = serializer.loads(record)
            elif self._config.redis_pickle:
                fields = pickle.loads(record)
            else:
                fields = _DataUnpickler(io.BytesIO(record)).load()
            if "_class" in fields and not issubclass(typed.loaded_class(fields["_class"]), Request):
                raise TypeError(f"{fields['_class']} is not a Request class")
            return request_from_dict(fields, spider=self._spider)
        except Exception as error:
            raise StoreError(
                f"Cannot take over scrapy-redis's queue {self._queue}: {error}. It is unchanged. "
                "If it holds pickled objects that you trust, set FRONTIER_REDIS_PICKLE=True."
            ) from None


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        cls = typed.loaded_class(path)
        if module in _DATA_MODULES or path in _DATA_TYPES or typed.is_item_class(cls):
            return cls
        raise TypeError(f"{path} is not an item type")

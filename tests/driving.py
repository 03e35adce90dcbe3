"""Drive a frontier on any backend as a crawl does, but with no Scrapy engine."""

from scrapy import Spider

from scrapy_frontiers import clock
from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.memory.backend import MemoryBackend
from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.backends.redis.backend import RedisBackend
from scrapy_frontiers.backends.redis.connection import Connection
from scrapy_frontiers.backends.redis.shards import Shards
from scrapy_frontiers.backends.sqlite.backend import SqliteBackend
from scrapy_frontiers.config import Config
from scrapy_frontiers.frontier.environment import Environment
from scrapy_frontiers.frontier.frontier import Frontier
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.strategies.base import Strategy
from scrapy_frontiers.strategies.bundled import build_strategy


def open_sqlite(folder):
    return SqliteBackend(folder, RequestCodec(Spider("test")))


def open_redis(server, name="test", shards=1):
    connection = Connection(Config({"REDIS_URL": server.url}))
    layout.create(connection, name, shards)
    codec = RequestCodec(Spider("test"), is_trusted=False)
    return RedisBackend(Shards(connection, name, lease_seconds=20), codec)


class Driver(Environment):
    def __init__(self, backend, strategy=Strategy, **settings):
        config = Config.from_settings({"FRONTIER_POLITENESS": False, **settings})
        self.backend = backend or MemoryBackend(keeps_requests=config.continuous)
        self.frontier = Frontier(config, build_strategy(strategy, config), self.backend, self)
        self.nodes, self.dispatcher = self.frontier.nodes, self.frontier.dispatcher
        if self.backend.shared:
            self.dispatcher.join()

    def commit(self):
        self.dispatcher.flush()
        if self.backend.shared:
            self.dispatcher.exchange(0)

    def lease(self):
        """The download takes no time, so its slot is free again at once."""
        if self.backend.shared:
            self.dispatcher.exchange(1)
        if visit := self.frontier.lease(clock.now()):
            self.dispatcher.hosts.release(visit.node.host, None)
        return visit

    def finish(self, visit):
        self.frontier.finish(visit, *visit.take_page(final=True))

    def all_nodes(self):
        return [node for batch in self.nodes.scan(set(State)) for node in batch]


def snapshot(redis, prefix):
    """Gives a function that takes a shard back to this moment, as a failover may."""
    client, pattern = redis.client, f"{prefix}*"
    dumps = {key: client.dump(key) for key in client.keys(pattern)}

    def go_back():
        client.delete(*client.keys(pattern))
        for key, dump in dumps.items():
            client.restore(key, 0, dump)

    return go_back

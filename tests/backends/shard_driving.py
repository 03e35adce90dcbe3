"""Drive a worker of a job with three shards, with no Scrapy engine."""

from scrapy import Request

from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.model.keys import page_keys
from scrapy_frontiers.model.placement import Placement
from scrapy_frontiers.model.visits import Filtering
from scrapy_frontiers.strategies.base import Strategy
from tests.crawling import wait_until
from tests.driving import Driver, open_redis

SHARDS = 3
PREFIXES = layout.prefixes("test", SHARDS)
#: One in each shard, in order.
HOSTS = "c", "127.0.0.1", "b"
key_of = Placement(SHARDS).page_keys(page_keys(None))


class Backlinks(Strategy):
    merges = ("add",)

    def seed(self):
        return 0

    def offers(self, page):
        return [1] * len(page.links)


class Worker(Driver):
    def __init__(self, redis, **settings):
        super().__init__(open_redis(redis, shards=SHARDS), Backlinks, **settings)
        self.dispatcher.run.is_seeding = False
        self.frontier.ranker.strategy.credits_fetched = True  # as under OPIC
        self._redis = redis

    def seed(self, url):
        request = Request(url)
        self.frontier.admission.add_root(request, key_of(request), Filtering.BY_STORE, is_seed=True)
        self.backend.commit()

    def lease(self):
        self.dispatcher.flush()
        return super().lease()

    def next_visit(self):
        return next(filter(None, (self.lease() for _ in range(4 * SHARDS))), None)

    def crawl(self, visit, links):
        """Its messages stay in the outbox."""
        for request in map(Request, links):
            self.frontier.admission.discover(visit, request, key_of(request), Filtering.BY_STORE)
        with self.backend.yielded_by(visit.node):
            self.backend.logs.append(["items"], visit.node.url.encode())
        self.finish(visit)
        self.backend.seal()
        self.backend.sync()

    def finish_the_crawl(self):
        """Give the URLs that it has fetched, once the job has ended."""
        urls = []

        def has_ended():
            if visit := self.lease():
                urls.append(visit.node.url)
                self.crawl(visit, [])
            return not (visit or self.dispatcher.has_work(0))

        wait_until(has_ended)
        return sorted(urls)

    def die(self):
        self.backend.shards._heartbeat.stop()
        for prefix in PREFIXES:
            self._redis.client.zadd(f"{prefix}workers", {self.backend.worker: 0})

    def backlinks(self):
        self.backend.commit()
        return {node.url: node.values[0] for node in self.all_nodes()}

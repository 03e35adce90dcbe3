"""Messages between shards: through deaths, lost replies, and shards that go back in time."""

import random
from collections import Counter

import pytest
from redis.crc import key_slot
from scrapy import Request

from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.errors import StoreError, UnavailableError
from scrapy_frontiers.model.keys import page_keys
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.model.placement import Placement, domains_above, site_of
from scrapy_frontiers.model.visits import Filtering
from scrapy_frontiers.strategies.base import Strategy
from tests.crawling import wait_until
from tests.driving import Driver, open_redis, snapshot

pytestmark = pytest.mark.once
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


def test_hosts_and_keys_are_placed_as_in_stored_jobs():
    assert list(map(Placement(SHARDS).of_host, HOSTS)) == [0, 1, 2]
    assert PREFIXES == ["{test}:", "{test/909}:shard1:", "{test/5897}:shard2:"]
    assert key_of(Request("http://a/")) == -3371349287065238123


@pytest.mark.parametrize(
    ("host", "site", "above"),
    [
        ("WWW.Shop.test:8080", "shop.test", []),
        (".shop.test", "shop.test", []),
        ("cdn.www.shop.test", "shop.test", []),
        ("a.api.shop.test", "a.api.shop.test", ["api.shop.test", "shop.test"]),
        ("localhost.local", "localhost", []),  # a cookie jar's name for it
        ("10.1.2.3", "10.1.2.3", []),
        ("[::1]:80", "::1", []),
        ("[::1]", "::1", []),
        ("::1", "::1", []),
    ],
)
def test_a_host_and_its_cookies_have_one_site(host, site, above):
    assert (site_of(host), domains_above(host)) == (site, above)


@pytest.mark.parametrize(("shards", "servers"), [(2, 2), (8, 8), (12, 4), (256, 16)])
def test_servers_with_equal_ranges_get_equally_many_shards(shards, servers):
    slots = [key_slot(f"{prefix}job".encode()) for prefix in layout.prefixes("x:frontier", shards)]
    assert set(Counter(slot * servers // 16384 for slot in slots).values()) == {shards // servers}


@pytest.fixture
def sender(redis):
    """It has finished a page of shard 1 that links to shard 2, and has not delivered the link."""
    worker = Worker(redis)
    worker.seed("http://127.0.0.1/")
    visit = worker.next_visit()
    worker.before = [snapshot(redis, prefix) for prefix in PREFIXES]
    worker.crawl(visit, ["http://b/"])
    return worker


EXPECTED = {"http://127.0.0.1/": 0, "http://b/": 1}


def test_a_parcel_whose_carrier_died_counts_once(redis, sender):
    sender.backend.relay._report = lambda sources: None
    sender.backend.relay.carry([1])
    sender.die()
    heir = Worker(redis)
    assert heir.backlinks() == EXPECTED
    assert [entry.data for entry in heir.backend.logs.scan("items")] == [b"http://127.0.0.1/"]


def test_a_shard_that_has_forgotten_a_link_gets_it_again(redis, sender):
    sender.backend.deliver_all()
    sender.before[2]()
    assert sender.next_visit().request.url == "http://b/"
    assert sender.backlinks() == EXPECTED


def test_a_page_that_its_shard_has_forgotten_does_not_count_twice(redis, sender):
    sender.backend.deliver_all()
    sender.before[1]()
    visits = {visit.node.url: visit for visit in (sender.next_visit(), sender.next_visit())}
    sender.crawl(visits["http://127.0.0.1/"], ["http://b/", "http://b/new"])
    assert sender.backlinks().keys() == {*EXPECTED, "http://b/new"}
    assert sender.backlinks()["http://b/"] == 1


def test_old_messages_are_deleted_and_their_loss_is_an_error(redis, sender):
    routes, outbox = (f"{PREFIXES[1]}{name}" for name in ("routes", "outbox:2"))
    for number in range(4):
        sender.backend.deliver_all()
        redis.client.hset(routes, 2, redis.client.hget(routes, 2)[:-8] + bytes(8))  # long ago
        sender.seed(f"http://127.0.0.1/{number}")
        while (visit := sender.next_visit()).node.host == "b":
            sender.crawl(visit, [])
        sender.crawl(visit, [f"http://b/{number}"])
    sender.backend.deliver_all()
    assert redis.client.zcard(outbox) == 2
    sender.before[2]()
    with pytest.raises(StoreError, match="Shard 2 of the job has gone back"):
        sender.backend.deliver_all()
    sender.backend.deliver_all()
    assert "http://b/3" in sender.backlinks()


@pytest.mark.parametrize("trouble", ["death", "failover"])
def test_a_page_runs_again_for_a_request_that_only_a_worker_had(redis, trouble):
    worker = Worker(redis)
    worker.seed("http://127.0.0.1/")
    parent, go_back = worker.next_visit(), snapshot(redis, PREFIXES[2])
    link = Request("http://b/", callback=lambda response: None)
    worker.frontier.admission.discover(parent, link, key_of(link), Filtering.BY_STORE)
    worker.crawl(parent, [])
    if trouble == "failover":
        worker.crawl(worker.next_visit(), [])
        go_back()
    else:  # the parent's shard is the first to notice, so the link still seems to be in flight
        redis.client.zadd(f"{PREFIXES[1]}workers", {worker.backend.worker: 0})
        heir = Worker(redis)
        heir.crawl(heir.next_visit(), [link.url])
        heir.backend.commit()
        heir.die()
    worker.die()
    assert Worker(redis).next_visit().node.url == parent.node.url


def test_the_end_waits_for_a_link_on_its_way(redis, sender):
    watcher = Worker(redis)
    watcher.backend.relay.carry = lambda sources: set()
    for _ in range(5):
        watcher.dispatcher.exchange(0)
        assert watcher.dispatcher.fleet_has_work
    sender.crawl(sender.next_visit(), [])
    for _ in range(10):
        sender.dispatcher.exchange(1)
        watcher.dispatcher.exchange(0)
    assert not watcher.dispatcher.fleet_has_work


def test_a_shard_that_has_forgotten_the_whole_run_gets_its_start_requests_again(redis):
    open_redis(redis, shards=SHARDS)
    go_back = [snapshot(redis, prefix) for prefix in PREFIXES[1:]]
    worker = Worker(redis)
    worker.seed("http://b/")
    for each in go_back:
        each()
    assert worker.finish_the_crawl() == ["http://b/"]


def test_the_end_waits_for_a_slot_that_a_dead_worker_holds(redis):
    worker, heir = (Worker(redis, FRONTIER_POLITENESS=True) for _ in range(2))
    worker.seed("http://b/1")
    worker.seed("http://b/2")
    worker.crawl(worker.next_visit(), [])  # the slot would go back with the next exchange
    assert heir.next_visit() is None
    worker.die()
    assert heir.finish_the_crawl() == ["http://b/2"]


def test_a_paused_host_does_not_keep_the_last_pages_of_the_budget(redis):
    worker = Worker(redis, FRONTIER_MAX_PAGES=1)
    worker.backend.shards.call_one(2, ("host", "b", 0, 0, "", 0, -1e9, 600))
    worker.seed("http://b/")
    assert worker.next_visit() is None
    worker.seed("http://c/")
    wait_until(lambda: worker.lease())
    assert worker.nodes.find(key_of(Request("http://c/"))).state is State.LEASED


def test_a_failover_commits_no_page_of_another_shard_before_its_checkpoint(redis):
    worker = Worker(redis)
    worker.seed("http://b/")
    worker.seed("http://127.0.0.1/")
    go_back = snapshot(redis, PREFIXES[1])
    visits = {visit.node.host: visit for visit in (worker.next_visit(), worker.next_visit())}
    worker.finish(visits["b"])
    go_back()
    assert worker.backend.exchange({1: []})[1].is_behind
    worker.backend.commit()
    assert worker.nodes.counts[State.DONE] == 0


def test_a_claim_that_is_sent_after_a_failover_is_not_held_for_ever(redis):
    worker = Worker(redis)
    worker.seed("http://127.0.0.1/")
    go_back, visit = snapshot(redis, PREFIXES[1]), worker.next_visit()
    link = Request("http://b/", callback=lambda response: None)
    worker.frontier.admission.discover(visit, link, key_of(link), Filtering.BY_STORE)
    worker.finish(visit)
    go_back()
    assert worker.backend.exchange({1: []})[1].is_behind
    assert set(worker.finish_the_crawl()) == {"http://127.0.0.1/"}


def test_links_from_another_shard_add_up_to_the_least_score(redis):
    worker = Worker(redis, FRONTIER_MIN_SCORE=2)
    for number in range(2):
        worker.seed(f"http://c/{number}")
        worker.crawl(worker.next_visit(), ["http://b/"])
        worker.backend.commit()
    assert worker.finish_the_crawl() == ["http://b/"]


@pytest.mark.parametrize("seed", range(6))
def test_each_link_counts_once_whatever_fails(redis, seed):
    dice = random.Random(seed)
    urls = [f"http://{HOSTS[n % SHARDS]}/{n}" for n in range(45)]
    links = {url: {urls[(n + 1) % 45], *dice.sample(urls[1:], 3)} for n, url in enumerate(urls)}
    links = {url: sorted(targets - {url, urls[0]}) for url, targets in links.items()}
    workers, snapshots = [Worker(redis), Worker(redis)], []
    workers[0].seed(urls[0])
    for step in range(100_000):
        worker, trouble = dice.choice(workers), dice.random() if step < 120 else 1
        if trouble < 0.03:
            worker.die()
            workers[workers.index(worker)] = Worker(redis)
        elif trouble < 0.15 and not snapshots:
            snapshots.append(snapshot(redis, dice.choice(PREFIXES)))
        elif trouble < 0.2 and snapshots:
            snapshots.pop()()
        elif visit := worker.lease():
            worker.crawl(visit, links[visit.node.url])
        elif step > 120 and not worker.dispatcher.fleet_has_work:
            break
    backlinks = Counter(url for targets in links.values() for url in targets)
    assert worker.backlinks() == {url: backlinks[url] for url in urls}
    assert +worker.nodes.counts == {State.DONE: len(urls)}
    assert {entry.data.decode() for entry in worker.backend.logs.scan("items")} == set(urls)


def test_emptying_all_outboxes_takes_calls_for_each_shard_and_not_for_each_pair(redis):
    size, rounds = 24, 25
    backend = open_redis(redis, shards=size)
    shards = backend.shards
    for _ in range(rounds):
        for source in range(size):
            with shards.through(source):
                for target in range(size):
                    shards.stage(target, "count", "test", "messages", 1)
        backend.seal()
        backend.sync()
    redis.client.config_resetstat()
    backend.commit()
    assert redis.client.info("commandstats")["cmdstat_evalsha"]["calls"] < 8 * size
    counts = [int(redis.client.hget(f"{each.prefix}table:test", "messages")) for each in shards]
    assert counts == [size * rounds] * size
    assert not any(shards.call_one(each.shard).backlog for each in shards)
    backend.close()


def test_a_lost_request_is_made_again_by_the_worker_that_had_finished_it(redis):
    first = Worker(redis)
    root, link = (f"http://{HOSTS[0]}/{name}" for name in ("root", "link"))

    def crawl_root():
        visit, request = first.next_visit(), Request(link, lambda response: None)
        first.frontier.admission.discover(visit, request, key_of(request), Filtering.BY_STORE)
        first.crawl(visit, [])
        return first.finish_the_crawl()

    first.seed(root)
    assert crawl_root() == [link]
    other = Worker(redis)
    other.frontier.run_again(key_of(Request(link)))
    other.backend.commit()
    other.backend.close()
    assert crawl_root() == [link]


def test_a_lost_request_is_made_again_through_a_parent_that_is_deeper_than_itself(redis):
    worker = Worker(redis)
    root, *detour, parent, child = (f"http://{HOSTS[0]}/{name}" for name in "rabpc")

    def follow(urls):
        for url in urls:
            request = Request(url, (lambda response: None) if url in (parent, child) else None)
            visit = worker.next_visit()
            worker.frontier.admission.discover(visit, request, key_of(request), Filtering.BY_STORE)
            worker.crawl(visit, [])
        assert worker.finish_the_crawl() == urls[-1:]

    worker.seed(root)
    follow([parent, child])
    worker.frontier.run_again(key_of(Request(parent)))
    follow([*detour, parent])
    worker.frontier.run_again(key_of(Request(child)))
    assert worker.finish_the_crawl() == detour[-1:]


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_worker_that_slept_through_a_failover_forgets_what_it_has_read(redis, has_committed):
    """It has lost no write of its own, and its client connects again without an error."""
    writer = Worker(redis)
    writer.seed("http://b/")
    go_back = snapshot(redis, PREFIXES[2])
    writer.crawl(writer.next_visit(), ["http://b/link"])
    assert writer.finish_the_crawl() == ["http://b/link"]
    reader = Worker(redis)
    writer.backend.close()
    assert reader.nodes.find(key_of(Request("http://b/link"))).state is State.DONE
    if has_committed:
        reader.backend.commit()
    go_back()
    redis.client.client_kill_filter(_type="normal")
    reader.crawl(reader.next_visit(), ["http://b/link"])
    assert reader.finish_the_crawl() == ["http://b/link"]


def test_a_worker_hears_of_a_failover_even_if_the_first_reply_is_lost(redis, monkeypatch):
    worker = Worker(redis)
    worker.seed("http://b/")
    go_back, visit = snapshot(redis, PREFIXES[2]), worker.next_visit()
    go_back()
    line = worker.backend.shards.line
    evaluate = line.connection.evaluate
    with monkeypatch.context() as patch:
        patch.setattr(line.connection, "evaluate", lambda *call: evaluate(*call) and [OSError()])
        with pytest.raises(UnavailableError):
            worker.backend.exchange({2: []})
    wait_until(lambda: not line.is_down)
    assert worker.dispatcher.holds(visit.node)
    assert [worker.backend.exchange({2: []})[2].is_behind for _ in range(2)] == [1, 0]
    assert not worker.dispatcher.holds(visit.node)


def test_a_busy_worker_reads_only_its_own_shards(redis):
    workers = [Worker(redis) for _ in range(2)]
    for host in HOSTS:
        for number in range(30):
            workers[0].seed(f"http://{host}/{number}")
    shards = workers[1].backend.shards
    for _ in range(20):
        workers[1].dispatcher.run._called_at = 0.0  # it is time to report to the first shard
        assert workers[1].lease()
    assert set(shards.followed) == set(shards.own) == {1}

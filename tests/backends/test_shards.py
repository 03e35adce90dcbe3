"""Messages between shards: through deaths, lost replies, and shards that go back in time."""

import random
from collections import Counter

import pytest

from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.model.nodes import State
from tests.backends.shard_driving import HOSTS, PREFIXES, SHARDS, Worker
from tests.driving import open_redis, snapshot

pytestmark = pytest.mark.once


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

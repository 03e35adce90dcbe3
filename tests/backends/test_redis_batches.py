"""Batches of changes on Redis: from several workers, late, repeated, or failing half way."""

from contextlib import suppress
from functools import partial

import pytest
from scrapy import Request

from scrapy_frontiers.errors import StoreError, UnavailableError
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.model.visits import Filtering
from scrapy_frontiers.strategies.base import Strategy
from tests.backends.test_contract import add
from tests.crawling import wait_until
from tests.driving import Driver, open_redis

pytestmark = pytest.mark.once


class Three(Strategy):
    merges = ("add", "min", "max")

    def offers(self, page):
        return [(1, 1, 1)] * len(page.links)


def test_offers_from_two_workers_both_count(redis):
    first, second = (Driver(open_redis(redis), Three) for _ in range(2))
    add(first, 1, values=(1.0, 5.0, 5.0))
    read = [job.nodes.find(1) for job in (first, second)]
    for job, node, values in zip(
        (first, second), read, [(3.0, 4.0, 5.0), (1.5, 5.0, 6.0)], strict=True
    ):
        node.values = values
        job.nodes.update([node], [0.0])
        job.commit()
    add(second, 1, values=(0.25, 9.0, 0.0))
    assert first.nodes.find(1).values == (3.75, 4.0, 6.0)
    assert [request.url for request in second.nodes.duplicates] == ["http://a/1"]


def test_a_late_acknowledgement_changes_nothing(redis):
    late, other = (Driver(open_redis(redis), Three) for _ in range(2))
    add(late, 1, values=(0.0, 0.0, 0.0))
    visit = late.lease()
    visit.fail("too late")
    redis.client.zadd("{test}:workers", {late.backend.worker: 0})  # its time is up
    for job, leased in [(other, other.lease()), (late, visit)]:
        job.frontier.admission.discover(leased, Request("http://a/2"), 2, Filtering.BY_STORE)
        job.finish(leased)
        job.commit()
    assert (other.nodes.find(1).state, other.nodes.find(2).values) == (State.DONE, (1, 1, 1))


def test_a_batch_whose_reply_was_lost_counts_once(redis):
    job = Driver(open_redis(redis))
    session = job.backend.shards.first
    add(job, 1)
    job.backend.metadata.increment("group", "name")
    job.dispatcher.flush()
    batch = [("batch", session._batches + 1), *session.sealed]
    job.backend.shards.send({0: [("lease", 1, 1, 1, "")]})
    session.in_doubt, session.needs_reconciling = batch, True
    job.commit()
    assert job.backend.metadata.counters("group") == {"name": 1}
    assert job.nodes.find(1).state is State.PENDING


def test_a_lease_is_not_lost_when_the_client_repeats_a_call_by_itself(redis, monkeypatch):
    """A cluster's pipeline does that after a connection has broken."""
    job = Driver(open_redis(redis))
    add(job, 1)
    connection = job.backend.shards.line.connection
    evaluate = connection.evaluate
    with monkeypatch.context() as patch:
        patch.setattr(connection, "evaluate", lambda *call: evaluate(*call) and evaluate(*call))
        with pytest.raises(UnavailableError):
            job.lease()
    wait_until(lambda: not job.backend.shards.line.is_down)
    assert job.lease().node.key == 1


def contents(client):
    readers = {
        b"hash": client.hgetall,
        b"set": client.smembers,
        b"zset": partial(client.zrange, start=0, end=-1, withscores=True),
        b"stream": client.xrange,
    }
    found = {key: readers[client.type(key)](key) for key in client.scan_iter()}
    found[b"{test}:job"].pop(b"visits", None)  # a stream's ids are not used again
    return {key: value for key, value in found.items() if value}


@pytest.mark.parametrize("key", ["queue:b", "pages", "visits", "table:totals", "ready", "waiting"])
def test_a_batch_that_fails_half_way_changes_nothing_and_can_be_repeated(redis, key):
    job = Driver(open_redis(redis), Three)
    add(job, 1, values=(0.0, 0.0, 0.0))
    visit = job.lease()
    for page, url in [(2, "http://a/2"), (3, "http://b/3")]:
        job.frontier.admission.discover(visit, Request(url), page, Filtering.BY_STORE)
    job.finish(visit)
    before = contents(redis.client)
    redis.client.set(f"{{test}}:{key}", "of the wrong type")
    with pytest.raises(StoreError, match="WRONGTYPE"):
        job.commit()
    redis.client.delete(f"{{test}}:{key}")
    assert contents(redis.client) == before
    job.commit()
    assert +job.nodes.counts == {State.DONE: 1, State.PENDING: 2}
    assert {job.lease().node.values for _ in range(2)} == {(1, 1, 1)}
    assert job.backend.metadata.counters(TOTALS) == {"fetched": 1}


def test_workers_that_start_at_once_each_run_the_start_chain(redis):
    workers = [Driver(open_redis(redis), FRONTIER_START_CHAIN=2) for _ in range(2)]
    for job in workers:  # neither has heard of the other's request
        job.frontier.admission.add_root(Request("http://a/1"), 1, Filtering.NONE, is_seed=True)
    for job in workers:
        job.commit()
    for job in workers:
        login = job.lease()
        job.frontier.admission.discover(login, Request("http://a/2"), 2, Filtering.BY_STORE)
        job.finish(login)
    for job in workers:
        job.commit()
    assert [job.lease().request.url for job in workers] == ["http://a/2"] * 2


def test_a_reader_that_lags_misses_nothing_of_the_journal(redis):
    reader, writer = (Driver(open_redis(redis)) for _ in range(2))
    seen, entries = [], [b"%d" % n for n in range(500)]
    reader.backend.journal.watch(lambda shard, entry: seen.append(entry))
    reader.commit()
    for entry in entries:
        writer.backend.journal.append(0, entry)
    writer.commit()
    reader.commit()
    assert seen == entries


def test_a_page_is_not_done_if_redis_has_forgotten_its_links(redis):
    job = Driver(open_redis(redis))
    add(job, 1)
    visit = job.lease()
    redis.client.save()
    add(job, 2, parent=1)
    redis.kill()
    redis.start()
    job.finish(visit)
    for _ in range(3):
        with suppress(UnavailableError):
            job.commit()
    assert (job.nodes.find(1).state, job.nodes.find(2)) == (State.PENDING, None)

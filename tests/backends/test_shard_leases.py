"""Leases on several shards: who gets them, and what becomes of them after a death or a failover."""

import pytest
from scrapy import Request

from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.model.visits import Filtering
from tests.backends.shard_driving import HOSTS, PREFIXES, SHARDS, Worker, key_of
from tests.crawling import wait_until
from tests.driving import open_redis, snapshot

pytestmark = pytest.mark.once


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

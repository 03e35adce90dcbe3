"""Jobs on Kvrocks, which speaks the protocol of Redis and keeps its data on disk."""

import threading

import psutil
import pytest

from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.model.nodes import Node, State
from tests.crawling import wait_until
from tests.driving import open_redis
from tests.fleet.test_fleet import delivered, start_together
from tests.fleet.webs import web

pytestmark = pytest.mark.once


@pytest.fixture
def kvrocks(start_redis):
    return start_redis(program="kvrocks")


@pytest.mark.parametrize("shards", [1, 3])
def test_a_killed_worker_and_a_killed_server_lose_nothing(scrapy, site, kvrocks, any_host, shards):
    options = {
        "seeds": web(site, 10, 15, seconds=0.02),
        "FRONTIER_REDIS_SHARDS": shards,
        **any_host,
    }
    killed, survivor = start_together(scrapy, kvrocks, 2, "AStar", CONCURRENT_REQUESTS=4, **options)
    scrapy.until(survivor, lambda: len(site.hits) > 50)
    killed.kill()
    scrapy.until(survivor, lambda: len(site.hits) > 120)
    kvrocks.kill()
    kvrocks.start()
    result = scrapy.wait(survivor)
    assert (result.errors, result.stats["finish_reason"]) == ([], "finished")
    assert delivered(scrapy) == sorted(site.pages)


def test_a_server_that_dies_within_a_batch_keeps_all_of_it_or_nothing(kvrocks):
    backend = open_redis(kvrocks)
    for key in range(20_000):
        backend.nodes.add(Node(key, key, f"http://a/{key}", "a", State.DONE), None)

    def kill_once_it_is_busy():
        before = psutil.Process(kvrocks.process.pid).cpu_times().user
        wait_until(lambda: psutil.Process(kvrocks.process.pid).cpu_times().user > before + 0.1)
        kvrocks.kill()

    (killer := threading.Thread(target=kill_once_it_is_busy)).start()
    with pytest.raises(UnavailableError):
        backend.commit()
    killer.join()
    kvrocks.start()
    assert kvrocks.client.hlen("{test}:nodes") in {0, 20_000}

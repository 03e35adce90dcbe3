"""A job on a real Redis Cluster, while workers die, a slot moves and a server fails over."""

import os
import random
import re
import time

import pytest

from benchmarks.cluster import Cluster, wait_for
from scrapy_frontiers.backends.redis import layout
from tests.fleet.test_fleet import delivered
from tests.fleet.webs import web

pytestmark = pytest.mark.once
SHARDS = 6


def began_in_an_outage(result):
    """Such a worker says so, and ends."""
    outages = [bool(re.search("Cannot reach Redis|is moving a slot", e)) for e in result.errors]
    return (result.status, result.items, outages) == (1, [], [True])


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLUSTER_SEEDS", 1))))
def test_no_page_and_no_item_is_lost(scrapy, site, any_host, tmp_path, seed):
    dice = random.Random(seed)
    order = dice.choice(["BreadthFirst", "OPIC", "AdaptiveAStar"])
    spider = dice.choice(["links", "links", "lambdas"])
    options = {"seeds": web(site, 24, 14, seed, seconds=0.03), "CONCURRENT_REQUESTS": 4, **any_host}
    with Cluster(tmp_path / "cluster", 3) as cluster:
        slots = [cluster.slot_of(f"{p}job") for p in layout.prefixes(f"{spider}:frontier", SHARDS)]
        master = cluster.owner_of(dice.choice(slots))
        replica = cluster.add_replica(master)
        options |= {"FRONTIER_STORE": "redis", "FRONTIER_REDIS_SHARDS": SHARDS}
        options["ITEM_PIPELINES"] = {"tests.project.parts.DropRepeats": 0} if seed % 2 else {}

        def start():
            feed = dice.choice(["items.jsonl", f"items{dice.random()}.jsonl"])
            return scrapy.start(order, spider, args=["-o", feed], REDIS_URL=cluster.url, **options)

        def go_on(pages):
            goal, deadline = len(site.hits) + pages, time.monotonic() + 10
            wait_for(lambda: len(site.hits) >= goal or time.monotonic() > deadline)
            assert len(set(site.paths)) < len(site.pages), "the crawl has outrun the troubles"

        def kill_a_worker():
            workers.pop(dice.randrange(len(workers))).kill()
            workers.append(start())

        def move_a_slot_to_a_new_server():
            with site.held_back():  # the servers may need longer to meet than the crawl to end
                server = cluster.add_server()
            cluster.move_slot(dice.choice(slots), server, seconds_for_a_key=0.01)

        def fail_over():
            cluster.fail_over(master, replica, lambda: go_on(dice.randrange(20, 60)))

        workers = [start() for _ in range(3)]
        troubles = [kill_a_worker, kill_a_worker, move_a_slot_to_a_new_server, fail_over]
        for trouble in dice.sample(troubles, len(troubles)):
            go_on(dice.randrange(20, 60))
            trouble()
        results = [scrapy.wait(worker) for worker in workers]
        status = scrapy.frontier("status", "--json", FRONTIER_STORE="redis", REDIS_URL=cluster.url)
    assert all(
        (each.status, each.errors) == (0, []) or began_in_an_outage(each) for each in results
    )
    assert set(site.paths) == set(delivered(scrapy)) == set(site.pages)
    assert (status["done"], status["pending"]) == (len(site.pages), 0)

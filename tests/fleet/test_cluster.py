"""A job on a real Redis Cluster, while workers die, a slot moves and a server fails over."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from scrapy.settings import Settings

from benchmarks.cluster import Cluster, wait_for
from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.cli.jobs import find_job
from scrapy_frontiers.model.nodes import State
from tests.fleet.test_fleet import delivered
from tests.fleet.webs import web
from tests.server import tree

pytestmark = pytest.mark.once
SHARDS = 6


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
        url = next(server.url for server in cluster.servers if server is not master)
        job = {"FRONTIER_STORE": "redis", "REDIS_URL": url}
        options |= job | {"FRONTIER_REDIS_SHARDS": SHARDS}
        options["ITEM_PIPELINES"] = {"tests.project.parts.DropRepeats": 0} if seed % 2 else {}

        def start():
            feed = dice.choice(["items.jsonl", f"items{dice.random()}.jsonl"])
            return scrapy.start(order, spider, args=["-o", feed], **options)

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
        status = scrapy.frontier("status", "--json", **job)
        with find_job(Settings(job), None) as stored:
            nodes = {n.key: n for batch in stored.backend.nodes.scan(set(State)) for n in batch}
    assert [(each.status, each.errors) for each in results] == [(0, [])] * 3
    assert set(site.paths) == set(delivered(scrapy)) == set(site.pages)
    unfinished = [(n, nodes.get(n.parent)) for n in nodes.values() if n.state is not State.DONE]
    assert not unfinished, unfinished
    assert (status["done"], status["pending"]) == (len(site.pages), 0)


def test_a_worker_and_a_command_that_start_while_a_slot_moves_wait_for_it(scrapy, site, tmp_path):
    site.pages = tree(10)
    with Cluster(tmp_path / "cluster", 2) as cluster:
        job = {"FRONTIER_STORE": "redis", "REDIS_URL": cluster.url}
        scrapy("BreadthFirst", seeds="/0", FRONTIER_MAX_PAGES=3, **job)
        slot = cluster.slot_of("{links:frontier}:job")
        (target,) = set(cluster.servers) - {cluster.owner_of(slot)}
        with ThreadPoolExecutor() as pool:
            pool.submit(cluster.move_slot, slot, target, seconds_for_a_key=0.4)
            status = pool.submit(scrapy.frontier, "status", "--json", **job)
            result = scrapy("BreadthFirst", seeds="/0", **job)
    assert "Waiting for up to 30 seconds" in result.log
    assert status.result()["done"] >= 3
    assert sorted(site.paths) == sorted(site.pages)

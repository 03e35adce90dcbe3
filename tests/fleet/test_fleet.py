"""Several workers on one job in a real Redis."""

import itertools
import json
import signal
import time
from collections import Counter

import pytest
from scrapy.settings import Settings

from scrapy_frontiers.cli.jobs import find_job
from scrapy_frontiers.model.nodes import State
from tests.crawling import ALGORITHMS
from tests.driving import Driver, open_redis
from tests.server import Reply, html, in_turn, redirect, tagged, tree


@pytest.fixture
def fleet(scrapy, redis):
    """Runs workers to their end. None gets a page before all have joined."""

    def run(size, order, spider="links", **options):
        workers = start_together(scrapy, redis, size, order, spider, **options)
        results = [scrapy.wait(worker) for worker in workers]
        assert [(r.status, r.errors) for r in results] == [(0, [])] * size, [r.log for r in results]
        return results

    return run


def start_together(scrapy, redis, size, order, spider="links", **options):
    def crowd():
        return sum(map(redis.client.zcard, redis.client.keys("*}:workers")))

    with scrapy.site.held_back():
        workers = [
            scrapy.start(order, spider, args=["-o", f"items{n}.jsonl"], **redis.settings | options)
            for n in range(size)
        ]
        scrapy.until(workers[0], lambda: crowd() == size)
    return workers


def delivered(scrapy):
    lines = (line for file in scrapy.folder.glob("items*.jsonl") for line in file.open())
    return sorted(json.loads(line)["path"] for line in lines if line.endswith("\n"))


def slowly(pages, seconds=0.01):
    return {path: Reply(body, seconds=seconds) for path, body in pages.items()}


@pytest.mark.parametrize("order", ALGORITHMS)
@pytest.mark.once
def test_one_worker_keeps_each_algorithms_order(scrapy, site, redis, order):
    site.pages = {
        f"/{n}": html(
            *((f"/{(n * k + k) % 30}", "owl" * (k % 2)) for k in (2, 3, 7)), text="owl " * (n % 3)
        )
        for n in range(30)
    }
    options = {"seeds": "/0", "CONCURRENT_REQUESTS": 1, "FRONTIER_TOPIC": "owl", "items": "[369]"}
    alone = scrapy(order, JOBDIR="job", **options).items, site.paths
    site.forget()
    assert (scrapy(order, **options, **redis.settings).items, site.paths) == alone


@pytest.mark.parametrize("order", ["OPIC", "PageRank", "AdaptiveAStar"])
@pytest.mark.once
def test_workers_share_a_crawl(scrapy, site, redis, fleet, order):
    site.pages = slowly(
        {f"/{n}": html(*(f"/{(n * k + 1) % 300}" for k in range(1, 6))) for n in range(300)}
    )
    site.pages |= {"/": html("/0", "/moved", "/moved-too"), "/moved": redirect("/7")}
    site.pages["/moved-too"] = redirect("/7")
    results = fleet(3, order, CONCURRENT_REQUESTS=3)
    assert sorted(site.paths) == sorted(site.pages)
    assert len(delivered(scrapy)) == 301
    assert all(result.items for result in results)
    assert max(result.stats["frontier/fetched"] for result in results) == 301
    if order == "OPIC":
        with find_job(Settings(redis.settings), None) as job:
            values = [node.values for batch in job.backend.nodes.scan(set(State)) for node in batch]
        assert sum(cash + virtual for cash, _, virtual in values) == pytest.approx(1)
    assert "has already finished" in scrapy(order, **redis.settings).log
    assert site.paths[len(site.pages) :] == ["/"]


def test_every_kind_of_request_runs_as_under_scrapy(scrapy, site, redis):
    site.pages = {"/": html("/a"), "/missing": Reply(status=404)}
    site.fallback = lambda hit: Reply(hit.body or b"text")
    runs = [
        scrapy(None, "everything", check=False),
        scrapy("AStar", "everything", check=False, **redis.settings),
    ]
    stock, ours = (sorted(json.dumps(item, sort_keys=True) for item in run.items) for run in runs)
    assert ours == stock


def test_one_politeness_for_the_fleet(site, fleet):
    site.pages = tree(16) | {"/robots.txt": "User-agent: *\nCrawl-delay: 0.15"}
    site.pages["/3"] = in_turn(Reply(status=429, headers={"Retry-After": 1}), "text")
    fleet(3, "BreadthFirst", seeds="/0", ROBOTSTXT_OBEY=True, DOWNLOAD_DELAY=0.05)
    hits = [hit for hit in site.hits[2:] if hit.path != "/robots.txt"]
    gaps = {(a.path, a.number): b.time - a.time for a, b in itertools.pairwise(hits)}
    assert min(gaps.values()) > 0.1
    assert gaps["/3", 1] > 1


@pytest.mark.once
def test_concurrency_and_budgets_hold_across_the_fleet(scrapy, site, redis, fleet):
    site.pages = slowly(tree(200), 0.03)
    results = fleet(3, "AStar", seeds="/0", CONCURRENT_REQUESTS_PER_DOMAIN=2, FRONTIER_MAX_PAGES=60)
    assert (len(site.hits), site.most_at_once) == (60, 2)
    assert {result.stats["finish_reason"] for result in results} == {"frontier_max_pages"}
    for total in (70, 80):
        scrapy("AStar", seeds="/0", FRONTIER_MAX_PAGES_PER_HOST=10, **redis.settings)
        assert len(set(site.paths)) == len(site.paths) == total


def test_two_kills_and_a_restart_of_redis_lose_nothing(scrapy, site, start_redis):
    redis = start_redis("--appendonly", "yes")
    site.pages = slowly(tree(700))
    workers = start_together(scrapy, redis, 3, "AStar", "lambdas", seeds="/0", FRONTIER_LEASE=3)
    scrapy.until(workers[2], lambda: len(site.hits) > 120)
    workers[0].kill()
    scrapy.until(workers[2], lambda: len(site.hits) > 250)
    redis.kill()
    time.sleep(1)
    redis.start()
    scrapy.until(workers[2], lambda: len(site.hits) > 450)
    workers[1].kill()
    survivor = scrapy.wait(workers[2])
    assert (survivor.errors, survivor.stats["finish_reason"]) == ([], "finished")
    assert "Waiting for it" in survivor.log
    assert set(delivered(scrapy)) == set(site.pages)


@pytest.mark.parametrize("spider", ["links", "lambdas"])
@pytest.mark.once
def test_a_redis_that_goes_back_in_time_loses_nothing(scrapy, site, redis, spider):
    site.pages = slowly(tree(200, 3))
    worker = scrapy.start("BreadthFirst", spider, seeds="/0", **redis.settings)
    scrapy.until(worker, lambda: len(site.hits) > 3)
    redis.client.save()
    scrapy.until(worker, lambda: len(site.hits) > 60)
    redis.kill()
    redis.start()
    result = scrapy.wait(worker)
    assert (result.errors, set(result.paths)) == ([], set(site.pages))


@pytest.mark.once
def test_a_worker_that_was_taken_for_dead_comes_back(scrapy, site, redis):
    site.pages = slowly(tree(13, 3), 0.5)
    options = {"seeds": "/0", "FRONTIER_LEASE": 1, "CONCURRENT_REQUESTS": 2, **redis.settings}
    worker = scrapy.start("BreadthFirst", "lambdas", **options)
    scrapy.until(worker, lambda: "/1" in site.paths)
    worker.send_signal(signal.SIGSTOP)
    time.sleep(1.1)
    Driver(open_redis(redis, "lambdas:frontier")).backend.close()  # joining dismisses the dead
    worker.send_signal(signal.SIGCONT)
    result = scrapy.wait(worker)
    assert "lost this worker's leases" in result.log
    assert set(result.paths) == set(site.pages)


def test_a_seed_that_is_yielded_again_in_flight_is_still_retried(scrapy, site, redis):
    site.pages = {"/": in_turn(Reply(status=500, seconds=1), "text")}
    assert scrapy(
        "BreadthFirst", "hesitant", seeds="/,/", filter_seeds=1, **redis.settings
    ).paths == ["/"]


def test_seeds_that_cannot_be_stored_outlive_their_worker(scrapy, site, redis):
    site.fallback = Reply("text", seconds=0.1)
    seeds = [f"/{n}" for n in range(6)]
    options = {"seeds": ",".join(seeds), "FRONTIER_LEASE": 1, "CONCURRENT_REQUESTS": 1}
    with site.held_back():
        workers = []
        for size in (1, 2):
            workers.append(scrapy.start("BreadthFirst", "anxious", **options, **redis.settings))
            scrapy.until(workers[-1], lambda size=size: have_seeded(redis, "anxious") == size)
        workers[0].kill()
    assert scrapy.wait(workers[1]).paths == seeds


def have_seeded(redis, spider):
    prefix = f"{{{spider}:frontier}}:"
    pipeline = redis.client.pipeline().zcard(f"{prefix}workers").scard(f"{prefix}seeding")
    workers, seeding = pipeline.execute()
    return workers - seeding


@pytest.mark.once
def test_a_slow_worker_keeps_its_lease(site, fleet):
    site.pages = {"/": html("/slow"), "/slow": html("/after"), "/after": "text"}
    fleet(2, "BreadthFirst", "deadly", FRONTIER_LEASE=2)
    assert site.paths == ["/", "/slow", "/after"]


@pytest.mark.once
@pytest.mark.parametrize("is_dead_at_the_join", [True, False])
def test_a_request_that_kills_workers_is_set_aside_alone(scrapy, site, redis, is_dead_at_the_join):
    site.pages = {"/": html("/a", "/poison", "/b"), "/poison": "text"}
    site.pages |= slowly({"/a": "text", "/b": "text"}, 0.3)

    def run(lease):
        options = {"FRONTIER_LEASE": lease, "args": ["-o", "items.jsonl"], **redis.settings}
        return scrapy("BreadthFirst", "deadly", check=False, **options)

    killed = [run(1), run(1), run(1 if is_dead_at_the_join else 3)]
    time.sleep(is_dead_at_the_join)
    last = run(1)
    assert [r.status for r in (*killed, last)] == [-signal.SIGKILL] * 3 + [0]
    assert "/poison is set aside" in last.errors[0]
    assert set(delivered(scrapy)) == {"/", "/a", "/b"}


def test_a_pipeline_that_batches_loses_nothing(scrapy, site, fleet):
    site.pages = tree(120, 2)
    fleet(2, "BreadthFirst", seeds="/0", ITEM_PIPELINES={"tests.project.parts.Batching": 1})
    assert sorted((scrapy.folder / "batches.txt").read_text().split()) == sorted(site.pages)


def test_each_worker_logs_in(site, fleet):
    def private(hit):
        return Reply(status=200 if hit.headers.get("Cookie") else 403, seconds=0.02)

    paths = [f"/{n}" for n in range(60)]
    site.pages = {"/login": "form", "/session": Reply(html(*paths), headers={"Set-Cookie": "a=1"})}
    site.fallback = private
    results = fleet(2, "BreadthFirst", "login", FRONTIER_START_CHAIN=2)
    assert site.paths.count("/session") == 2
    assert {path for result in results for path in result.paths} >= set(paths)


@pytest.mark.once
def test_the_guards_verdicts_are_shared(scrapy, site, fleet):
    site.pages = {"/": html("/calendar/1", *(f"/copy/{n}" for n in range(30)))}
    site.fallback = lambda hit: Reply(
        html(f"/calendar/{int(hit.path[10:]) + 1}") if "cal" in hit.path else "The same old text",
        seconds=0.01,
    )
    fleet(3, "BreadthFirst", ADDONS={"scrapy_frontiers.Addon": 0}, CONCURRENT_REQUESTS=2)
    assert sum("copy" in path for path in delivered(scrapy)) == 1
    assert len(site.hits) < 150


@pytest.mark.once
def test_the_change_filter_and_revisits_are_shared(scrapy, site, redis, fleet):
    site.pages = {path: tagged(body) for path, body in tree(60).items()}
    scrapy("ChangeFilter", seeds="/0", **redis.settings)
    site.pages["/44"] = tagged("edited")
    site.forget()
    fleet(2, "ChangeFilter", seeds="/0")
    assert (delivered(scrapy), sorted(site.paths)) == (["/44"], sorted(site.pages))
    site.forget()
    pace = {"FRONTIER_PAGES_PER_HOUR": 50 * 3600, "FRONTIER_MIN_REVISIT_INTERVAL": 0.5}
    fleet(2, "ChangeFilter", seeds="/0", FRONTIER_CONTINUOUS=True, FRONTIER_MAX_PAGES=150, **pace)
    assert (len(site.hits), delivered(scrapy)) == (150, ["/44"])
    assert set(Counter(site.paths).values()) <= {1, 2, 3, 4}


def test_waiting_for_more_is_opt_in(scrapy, site, redis):
    site.fallback = "text"
    waiting = scrapy.start("BreadthFirst", FRONTIER_KEEP_OPEN=True, **redis.settings)
    scrapy.until(waiting, lambda: site.hits)
    scrapy("BreadthFirst", seeds="/a,/b", FRONTIER_IGNORE_ARGUMENTS="seeds", **redis.settings)
    assert waiting.is_alive()
    redis.kill()
    scrapy.until(waiting, lambda: "Waiting for it" in waiting.stem.with_suffix(".log").read_text())
    waiting.send_signal(signal.SIGINT)
    assert scrapy.wait(waiting).stats["finish_reason"] == "shutdown"
    assert sorted(site.paths) == ["/", "/a", "/b"]

"""``scrapy frontier crawl``: several workers, their Redis, and what ends them."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import psutil
import pytest

from benchmarks.daily_shop import DailyShop
from benchmarks.redis_server import find_program
from tests.crawling import ROOT, wait_until
from tests.server import Reply, html

PAGES = [f"/p/{n}" for n in range(60)]
pytestmark = pytest.mark.once


@pytest.fixture
def start(scrapy, site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(find_program("redis-server")).parent), prepend=os.pathsep)
    site.pages = {"/": html(*PAGES)}
    site.fallback = lambda hit: html(text=hit.path)

    def start_workers(*args, spider="busy", order=None, **options):
        command = ["frontier", "crawl", spider, "--workers", "2"]
        return scrapy.start(order, command=command, args=args, **{"items": "/p/"} | options)

    return start_workers


def items_in(scrapy, name):
    text = (scrapy.folder / name).read_text()
    return json.loads(text) if name.endswith(".json") else list(map(json.loads, text.splitlines()))


def paths_in(scrapy, name):
    return Counter(item["path"] for item in items_in(scrapy, name))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("concurrency", [1, 8])
def test_the_workers_share_a_host_and_write_each_output_once(scrapy, site, start, concurrency):
    options = {"seconds": 0.1, "CONCURRENT_REQUESTS_PER_DOMAIN": concurrency}
    result = scrapy.wait(start("-o", "a.json", "-o", "b.jsonl", **options))
    assert (result.status, result.log) == (0, "61 pages done, 0 failed, 0 pending, 60 items\n")
    assert paths_in(scrapy, "a.json") == paths_in(scrapy, "b.jsonl") == Counter(PAGES)
    shares = Counter(item["worker"] for item in items_in(scrapy, "a.json"))
    assert (len(shares), min(shares.values()) > 12, len(site.hits)) == (2, True, 61)


def test_a_dead_worker_is_replaced_before_its_lease_ends(scrapy, start, redis):
    result = scrapy.wait(start("-O", "a.json", deadly="/p/7", **redis.settings, FRONTIER_LEASE=900))
    assert (result.status, "A worker has died (exit status 1)" in result.log) == (0, True)
    assert paths_in(scrapy, "a.json") == Counter(PAGES)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_it_leaves_no_process_behind_and_resumes(scrapy, site, start, number):
    job = {"JOBDIR": f"{'long' * 30}/%(name)s"}
    site.pages["/p/30"] = Reply("slow", seconds=1)
    process = start("-O", "a.json", seconds=0.05, FRONTIER_IGNORE_ARGUMENTS="seconds", **job)
    scrapy.until(process, lambda: len(site.hits) > 10)
    children = psutil.Process(process.pid).children(recursive=True)
    assert (len(children), bool(scrapy.frontier("status", "--json", **job)["workers"])) == (4, True)
    process.send_signal(number)
    assert scrapy.wait(process).status == -number * (number == signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)))
    assert (
        scrapy.wait(start("-O", "a.json", FRONTIER_IGNORE_ARGUMENTS="seconds", **job)).status == 0
    )
    assert paths_in(scrapy, "a.json") == Counter(PAGES)
    assert len(site.hits) <= 62  # the first run may have finished


def test_its_redis_is_started_again(scrapy, site, start):
    process = start("-o", "a.jsonl", seconds=0.05, JOBDIR="job")
    scrapy.until(process, lambda: len(site.hits) > 10)
    children = psutil.Process(process.pid).children(recursive=True)
    next(child for child in children if child.name() == "redis-server").kill()
    assert scrapy.wait(process).status == 0
    assert paths_in(scrapy, "a.jsonl") == Counter(PAGES)


def test_each_command_makes_one_pass(scrapy, site, start):
    shop, job = site.serve(DailyShop(30)), {"JOBDIR": "job"}
    options = {"FRONTIER_ITEM_KEY": "sku", "FRONTIER_ITEM_IGNORE": "at", **job}
    site.pages = {}
    for changed in 0, 3:
        shop.next_day(changed=changed)
        site.forget()
        assert scrapy.wait(start(spider="wares", order="ChangeFilter", **options)).status == 0
        assert site.paths.count("/list") == 1
    assert len(scrapy.frontier("changes", **job).splitlines()) == 33
    assert "scrapy frontier crawl" in scrapy("AStar", check=False, **job).errors[0]
    scrapy.frontier("reset", "--yes", **job)
    assert list((scrapy.folder / "job").iterdir()) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spider": "nobody"}, "No spider 'nobody'"),
        ({"JOBDIR": "job"}, "holds the job of one process"),
        ({"SCHEDULER": "scrapy_redis.scheduler.Scheduler"}, "is none of this package's"),
        ({"FRONTIER_CHANGES_FILE": "changes"}, "FRONTIER_CHANGES_FILE needs"),
        ({"REDIS_URL": "unix:///nowhere"}, "Start it, or set REDIS_URL"),
    ],
)
def test_a_mistake_is_named_once(scrapy, start, options, message):
    if "JOBDIR" in options:
        scrapy("AStar", **options)
    result = scrapy.wait(start(**options))
    assert (result.status, result.log.count(message)) == (1, 1), result.log


def test_it_says_what_to_do_without_redis_server(scrapy, start, monkeypatch):
    folders = os.environ["PATH"].split(os.pathsep)
    others = (folder for folder in folders if not Path(folder, "redis-server").exists())
    monkeypatch.setenv("PATH", os.pathsep.join(others))
    result = scrapy.wait(start())
    assert (result.status, "need the program redis-server" in result.log) == (1, True)

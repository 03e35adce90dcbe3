"""Samples of what earlier releases stored. They must open for ever: never regenerate one."""

import json
import os
import shutil
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from benchmarks.redis_server import find_program
from tests import transcripts
from tests.changes.test_categories import OVERLAPPING, Shop
from tests.crawling import ROOT
from tests.server import Reply, html

SHOP = "http://shop.example"
PAGES = [f"{SHOP}/{section}/{n}" for section in ("blog", "gold", "help") for n in range(10)]
OPTIONS = {"seeds": f"{SHOP}/", "items": "gold", "CONCURRENT_REQUESTS": 1}


@pytest.fixture
def shop(scrapy, site, monkeypatch):
    """The samples' URLs cannot hold a port, so the server stands in as their proxy."""
    monkeypatch.setenv("http_proxy", site.url(""))
    site.pages = {f"{SHOP}/": html(*PAGES)}
    site.fallback = lambda hit: html(text=f"All about {hit.path[-6:]}".replace("/", " "))
    shutil.copytree(ROOT / "tests/formats", scrapy.folder, dirs_exist_ok=True)


@pytest.mark.parametrize("store", ["folder", "redis"])
def test_job_format_1(scrapy, site, shop, start_redis, store):
    if store == "redis":
        job, added = start_redis("--dir", scrapy.folder, "--dbfilename", "redis-1.rdb").settings, 0
    else:
        job, added = {"JOBDIR": "job-1"}, 1
    assert scrapy.frontier("compare", "--json", **job)["pages"] == 8
    result = scrapy("AdaptiveAStar", ADDONS={"scrapy_frontiers.Addon": 0}, **job, **OPTIONS)
    assert f"8 pages done, {23 + added} pending" in result.log
    assert "afresh" not in result.log
    assert len(set(site.paths)) == len(site.paths) == 23 + added
    assert "gold" in site.paths[added]
    assert site.hits[added].headers["Referer"] == f"{SHOP}/"


def test_histories_in_job_format_1(scrapy, site, shop):
    site.pages[f"{SHOP}/gold/3"] = html(text="Edited")
    result = scrapy("ChangeFilter", JOBDIR="job-1-revisits", **OPTIONS)
    assert (result.paths, result.changes) == (["/gold/3"], {"changed": 1, "unchanged": 30})


def test_model_format_1(scrapy, site, shop):
    result = scrapy("AdaptiveAStar", FRONTIER_MODEL="model-1", FRONTIER_MAX_PAGES=6, **OPTIONS)
    assert len(result.items) == 5


def test_a_job_without_an_owner_goes_to_the_first_spider_that_can_run_it(scrapy, site, shop):
    refused = scrapy("AdaptiveAStar", "callbacks", JOBDIR="job-1", check=False)
    assert (refused.status, site.hits) == (1, [])
    assert "seems to belong to another spider" in refused.errors[0]
    scrapy("AdaptiveAStar", "bulky", JOBDIR="job-1", **OPTIONS)
    assert len(site.hits) == 24
    assert "belongs to the spider 'bulky'" in scrapy("AStar", JOBDIR="job-1", check=False).errors[0]


def test_the_commands_read_a_job_without_an_account_of_items(scrapy, shop):
    assert scrapy.frontier("status", "--json", JOBDIR="job-1")["coverage"] is None
    assert scrapy.frontier("patterns", "--json", JOBDIR="job-1")["patterns"] == []
    scrapy.frontier("report", "-o", "report.html", JOBDIR="job-1")
    assert "8 requests brought" in (scrapy.folder / "report.html").read_text()


def test_the_account_of_items_in_format_1(scrapy, site, shop):
    job = {"JOBDIR": "job-1-yields"}
    status, table = (scrapy.frontier(action, "--json", **job) for action in ("status", "patterns"))
    assert (status["items"], status["denied"], table["requests"]) == (4, ["/help/"], 15)
    assert scrapy.frontier("undeny", "/help/", "--json", **job)["undenied"] == 1
    result = scrapy("BreadthFirst", **job, **OPTIONS)
    assert (result.stats["frontier/items/new"], len(site.hits)) == (6, 16)
    assert scrapy.frontier("patterns", "--json", **job)["new_items"] == 10


def test_keyed_items_in_job_format_1(scrapy, site, shop):
    site.pages[f"{SHOP}/gold/3"] = Reply(status=404)
    options = {"FRONTIER_ITEM_KEY": "path", "FRONTIER_CHANGES_FILE": "changes.jsonl", **OPTIONS}
    assert scrapy("ChangeFilter", JOBDIR="job-1-items", **options).paths == []
    change = json.loads((scrapy.folder / "changes.jsonl").read_text())
    assert (change["change"], change["before"]["path"]) == ("removed", "/gold/3")


def test_the_account_of_items_in_format_2(scrapy, site, shop):
    job = {"JOBDIR": "job-1-yields-2"}
    assert scrapy.frontier("patterns", "--json", **job)["requests"] == 15
    result = scrapy("BreadthFirst", ADDONS={"scrapy_frontiers.Addon": 0}, **job, **OPTIONS)
    assert (result.stats["frontier/items/new"], len(site.hits)) == (6, 16)
    assert scrapy.frontier("patterns", "--json", **job)["new_items"] == 10


def test_a_waiting_removal_and_a_dead_link_in_job_format_1(scrapy, site, shop):
    site.fallback = lambda hit: html(title="x" * ("gold" in hit.path))
    site.pages[f"{SHOP}/gold/4"] = html(text="Empty")
    options = {"FRONTIER_ITEM_KEY": "path", "FRONTIER_CHANGES_FILE": "changes.jsonl", **OPTIONS}
    scrapy("ChangeFilter", "headlines", JOBDIR="job-1-doubts", **options)
    changes = map(json.loads, (scrapy.folder / "changes.jsonl").read_text().splitlines())
    found = [(change["change"], change["key"]["path"]) for change in changes]
    assert found == [("new", "/gold/3"), ("removed", "/gold/4")]


@pytest.mark.parametrize(("revisit", "first"), [("changed", 10), ("none", 0)])
def test_quick_passes_on_a_job_without_rows(scrapy, site, shop, revisit, first):
    options = {"FRONTIER_ITEM_KEY": "path", "FRONTIER_REVISIT": revisit, "FRONTIER_AUDIT": 0}
    for records in (first, 0):
        site.forget()
        assert scrapy("ChangeFilter", JOBDIR="job-1-items", **options, **OPTIONS).paths == []
        assert sum("gold" in path for path in site.paths) == records


@pytest.mark.parametrize("store", ["folder", "redis"])
def test_a_plan_and_rows_in_job_format_1(scrapy, site, shop, start_redis, store):
    job = {"JOBDIR": "job-1-rows"}
    if store == "redis":
        job = (redis := start_redis()).settings
        transcripts.load(redis.client, scrapy.folder / "redis-1-rows.msgpack")
    site.pages[f"{SHOP}/"] = html(
        *((page, "Sale" if "gold/3" in page else "link") for page in PAGES)
    )
    site.pages[f"{SHOP}/gold/3"] = html(text="Edited")
    options = {"FRONTIER_REVISIT": "changed", "FRONTIER_AUDIT": 0, **OPTIONS}
    assert scrapy("ChangeFilter", **job, **options).paths == ["/gold/3"]
    assert site.paths == [f"{SHOP}/", f"{SHOP}/gold/3"]


@pytest.mark.once
def test_the_transcript_holds_what_the_rdb_file_does(scrapy, shop, start_redis):
    rdb, transcript = (scrapy.folder / f"redis-1-rows.{ending}" for ending in ("rdb", "msgpack"))
    options = "--enable-debug-command", "local"
    loaded = start_redis(*options).client
    transcripts.load(loaded, transcript)
    loaded.save()
    own = Path(loaded.config_get("dir")["dir"], "dump.rdb")
    readable, needed = (path.read_bytes()[:9].decode() for path in (own, rdb))
    if not readable.startswith("REDIS") or readable < needed:
        pytest.skip(f"this server's format is {readable}, so it cannot read {rdb.name} ({needed})")
    original = start_redis(*options, "--dir", scrapy.folder, "--dbfilename", rdb.name).client
    transcripts.record(original, scrapy.folder / "again")
    assert (scrapy.folder / "again").read_bytes() == transcript.read_bytes()
    assert loaded.execute_command("DEBUG", "DIGEST") == original.execute_command("DEBUG", "DIGEST")


@pytest.mark.once
def test_a_transcript_keeps_each_kind_of_key(tmp_path, start_redis):
    first, second = (start_redis("--enable-debug-command", "local").client for _ in range(2))
    odd = bytes(range(256))
    first.set(odd, odd, ex=9999)
    first.rpush("list", odd, "", odd)
    first.sadd("set", odd, 1)
    first.hset("hash", odd, odd)
    first.zadd("zset", {odd: 0.1 + 0.2, "first": "-inf"})
    for key, entry in ("stream", "0-1"), ("stream", "0-7"), ("empty", "0-7"):
        first.xadd(key, {odd: odd}, entry)
    for key in "stream", "empty":
        first.xdel(key, "0-7")
    transcripts.record(first, tmp_path / "transcript")
    transcripts.load(second, tmp_path / "transcript")
    assert second.execute_command("DEBUG", "DIGEST") == first.execute_command("DEBUG", "DIGEST")
    assert [second.xadd(key, {"a": 1}, "0-*") for key in ("stream", "empty")] == [b"0-8"] * 2


@pytest.fixture(params=["folder", "redis"])
def open_sample(request, scrapy, shop):
    """Gives the settings for a job that is kept as an archive and as a transcript."""

    def open_job(name, spider="links"):
        if request.param == "folder":
            shutil.unpack_archive(scrapy.folder / f"{name}.zip", scrapy.folder)
            return {"JOBDIR": "job"}
        redis = request.getfixturevalue("redis")
        transcripts.load(redis.client, scrapy.folder / f"{name}.msgpack")
        # The next worker starts at once, while the killed one still counts as alive.
        for worker in redis.client.zrange(workers := f"{{{spider}:frontier}}:workers", 0, -1):
            redis.client.zadd(workers, {worker: time.time() + 3})
        return redis.settings

    return open_job


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0", "0.4.0", "format-2"])
def test_a_job_that_was_killed_during_its_ninth_request(scrapy, site, open_sample, release):
    job = open_sample(f"killed/{release}")
    assert scrapy.frontier("status", "--json", **job)["done"] == 8
    scrapy(None, ADDONS={"scrapy_frontiers.Addon": 0}, **job, **OPTIONS)
    assert len(set(site.paths)) == len(site.paths) == 23
    status = scrapy.frontier("status", "--json", **job)
    assert (status["done"], status["pending"], status["failed"]) == (31, 0, 0)


def test_the_hosts_that_were_off_in_format_1(scrapy, site, open_sample):
    def crawl():
        site.forget()
        scrapy(
            "BreadthFirst",
            seeds="http://blocked.example/",
            FRONTIER_IGNORE_ARGUMENTS="seeds",
            **job,
        )
        return Counter(urlsplit(path).hostname for path in site.paths)

    job = open_sample("hosts-off-1")
    status = scrapy.frontier("status", "--json", **job)
    assert status["paused_hosts"] == ["paused.example", "retired.example"]
    assert status["blocked_hosts"] == ["blocked.example"]
    assert crawl() == {"blocked.example": 7}
    scrapy.frontier("unpause", "paused.example", **job)
    assert crawl() == {"paused.example": 10}
    assert scrapy.frontier("status", "--json", **job)["paused_hosts"] == ["retired.example"]


def test_the_catalogue_of_job_format_1_is_whole_after_a_full_pass(scrapy, shop):
    job = {"JOBDIR": "job-1-items"}
    options = {"FRONTIER_ITEM_KEY": "path", **job, **OPTIONS}
    scrapy("ChangeFilter", **options)
    assert "FRONTIER_FULL_PASS" in scrapy.frontier("items", status=1, **job)
    assert scrapy("ChangeFilter", FRONTIER_FULL_PASS=True, **options).status == 0
    assert scrapy.frontier("items", "-o", "a.csv", "--json", **job)["items"] == 10
    assert scrapy.frontier("changes", **job) == ""


KEEPING = {
    "FRONTIER_ITEM_KEY": "path",
    "ITEM_PIPELINES": {"tests.project.faults.Hoarding": 1},
    "args": ["-o", "items.json"],
}


def test_the_items_that_a_killed_job_had_not_delivered(scrapy, site, open_sample):
    job = open_sample("killed/items-1")
    assert len(scrapy.frontier("changes", **job).splitlines()) == 6
    result = scrapy("ChangeFilter", **job, **KEEPING, **OPTIONS)
    assert len(result.items) == 4
    feed = json.loads((scrapy.folder / "items.json").read_text())
    assert sorted(item["path"] for item in feed) == [f"/gold/{n}" for n in range(10)]
    assert len((scrapy.folder / "out.jsonl").read_text().splitlines()) == 10
    assert scrapy.frontier("items", "-o", "a.csv", "--json", **job)["items"] == 10


def test_the_cookies_and_tokens_of_a_killed_job(scrapy, site, open_sample):
    job = open_sample("killed/credentials-1", "bearer")
    scrapy("BreadthFirst", "bearer", token="of-friday", SITE=SHOP, CONCURRENT_REQUESTS=1, **job)
    sent = {(hit.headers["Cookie"], hit.headers["Authorization"]) for hit in site.hits}
    assert (len(site.hits), sent) == (23, {("currency=EUR", "Bearer of-friday")})


WATCHING = {"FRONTIER_ITEM_KEY": "sku", "FRONTIER_REVISIT": "changed", "FRONTIER_WATCH": "price"}


def sell(site):
    shop = Shop(site)
    shop.categories = OVERLAPPING
    site.pages, site.fallback = (
        {},
        lambda hit: shop.answer(replace(hit, path=hit.path[len(SHOP) :])),
    )
    return shop


def test_the_listings_and_values_of_a_watching_job(scrapy, site, open_sample):
    job, shop = open_sample("watching-1", "categories"), sell(site)
    shop.prices[120] = 1
    del shop.prices[125]
    scrapy("ChangeFilter", "categories", SITE=SHOP, **job, **WATCHING)
    lines = map(json.loads, scrapy.frontier("changes", **job).splitlines())
    changes = [(line["change"], line["key"]["sku"]) for line in lines]
    assert (len(changes), changes[40:]) == (42, [("changed", "120"), ("removed", "125")])


MALL = {"seeds": f"{SHOP}/mall", "FRONTIER_LEASE": 1, "args": ["-o", "items.json"]}
STALLS = [f"http://stall{host}.example/{number}" for host in range(4) for number in range(3)]


def test_the_outboxes_of_a_killed_job_with_shards(scrapy, site, shop, redis):
    """Its start page is done, and its links and its item are still on their way."""
    transcripts.load(redis.client, scrapy.folder / "killed/shards-2.msgpack")
    scrapy("OPIC", **MALL, **redis.settings)
    assert sorted(site.paths) == STALLS
    assert len(json.loads((scrapy.folder / "items.json").read_text())) == 13
    assert scrapy.frontier("status", "--json", **redis.settings)["done"] == 13


def test_the_statistics_of_a_job_with_shards(scrapy, site, shop, redis):
    def figures():
        found = scrapy.frontier("patterns", "--json", **redis.settings)
        return found["requests"], sum(row["pending"] for row in found["patterns"])

    transcripts.load(redis.client, scrapy.folder / "shards-2-yields.msgpack")
    for stream in redis.client.keys("*:news"):  # so that only the snapshots can tell
        redis.client.xtrim(stream, 0, approximate=False)
    assert figures() == (6, 7)
    scrapy("BreadthFirst", seeds=MALL["seeds"], **redis.settings)
    assert (figures(), len(site.hits)) == ((13, 0), 7)


@pytest.mark.once
def test_the_folder_of_several_workers(scrapy, site, shop, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", str(Path(find_program("redis-server")).parent), prepend=os.pathsep)
    shutil.unpack_archive(scrapy.folder / "workers-2.zip", scrapy.folder)
    command = ["frontier", "crawl", "links", "--workers", "2"]
    result = scrapy.wait(scrapy.start("BreadthFirst", command=command, JOBDIR="job", **OPTIONS))
    assert result.log.startswith("31 pages done, 0 failed, 0 pending")
    assert len(set(site.paths)) == len(site.paths) == 23

"""After any kills and stops, each feed has each item once. KILLED_CRAWLS sets how many run."""

import csv
import gzip
import json
import os
import random
import signal
import sqlite3
import time
from contextlib import closing
from xml.etree import ElementTree

import pytest

from tests.server import Reply, html, tree

EXPORTERS = "tests.items.exporters"
GZIP = ["scrapy.extensions.postprocessing.GzipPlugin"]
LOCAL = {
    "a.jsonl": {"format": "jsonlines"},
    "a.csv": {"format": "csv"},
    "a.json": {"format": "json"},
    "a.xml": {"format": "xml"},
    "a.counted": {"format": "counted"},
    "a.jsonl.gz": {"format": "jsonlines", "postprocessing": GZIP},
    "batch%(batch_id)d.json": {"format": "json", "batch_item_count": 40},
    "timed%(batch_time)s.csv": {"format": "csv", "batch_item_count": 70},
    "run%(time)s.jsonl": {"format": "jsonlines"},
    "run%(time)s.json": {"format": "json"},
    "fields.csv": {"format": "csv", "fields": {"none": "None", "path": "path"}},
    "sevens.jsonl": {"format": "jsonlines", "item_filter": f"{EXPORTERS}.EndsInSeven"},
}
OPTIONS = {
    "seeds": "/0",
    "FRONTIER_LEASE": 1,
    "FEED_EXPORTERS": {"counted": f"{EXPORTERS}.Counting"},
}


def read(path):
    data, kind = path.read_bytes(), path.suffix
    if kind == ".gz":
        data, kind = gzip.decompress(data), ".jsonl"
    lines = data.decode().splitlines()
    if kind == ".xml":
        return [item.findtext("path") for item in ElementTree.fromstring(data)]
    if kind == ".counted":
        assert (lines[0], int(lines[-1])) == ("begin", len(lines) - 2)
        return lines[1:-1]
    if kind == ".json":
        return [item["path"] for item in json.loads(data)]
    return [
        row["path"] for row in (csv.DictReader(lines) if kind == ".csv" else map(json.loads, lines))
    ]


def paths_in(folder, pattern):
    return sorted(path for file in folder.glob(pattern) for path in read(file))


def assert_whole(folder, pages):
    patterns = *(name for name in LOCAL if name.startswith(("a.", "fields"))), "batch*", "timed*"
    for pattern in (*patterns, "run*-*.jsonl", "run*-*.json"):
        assert paths_in(folder, pattern) == sorted(pages), pattern
    assert paths_in(folder, "sevens*") == sorted(page for page in pages if page.endswith("7"))


def interrupt(scrapy, site, dice, process):
    """Kill or stop it, either while it crawls or while it writes its feeds at the end."""
    goal, is_closing = len(site.hits) + dice.randint(1, 70), dice.random() < 0.4
    scrapy.until(process, lambda: len(site.hits) >= goal)
    if is_closing:
        process.send_signal(signal.SIGINT)
        log = process.stem.with_suffix(".log")
        scrapy.until(process, lambda: "Stored jsonlines feed" in log.read_text())
    time.sleep(dice.uniform(0, 0.15))
    if process.is_alive():
        process.kill()
    scrapy.wait(process)


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILLED_CRAWLS", "2")) // 2))
def test_kills_at_random_points(scrapy, site, job, ftp, bucket, seed):
    dice = random.Random(f"{seed} {len(job)}")
    site.pages = {path: Reply(page, seconds=0.02) for path, page in tree(400).items()}
    feeds = {name: feed | {"overwrite": bool(seed % 2)} for name, feed in LOCAL.items()}
    feeds |= {f"{ftp}/a.json": {"format": "json"}, f"{bucket.uri}/a.csv": {"format": "csv"}}
    feeds[f"{bucket.uri}/batch%(batch_id)d.xml"] = {"format": "xml", "batch_item_count": 150}
    options = OPTIONS | job | bucket.settings | {"FEEDS": feeds, "CONCURRENT_REQUESTS": 4}
    order = dice.choice(["BreadthFirst", "AStar", "AdaptiveAStar", "ChangeFilter"])
    for _ in range(dice.randint(1, 3)):
        interrupt(scrapy, site, dice, scrapy.start(order, **options))
    assert "secret" not in scrapy(order, **options).log
    assert_whole(scrapy.folder, site.pages)
    bucket.download(scrapy.folder / "s3")
    for pattern in ("ftp/*", "s3/*.csv", "s3/*.xml"):
        assert paths_in(scrapy.folder, pattern) == sorted(site.pages), pattern


def test_workers_that_name_the_same_feeds_write_them_together(scrapy, site, redis):
    site.pages = {path: Reply(page, seconds=0.02) for path, page in tree(400).items()}
    options = OPTIONS | redis.settings | {"FEEDS": LOCAL, "CONCURRENT_REQUESTS": 2}
    victim, *others = (scrapy.start("BreadthFirst", **options) for _ in range(3))
    scrapy.until(victim, lambda: len(site.hits) > 200)
    victim.kill()
    assert [(r.status, r.errors) for r in map(scrapy.wait, others)] == [(0, [])] * 2
    assert_whole(scrapy.folder, site.pages)


@pytest.mark.parametrize("ending", ["jsonl", "json"])
def test_a_killed_workers_items_go_to_the_feed_of_another(scrapy, site, redis, ending):
    site.pages = {path: Reply(page, seconds=0.02) for path, page in tree(300).items()}
    options = OPTIONS | redis.settings | {"CONCURRENT_REQUESTS": 2}
    victim = scrapy.start("BreadthFirst", args=["-o", f"worker1.{ending}"], **options)
    scrapy.until(victim, lambda: len(site.hits) > 20)
    other = scrapy.start("BreadthFirst", args=["-o", f"worker2.{ending}"], **options)
    scrapy.until(victim, lambda: len(site.hits) > 200)
    victim.kill()
    assert scrapy.wait(other).status == 0
    assert paths_in(scrapy.folder, "worker*") == sorted(site.pages)


def test_a_feed_grows_while_the_crawl_runs_and_the_job_drops_its_items(scrapy, site):
    feed = scrapy.folder / "a.csv"

    def last_page(hit):
        scrapy.until(process, lambda: feed.exists() and read(feed) == ["/0"])
        return html()

    site.pages = {"/0": html("/1"), "/1": last_page}
    process = scrapy.start("AStar", args=["-o", "a.csv", "-o", "a.json"], seeds="/0", JOBDIR="job")
    assert scrapy.wait(process).status == 0
    assert paths_in(scrapy.folder, "a.*") == ["/0", "/0", "/1", "/1"]
    with closing(sqlite3.connect(scrapy.folder / "job/frontier.sqlite3")) as db:
        assert db.execute("SELECT * FROM entries").fetchall() == []


@pytest.mark.parametrize(
    ("spider", "options"),
    [("lambdas", {}), ("links", {"FRONTIER_START_CHAIN": 2}), ("announcing", {})],
    ids=["unstored request", "start chain", "item from start"],
)
def test_what_runs_again_in_each_run_gives_its_items_once(scrapy, site, job, spider, options):
    site.pages = tree(40)
    options = {"args": ["-o", "a.jsonl"], "seeds": "/0", **job, **options}
    scrapy("BreadthFirst", spider, FRONTIER_MAX_PAGES=8, **options)
    scrapy("BreadthFirst", spider, **options)
    announced = ["start"] * 2 * (spider == "announcing")
    assert paths_in(scrapy.folder, "a.jsonl") == sorted([*site.pages, *announced])


def test_a_second_crawl_writes_beside_a_json_file_that_it_cannot_append_to(scrapy, site):
    site.pages = tree(5)
    for folder in ("one", "two"):
        result = scrapy("AStar", args=["-o", "a.json"], seeds="/0", JOBDIR=folder)
    assert "these go to a-2.json" in result.log
    assert (
        paths_in(scrapy.folder, "a.json") == paths_in(scrapy.folder, "a-2.json") == list(site.pages)
    )

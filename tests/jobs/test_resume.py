"""Jobs that are stopped, killed, changed and damaged."""

import csv
import json
import random
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.server import Reply, html, redirect, tree

JOB = {"JOBDIR": "job", "seeds": "/0"}


def feed_paths(path):
    with path.open(newline="") as file:
        rows = csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)
        return sorted(row["path"] for row in rows)


@pytest.mark.parametrize(
    ("order", "spider", "feed"),
    [
        ("AdaptiveAStar", "wordy", "items.jsonl"),
        ("OPIC", "wordy", "items.csv"),
        ("DepthFirst", "lambdas", "items.jsonl"),
    ],
)
def test_kills_at_random_points_lose_no_item(scrapy, site, order, spider, feed):
    site.pages = tree(500)
    dice = random.Random(order)
    for _ in range(3):
        scrapy.kill_at(dice.randint(1, 140), order, spider, args=["-o", feed], **JOB)
    result = scrapy(order, spider, args=["-o", feed], **JOB)
    assert feed_paths(scrapy.folder / feed) == sorted(site.pages)
    assert len(site.hits) <= 500 + 3 * 100
    if spider == "wordy":
        assert result.stats["test/state"] == 500


@pytest.mark.slow
def test_a_kill_while_a_sitemap_is_being_read(scrapy, site):
    entries = [f"/{n}" if n % 100 == 0 else f"/denied/{n}" for n in range(20_000)]
    entries[1:1200] = [f"/early/{n}" for n in range(1199)]
    urls = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in entries)
    site.pages["/sitemap.xml"] = f"<urlset>{urls}</urlset>"
    site.fallback = html()
    options = {"args": ["-o", "items.jsonl"], "JOBDIR": "job", "FRONTIER_DENY": "/denied/"}
    scrapy.kill_at(5, "BreadthFirst", "sitemap", **options)
    scrapy("BreadthFirst", "sitemap", **options)
    assert site.paths.count("/sitemap.xml") == 2
    wanted = {path for path in entries if "denied" not in path}
    assert feed_paths(scrapy.folder / "items.jsonl") == sorted(wanted)


@pytest.mark.parametrize(
    ("feed", "torn"), [("items.jsonl", b'{"path": "/to'), ("items.csv", b'/torn,"a\nline\n')]
)
def test_a_torn_record_is_removed(scrapy, site, feed, torn):
    site.pages = tree(150)
    scrapy.kill_at(1, "BreadthFirst", "wordy", args=["-o", feed], **JOB, DOWNLOAD_DELAY=1)
    with (scrapy.folder / feed).open("ab") as file:
        file.write(torn)
    scrapy("BreadthFirst", "wordy", args=["-o", feed], **JOB)
    assert feed_paths(scrapy.folder / feed) == sorted(site.pages)


def test_batched_feeds_survive_a_kill(scrapy, site):
    site.pages = tree(300)
    options = {"args": ["-o", "%(batch_id)d.csv"], "FEED_EXPORT_BATCH_ITEM_COUNT": 40, **JOB}
    scrapy.kill_at(150, "AStar", "wordy", **options)
    scrapy("AStar", "wordy", **options)
    batches = [feed_paths(scrapy.folder / f"{n}.csv") for n in range(1, 9)]
    assert list(map(len, batches)) == [40] * 7 + [20]
    assert sorted(path for batch in batches for path in batch) == sorted(site.pages)


def test_a_pipeline_flushes_its_batch_at_each_checkpoint(scrapy, site):
    site.pages = tree(400)
    options = {"ITEM_PIPELINES": {"tests.project.parts.Batching": 1}, **JOB}
    broken = scrapy("AStar", check=False, BROKEN=True, **options)
    assert (broken.status, broken.stats["finish_reason"]) == (1, "frontier_error")
    scrapy.kill_at(200, "AStar", **options)
    scrapy("AStar", **options)
    assert set((scrapy.folder / "batches.txt").read_text().split()) == set(site.pages)


def test_a_stop_waits_for_a_batch_that_is_being_written(scrapy, site):
    site.pages = tree(100)
    options = {"ITEM_PIPELINES": {"tests.project.parts.Batching": 1}, **JOB}
    result = scrapy("BreadthFirst", FLUSH_SECONDS=1.5, CLOSESPIDER_ITEMCOUNT=28, **options)
    assert sorted((scrapy.folder / "batches.txt").read_text().split()) == result.paths


def test_a_resume_keeps_the_items_of_a_feed_that_is_overwritten(scrapy, site):
    site.pages = tree(30)
    (feed := scrapy.folder / "items.jsonl").write_text('{"path": "of another crawl"}\n')
    options = {"args": ["-O", "items.jsonl"], "FRONTIER_MAX_PAGES": 20, "filter_seeds": 1, **JOB}
    assert scrapy("AStar", "wordy", **options).paths == feed_paths(feed)
    for _ in ("the rest", "nothing"):
        scrapy("AStar", "wordy", **options)
        assert feed_paths(feed) == sorted(site.pages)


def test_ctrl_c_then_resume_repeats_nothing_and_a_finished_job_says_so(scrapy, site):
    site.pages = tree(400)
    options = {"args": ["-o", "items.json"], **JOB}
    process = scrapy.start("PageRank", **options)
    scrapy.until(process, lambda: len(site.hits) > 30)
    process.send_signal(signal.SIGINT)
    scrapy.wait(process)
    scrapy("PageRank", **options)
    items = json.loads((scrapy.folder / "items.json").read_text())
    assert sorted(item["path"] for item in items) == sorted(site.pages)
    assert sorted(site.paths) == sorted(site.pages)
    assert "has already finished" in scrapy("PageRank", **options).log
    assert site.paths[400:] == ["/0"]


def test_requests_that_cannot_be_stored_keep_their_order(scrapy, site):
    site.pages = tree(40)
    result = scrapy("BreadthFirst", "lambdas", CONCURRENT_REQUESTS=1, **JOB)
    assert site.paths == list(site.pages)
    assert result.log.count("cannot be stored") == 1


@pytest.mark.parametrize("order", ["BreadthFirst", "BreadthFirstPriorityQueue"])
def test_requests_that_cannot_be_stored_survive_a_stop(scrapy, site, order):
    site.pages = tree(80) | {"/1": redirect("/moved"), "/moved": tree(80)["/1"]}
    first = scrapy(order, "lambdas", FRONTIER_MAX_PAGES=8, **JOB)
    second = scrapy(order, "lambdas", **JOB)
    assert {*first.paths, *second.paths} == set(site.pages) - {"/1"}


def test_the_login_runs_again_before_the_backlog(scrapy, site):
    def members_only(page):
        return lambda hit: page if "Cookie" in hit.headers else Reply(status=403)

    site.pages = {path: members_only(page) for path, page in tree(40).items()}
    site.pages["/login"] = Reply(seconds=0.2)
    site.pages["/session"] = redirect("/0", **{"Set-Cookie": "session=1"})
    options = {"JOBDIR": "job", "FRONTIER_START_CHAIN": 2}
    first = scrapy("AStar", "login", FRONTIER_MAX_PAGES=12, **options)
    site.forget()
    second = scrapy("AStar", "login", **options)
    assert site.paths[:3] == ["/login", "/session", "/0"]
    assert sorted(first.paths + second.paths) == sorted(["/0", *tree(40)])
    assert b"hunter2" not in (scrapy.folder / "job/frontier.sqlite3").read_bytes()


def test_changing_the_scheduler_or_topic_reranks_the_job(scrapy, site):
    site.pages = {"/0": html("/a", "/b", "/c", "/birds"), "/a": html("/a1"), "/a1": html("/a2")}
    site.fallback = html()
    options = {"CONCURRENT_REQUESTS": 1, **JOB}
    scrapy("BreadthFirst", FRONTIER_MAX_PAGES=2, **options)
    scrapy("DepthFirst", FRONTIER_MAX_PAGES=1, **options)
    scrapy("BestFirst", FRONTIER_MAX_PAGES=1, FRONTIER_TOPIC="birds", **options)
    scrapy("BreadthFirst", FRONTIER_MAX_PAGES=1, **options)
    scrapy("AdaptiveAStar", **options)
    assert site.paths[:5] == ["/0", "/a", "/a1", "/birds", "/b"]
    assert sorted(site.paths[5:]) == ["/a2", "/c"]


@pytest.mark.parametrize("queue", ["ScrapyPriorityQueue", "DownloaderAwarePriorityQueue"])
def test_a_job_that_scrapy_paused_is_taken_over(scrapy, site, queue):
    site.pages = tree(150)
    site.pages["/149"] = html(*tree(150))
    options = {"filter_seeds": "yes", **JOB}
    scrapy(
        None,
        CLOSESPIDER_PAGECOUNT=20,
        SCHEDULER_PRIORITY_QUEUE=f"scrapy.pqueues.{queue}",
        **options,
    )

    def scrapys_files():
        files = (scrapy.folder / "job").rglob("*")
        return {f: f.read_bytes() for f in files if f.is_file() and "requests." in str(f)}

    before = scrapys_files()
    assert len(site.hits) < 150
    scrapy("AStar", **options)
    assert sorted(site.paths) == sorted(site.pages)
    assert scrapys_files() == before


def test_a_job_that_scrapy_lost_is_refused(scrapy, site):
    site.pages = tree(600, 300)  # so wide that Scrapy's queue is never empty
    scrapy.kill_at(30, None, **JOB)
    assert "was killed" in scrapy("AStar", check=False, **JOB).errors[0]


def test_a_second_process_is_refused(scrapy, site):
    site.pages = tree(20)
    site.pages["/0"] = lambda hit: scrapy.until(first, lambda: refusal) or tree(20)["/0"]
    refusal = None
    first = scrapy.start("AStar", **JOB)
    scrapy.until(first, lambda: site.hits)
    refusal = scrapy("AStar", check=False, **JOB)
    assert "Another crawl is using JOBDIR job" in refusal.errors[0]
    assert scrapy.wait(first).paths == sorted(site.pages)


def test_a_full_disk_stops_the_crawl_and_loses_nothing(scrapy, site):
    site.pages = tree(500)
    options = {"args": ["-o", "items.jsonl"], **JOB}
    full = scrapy("AStar", check=False, max_file_size=200_000, **options)
    assert (full.status, full.stats["finish_reason"]) == (1, "frontier_error")
    assert "free some space" in full.errors[0]
    scrapy("AStar", **options)
    assert feed_paths(scrapy.folder / "items.jsonl") == sorted(site.pages)


def test_a_damaged_or_newer_file_is_left_as_it_is(scrapy, site):
    site.pages = tree(30)
    scrapy("AStar", FRONTIER_MAX_PAGES=5, **JOB)
    file = scrapy.folder / "job/frontier.sqlite3"
    whole = file.read_bytes()
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    damages = [(file.read_bytes(), "format 99"), (whole[:9000], "damaged"), (b"junk", "damaged")]
    for data, message in damages:
        file.write_bytes(data)
        result = scrapy("AStar", check=False, **JOB)
        assert message in result.errors[0]
        assert "frontier.sqlite3" in result.errors[0]
        assert (result.status, file.read_bytes()) == (1, data)


def test_a_request_with_a_renamed_callback_is_set_aside(scrapy, site):
    site.pages = tree(6)
    scrapy("AStar", "renamed", callback="old", FRONTIER_MAX_PAGES=1, **JOB)
    result = scrapy(
        "AStar", "renamed", callback="new", check=False, FRONTIER_IGNORE_ARGUMENTS="callback", **JOB
    )
    assert result.paths == ["/1", "/2", "/4", "/5"]
    (error,) = result.errors
    assert "/3 cannot be restored" in error
    assert result.stats["frontier/failed"] == 1

"""A feed or pipeline that fails gets its items in the next run, and the crawl says so."""

import json

import pytest

from tests.server import Reply, html, redirect, tagged, tree

FAULTS = "tests.project.faults"


def exported(scrapy, pattern="out.jsonl"):
    lines = (line for file in scrapy.folder.glob(pattern) for line in file.read_text().splitlines())
    return sorted(json.loads(line)["path"] for line in lines)


def failure(result):
    assert (result.status, result.stats["finish_reason"]) == (1, "frontier_error")
    return "\n".join(result.errors)


@pytest.fixture
def broken(scrapy, site):
    site.pages = tree(70)
    (flag := scrapy.folder / "broken").touch()
    return flag


@pytest.mark.parametrize(
    ("feed", "spoiled", "more"),
    [
        ("out.jsonl", "out.jsonl", {}),
        ("out/%(name)s.jsonl", "out", {}),
        ("%(batch_id)d.jsonl", "5.jsonl", {"FEED_EXPORT_BATCH_ITEM_COUNT": 10}),
    ],
    ids=["full", "no folder", "later batch"],
)
def test_a_feed_that_cannot_be_written(scrapy, site, job, feed, spoiled, more):
    site.pages = tree(70)
    (scrapy.folder / spoiled).symlink_to("/dev/full")
    options = {"seeds": "/0", "args": ["-o", feed], **job, **more}
    assert f"the feed {spoiled}" in failure(scrapy("AStar", "bulky", check=False, **options))
    (scrapy.folder / spoiled).unlink()
    scrapy("AStar", "bulky", **options)
    assert exported(scrapy, "**/*.jsonl") == sorted(site.pages)


@pytest.mark.parametrize("order", ["AStar", "OPICPriorityQueue"])
def test_a_feed_that_fails_at_the_end_of_a_crawl_in_memory(scrapy, order):
    scrapy.site.pages = {"/": "text"}
    (scrapy.folder / "out.jsonl").symlink_to("/dev/full")
    assert "out.jsonl" in failure(scrapy(order, args=["-o", "out.jsonl"], check=False))


@pytest.mark.parametrize(
    "fault",
    [
        {"ITEM_PIPELINES": {f"{FAULTS}.Hoarding": 1}},
        {"FEED_STORAGES": {"up": f"{FAULTS}.Upload"}, "FEEDS": {"up://o": {"format": "jsonl"}}},
    ],
    ids=["pipeline", "upload"],
)
@pytest.mark.parametrize("order", ["AStar", "ChangeFilter"])
def test_items_that_are_lost_at_the_close_come_again(scrapy, site, job, broken, order, fault):
    site.pages = {path: tagged(body) for path, body in site.pages.items()}
    options = {"seeds": "/0", "filter_seeds": "yes", **job, **fault}
    assert "has gone" in failure(scrapy(order, check=False, **options))
    broken.unlink()
    second = scrapy(order, **options)
    assert set(delivered := exported(scrapy)) == set(site.pages)
    if "FEEDS" in fault:
        assert (second.paths, delivered) == ([], sorted(site.pages))
    scrapy(order, **options)
    assert exported(scrapy) == delivered


def test_the_page_of_an_item_that_a_pipeline_raises_on_has_failed(scrapy, job, broken):
    options = {"seeds": "/0", "ITEM_PIPELINES": {f"{FAULTS}.Choking": 1}, **job}
    first = scrapy("AStar", check=False, **options)
    assert (first.status, len(first.paths)) == (1, 69)
    assert "scrapy frontier retry" in "".join(first.errors)
    broken.unlink()
    assert scrapy.frontier("retry", "--json", **job) == {"queued_again": 1}
    assert scrapy("AStar", **options).paths == ["/3"]


def test_an_item_that_a_feed_cannot_take_stops_nothing(scrapy, site):
    site.pages = tree(30) | {"/9": html(text="odd")}
    options = {"seeds": "/0", "args": ["-o", "out.jsonl"], "JOBDIR": "job"}
    assert scrapy("AStar", "unexportable", check=False, **options).status == 1
    assert exported(scrapy) == sorted(set(site.pages) - {"/9"})
    assert [row["url"] for row in scrapy.frontier("failed", "--json", JOBDIR="job")] == [
        site.url("/9")
    ]


def test_a_kill_before_the_first_checkpoint_is_resumed_like_any_other(scrapy, site):
    site.pages = {"/": html("/poison"), "/poison": Reply("text", seconds=0.1)}
    scrapy("AStar", "deadly", args=["-o", "out.csv"], JOBDIR="job", check=False)
    site.pages["/"] = "text"
    assert "Resuming" in scrapy("AStar", "deadly", args=["-o", "out.csv"], JOBDIR="job").log
    assert (scrapy.folder / "out.csv").read_text().split() == ["path", "/"]


@pytest.mark.parametrize("spider", ["callbacks", "wrong_parse"])
@pytest.mark.parametrize("added", ["/40", "/moved"])
def test_an_addition_never_shadows_the_spiders_own_request(scrapy, site, job, spider, added):
    site.pages = tree(60) | {"/moved": redirect("/40")}
    first = scrapy("BreadthFirst", spider, FRONTIER_MAX_PAGES=1, **job)
    scrapy.frontier("add", site.url(added), **job)
    assert first.paths + scrapy("BreadthFirst", spider, check=False, **job).paths == sorted(
        tree(60)
    )


def test_an_addition_that_did_the_work_is_not_fetched_again(scrapy, site, job):
    site.pages = tree(60)
    scrapy("BreadthFirst", seeds="/0", FRONTIER_MAX_PAGES=1, **job)
    scrapy.frontier("add", site.url("/40"), **job)
    scrapy("BreadthFirst", seeds="/0", CONCURRENT_REQUESTS=1, **job)
    assert sorted(site.paths) == sorted(site.pages)


@pytest.mark.parametrize(
    ("storage", "more"),
    [
        ("Locked", {}),
        ("Bucket", {"item_filter": f"{FAULTS}.Sieve"}),
        ("Bucket", {"postprocessing": [f"{FAULTS}.Packer"]}),
    ],
    ids=["never opens", "filter", "post-processing"],
)
def test_a_fault_that_scrapy_only_logs_is_a_failure(scrapy, site, job, broken, storage, more):
    options = {"seeds": "/0", "FEED_STORAGES": {"up": f"{FAULTS}.{storage}"}, **job}
    options["FEEDS"] = {"up://out.jsonl": {"format": "jsonl", **more}}
    failure(scrapy("AStar", check=False, **options))
    broken.unlink()
    scrapy.frontier("retry", **job)
    scrapy("AStar", **options)
    assert exported(scrapy, "out*.jsonl") == sorted(site.pages)


@pytest.mark.parametrize("name", ["out.jsonl", "out%(batch_id)d.jsonl"])
def test_a_resume_uploads_the_earlier_items_too(scrapy, site, job, name):
    site.pages = tree(70)
    feed = {"format": "jsonl", "batch_item_count": 10 * ("batch" in name)}
    options = {"seeds": "/0", "FEED_STORAGES": {"up": f"{FAULTS}.Bucket"}, **job}
    for _ in range(3):
        scrapy("AStar", FRONTIER_MAX_PAGES=25, FEEDS={f"up://{name}": feed}, **options)
    assert len(list(scrapy.folder.glob("out*.jsonl"))) == (7 if "batch" in name else 1)
    assert exported(scrapy, "out*.jsonl") == sorted(site.pages)


def test_any_worker_gives_a_pipeline_the_items_that_it_lost(scrapy, site, redis, broken):
    options = {"seeds": "/0", "ITEM_PIPELINES": {f"{FAULTS}.Hoarding": 1}, **redis.settings}
    failure(scrapy("AStar", filter_seeds=1, args=["-o", "here.csv"], check=False, **options))
    broken.unlink()
    scrapy("AStar", filter_seeds=1, args=["-o", "elsewhere.csv"], **options)
    assert set(exported(scrapy)) == set(site.pages)
    assert len(site.hits) == 70

"""A Scrapy that is newer than any tested is refused, and what 2.20 announces is provided for."""

import ast
import configparser
import json

import pytest
import scrapy as library

from scrapy_frontiers.engine.compatibility import NEWEST_TESTED
from tests.crawling import ROOT
from tests.server import Reply, html, in_turn, redirect

STAND_IN = "tests.engine.next_scrapy"
NEXT = f"{NEWEST_TESTED[0]}.{NEWEST_TESTED[1] + 1}"
DEPRECATED = {
    *(f"scrapy.utils.{name}" for name in ("datatypes", "ftp", "gz", "job", "sitemap", "ssl")),
    *(f"scrapy.utils.defer.{name}" for name in ("aiter_errback", "iter_errback", "parallel")),
    *(f"scrapy.utils.response.{name}" for name in ("get_base_url", "get_meta_refresh")),
    "scrapy.utils.defer.parallel_async",
    "scrapy.utils.reactor.is_asyncio_reactor_installed",
    "scrapy.utils.url.add_http_if_no_scheme",
}
GUARDS = {
    "scrapy_frontiers.SpiderTrapMiddleware": 95,
    "scrapy_frontiers.ChecksumDedupMiddleware": 90,
}

on_the_newest = pytest.mark.skipif(
    library.version_info[:2] != (2, 19), reason="the stand-in is built on Scrapy 2.19"
)


def crawl(scrapy, order, **options):
    settings = {"ADDONS": {f"{STAND_IN}.Changes": 0}, "FRONTIER_ALLOW_UNTESTED_SCRAPY": True}
    return scrapy(order, "retrying", SPIDER_MODULES=STAND_IN, **settings, **options)


@pytest.mark.parametrize("order", ["AStar", "AStarPriorityQueue", None])
def test_a_newer_scrapy_is_refused_before_the_first_request(scrapy, site, order):
    options = {
        "ADDONS": {f"{STAND_IN}.Version": 0},
        "DOWNLOADER_MIDDLEWARES": {} if order else GUARDS,
    }
    site.pages = {"/": html()}
    refused = scrapy(order, check=False, FRONTIER_ALLOW_UNTESTED_SCRAPY=False, **options)
    assert (refused.status, site.hits) == (1, [])
    for words in (f"Scrapy {NEXT}.0", "2.13 to 2.", "FRONTIER_ALLOW_UNTESTED_SCRAPY=True"):
        assert words in refused.errors[0]
    assert scrapy(order, FRONTIER_ALLOW_UNTESTED_SCRAPY=True, **options).paths == ["/"]


@pytest.mark.once
def test_the_requirement_ends_at_the_newest_tested_release():
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    assert f"scrapy>=2.13,<{NEXT}" in setup["options"]["install_requires"].split()


@pytest.mark.once
def test_nothing_is_imported_that_the_next_scrapy_deprecates():
    imported = set()
    for path in (ROOT / "scrapy_frontiers").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                imported |= {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
    assert "scrapy.utils.defer.deferred_from_coro" in imported
    assert not imported & DEPRECATED


@on_the_newest
@pytest.mark.parametrize("job", [{}, {"JOBDIR": "job"}])
def test_feeds_whose_methods_are_coroutines_get_every_item(scrapy, site, job):
    site.pages = {"/": html(*(f"/{n}" for n in range(50)))}
    site.fallback = lambda hit: html()
    crawl(scrapy, "AStar", FEEDS={"a.json": {"format": "json"}}, **job)
    assert len(json.loads((scrapy.folder / "a.json").read_text())) == 51


@on_the_newest
def test_an_error_in_such_a_feed_still_fails_the_crawl(scrapy, site):
    site.pages = {"/": html("/3"), "/3": html()}
    (scrapy.folder / "broken").touch()
    feeds = {"a.jsonl": {"format": "jsonlines", "item_filter": "tests.project.faults.Sieve"}}
    result = crawl(scrapy, "AStar", FEEDS=feeds, check=False)
    assert (result.status, result.stats["frontier/lost_items"]) == (1, 1)


@on_the_newest
def test_the_feed_option_mode_is_read_like_overwrite(scrapy, site):
    site.pages = {"/": html("/1"), "/1": html()}
    options = {"FEEDS": {"a.jsonl": {"format": "jsonlines", "mode": "overwrite"}}, "JOBDIR": "job"}
    (feed := scrapy.folder / "a.jsonl").write_text("{}\n")
    crawl(scrapy, "AStar", **options)
    assert [json.loads(line)["path"] for line in feed.read_text().splitlines()] == ["/", "/1"]


@on_the_newest
@pytest.mark.parametrize("order", [None, "AStar", "AStarPriorityQueue"])
@pytest.mark.parametrize("guards", [{}, GUARDS], ids=["plain", "guards"])
def test_a_retry_without_dont_filter_runs_once_more_and_no_link_inherits_that(
    scrapy, site, order, guards
):
    site.pages = {
        "/": html("/flaky", "/busy", "/moves"),
        "/flaky": in_turn(Reply(status=500), html("/flaky", "/", text="Flaky")),
        "/busy": in_turn(html(text="Later"), html("/busy", "/", text="Calm")),
        "/moves": in_turn(Reply(status=500), redirect("/")),
    }
    assert crawl(scrapy, order, DOWNLOADER_MIDDLEWARES=guards).paths == ["/", "/busy", "/flaky"]
    assert sorted(site.paths) == ["/", *["/busy"] * 2, *["/flaky"] * 2, *["/moves"] * 2]


@on_the_newest
def test_a_callback_that_closes_the_spider_is_seen_without_handle_spider_error(scrapy, site):
    site.pages = {"/": html(text="enough")}
    crawl(scrapy, "AStar", JOBDIR="job")
    assert "CloseSpider: enough" in scrapy.frontier("failed", JOBDIR="job")

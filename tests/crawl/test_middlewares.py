"""Requests and responses that the project's downloader middlewares have changed."""

import os
from itertools import pairwise

import pytest

from tests.server import Reply, html, in_turn

ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}


def using(name, order=725):
    return {"DOWNLOADER_MIDDLEWARES": {f"tests.project.faults.{name}": order}}


@pytest.mark.parametrize("endpoint", ["/render", "/render?url="])
def test_a_rewritten_request_is_still_its_sites(scrapy, site, anywhere, endpoint):
    links = html(*(f"/{n}" for n in range(6)))
    site.pages = {"/robots.txt": "User-agent: *\nCrawl-delay: 0.2"}
    site.pages["/render"] = lambda hit: Reply(links, 500 if len(site.hits) == 3 else 200)
    options = {"SERVICE": site.url(endpoint, "localhost"), "ROBOTSTXT_OBEY": True}
    limits = {"FRONTIER_ALLOW": "127.0.0.1", "FRONTIER_MAX_PAGES_PER_HOST": 4}
    result = scrapy("AStar", **using("Rendering"), **options, **limits, **anywhere)
    assert len(result.paths) == result.stats["frontier/fetched"] == 4
    times = [hit.time for hit in site.hits[1:]]
    assert len(times) == 5
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.15


def test_a_tidied_url_is_still_checked_for_being_a_duplicate(scrapy, site):
    site.pages = {"/": html("/a?from=1", "/a?from=2", "/a"), "/a": "text"}
    assert scrapy("AStar", **using("Tidying")).paths == ["/", "/a"]


def test_no_guard_strands_a_resource(scrapy, site):
    site.pages, site.fallback = {"/": html("/a", "/b")}, html(text="The same words on both")
    result = scrapy("AStar", "tabs", **ADDON, **using("OpeningTabs"))
    assert (len(site.hits), result.stats["test/open_tabs"]) == (3, 0)


def test_the_change_filter_strands_no_resource_and_still_filters(scrapy, site):
    site.pages = {"/": html("/a", "/b"), "/a": "same", "/b": in_turn("old", "new")}
    scrapy("ChangeFilter", "tabs", JOBDIR="job", **using("OpeningTabs"))
    result = scrapy("ChangeFilter", "tabs", JOBDIR="job", **using("OpeningTabs"))
    assert (result.paths, result.stats["test/open_tabs"]) == (["/b"], 0)


def test_setting_the_clock_back_freezes_no_host(scrapy, site, anywhere):
    if os.environ.get("TEST_REACTOR") == "default":
        pytest.skip("the timers of Twisted's own reactors follow the system's clock")
    site.pages = {f"/{n}": html(f"/{n + 1}") for n in range(5)} | {"/5": "text"}
    assert len(scrapy("AStar", seeds="/0", **using("SettingTheClockBack"), **anywhere).paths) == 6

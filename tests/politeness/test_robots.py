"""What robots.txt asks of an origin."""

from itertools import pairwise

import pytest

from scrapy_frontiers.politeness import robots
from tests.server import Reply, Site, html, in_turn

OBEY = {"ROBOTSTXT_OBEY": True}
HOME = html("/1", "/2", "/3")


def least_gap(site):
    times = [hit.time for hit in site.hits if hit.path != "/robots.txt"]
    assert len(times) == 4
    return min(later - earlier for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    ("rule", "spider", "settings"),
    [
        ("Request-rate: 4/1s", "links", {}),
        ("Crawl-delay: 0.25", "slotted", {}),
        ("Crawl-delay: 0.25", "links", {"CONCURRENT_REQUESTS_PER_IP": 4}),
    ],
    ids=["rate", "slots", "per IP"],
)
def test_the_delay_holds_for_the_origin(scrapy, site, rule, spider, settings):
    site.pages, site.fallback = {"/robots.txt": f"User-agent: *\n{rule}", "/": HOME}, "text"
    scrapy("AStar", spider, seeds=site.url("/", "localhost"), **OBEY, **settings)
    assert least_gap(site) > 0.2


def test_another_origin_in_the_same_slot_does_not_lift_it(scrapy, site, anywhere):
    site.pages, site.fallback = (
        {"/robots.txt": "User-agent: *\nCrawl-delay: 0.25", "/": HOME},
        "text",
    )
    with Site() as other:
        other.pages, other.fallback = {"/": HOME}, "text"
        result = scrapy("BreadthFirst", seeds=f"/,{other.url()}", **OBEY, **anywhere)
        other.shutdown()
    assert result.stats["downloader/request_count"] == 10
    assert least_gap(site) > 0.2


def test_retry_after_on_robots_txt_itself(scrapy, site, anywhere):
    busy = Reply(status=429, headers={"Retry-After": "0.5"})
    site.pages = {"/robots.txt": in_turn(busy, "User-agent: *\nDisallow: /2"), "/": HOME}
    site.fallback = "text"
    assert scrapy("AStar", **OBEY, **anywhere).paths == ["/", "/1", "/3"]
    assert site.paths[:3] == ["/robots.txt", "/robots.txt", "/"]
    assert site.hits[1].time - site.hits[0].time > 0.45


def test_a_single_crawl_goes_on_after_a_server_error_as_scrapy_does(scrapy, site):
    site.pages = {"/robots.txt": Reply(status=503, headers={"Retry-After": "0.1"}), "/": "text"}
    assert scrapy("AStar", check=False, **OBEY).paths == ["/"]


def test_a_continuous_crawl_waits_out_a_server_error_and_reads_the_rules_again(scrapy, site):
    rules = Reply(status=500), "", "User-agent: *\nDisallow: /"
    site.pages = {"/robots.txt": in_turn(*rules), "/": lambda hit: str(hit.number)}
    revisits = {"FRONTIER_MAX_REVISIT_INTERVAL": 0.1, "FRONTIER_PAGES_PER_HOUR": 100_000}
    (scrapy.folder / "short_days.py").write_text(
        f"import {robots.__name__} as robots\nrobots._MAX_AGE = 0.6\nclass Nothing: pass"
    )
    options = {"EXTENSIONS": {"short_days.Nothing": 0}, "CLOSESPIDER_TIMEOUT": 3.5}
    scrapy("AStar", FRONTIER_CONTINUOUS=True, **revisits, **options, **OBEY)
    assert site.paths[:3] == ["/robots.txt", "/robots.txt", "/"]
    third = [n for n, path in enumerate(site.paths) if path == "/robots.txt"][2]
    assert "/" not in site.paths[third:]


@pytest.mark.parametrize("status", [403, 500, 404])
def test_rules_that_cannot_be_read_again_stand(scrapy, site, status):
    site.pages = {"/robots.txt": in_turn("User-agent: *\nDisallow: /2", Reply(status=status))}
    site.pages["/"], site.fallback = Reply(HOME, seconds=0.3), "text"
    (scrapy.folder / "short_days.py").write_text(
        f"import {robots.__name__} as robots\nrobots._MAX_AGE = 0.1\nclass Nothing: pass"
    )
    options = {"EXTENSIONS": {"short_days.Nothing": 0}, "RETRY_ENABLED": False, **OBEY}
    scrapy("BreadthFirst", **options)
    assert ("/1" in site.paths, "/2" in site.paths) == (True, status == 404)
    assert site.paths.count("/robots.txt") > 1

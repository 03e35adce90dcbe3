"""What the server sees. Times are checked as least gaps, or against a wait many times longer."""

import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.server import Reply, html, in_turn, redirect, tree

SLACK = 0.06  # requests reach the server a little unevenly
NO_JITTER = {"RANDOMIZE_DOWNLOAD_DELAY": False}


def gaps(hits):
    return [b.time - a.time for a, b in pairwise(hits)]


def star(size, host="127.0.0.1", site=None):
    return [site.url(f"/{host}/{n}", host) if site else f"/{n}" for n in range(size)]


def robots(delay):
    return Reply(f"User-agent: *\nCrawl-delay: {delay}\n", headers={"Content-Type": "text/plain"})


@pytest.mark.parametrize("order", ["AStar", "BreadthFirstPriorityQueue"])
def test_crawl_delay_holds_from_the_first_pages(scrapy, site, order):
    site.pages = {"/robots.txt": robots(0.4)}
    site.fallback = html()
    scrapy(order, seeds="/a,/b,/c,/d", ROBOTSTXT_OBEY=True)
    assert site.paths == ["/robots.txt", "/a", "/b", "/c", "/d"]
    assert min(gaps(site.hits[1:])) > 0.4 - SLACK


def test_an_absurd_crawl_delay_is_capped(scrapy, site):
    site.pages = {"/robots.txt": robots(86400), "/": html("/a"), "/a": html()}
    result = scrapy("AStar", ROBOTSTXT_OBEY=True, FRONTIER_MAX_CRAWL_DELAY=0.3)
    assert gaps(site.hits)[-1] > 0.3 - SLACK
    assert result.log.count("asks for a Crawl-delay of 86400 s") == 1


@pytest.mark.parametrize(
    "switches",
    [{"FRONTIER_POLITENESS": 0}, {"FRONTIER_OBEY_CRAWL_DELAY": 0, "FRONTIER_OBEY_RETRY_AFTER": 0}],
)
def test_off_switches(scrapy, site, switches):
    busy = Reply(status=429, headers={"Retry-After": "30"})
    site.pages = {"/robots.txt": robots(30), "/": html("/a"), "/a": in_turn(busy, html())}
    assert scrapy("AStar", ROBOTSTXT_OBEY=True, **switches).paths == ["/", "/a"]
    assert max(gaps(site.hits)) < 10


@pytest.mark.parametrize(
    ("status", "value"),
    [(429, lambda: "2"), (503, lambda: formatdate(time.time() + 3, usegmt=True))],
)
def test_retry_after_rests_the_whole_host(scrapy, site, status, value):
    def busy_once(hit):
        return html() if hit.number > 1 else Reply(status=status, headers={"Retry-After": value()})

    site.pages = {"/": html("/a", "/b"), "/a": busy_once, "/b": html()}
    scrapy("BreadthFirst", CONCURRENT_REQUESTS_PER_DOMAIN=1)
    assert site.paths == ["/", "/a", "/a", "/b"]
    assert 2 - SLACK < gaps(site.hits)[1] < 4.5  # the engine's heartbeat is 5 s


def test_without_retry_after_the_rest_doubles(scrapy, site):
    site.pages = {"/": in_turn(Reply(status=503), Reply(status=429), html())}
    scrapy("BreadthFirst")
    first, second = gaps(site.hits)
    assert first > 1 - SLACK
    assert second > 2 - SLACK


def test_a_slow_host_holds_up_no_other(scrapy, site):
    slow, fast = star(4, "localhost", site), star(30)
    site.pages = {"/": html(*slow, *fast)}
    site.fallback = html()
    slots = {"localhost": {"delay": 1}}
    scrapy("BreadthFirst", DOWNLOAD_SLOTS=slots, CONCURRENT_REQUESTS=2, **NO_JITTER)
    assert [hit.host for hit in site.hits[-2:]] == ["localhost"] * 2
    assert min(gaps([hit for hit in site.hits if hit.host == "localhost"])) > 1 - SLACK


def test_concurrency_for_a_domain_is_used_and_not_exceeded(scrapy, site):
    site.pages = {"/": html(*star(12))}
    site.fallback = Reply(seconds=0.2)
    scrapy("OPIC", CONCURRENT_REQUESTS_PER_DOMAIN=3)
    assert site.most_at_once == 3


def test_autothrottle_sets_the_pace(scrapy, site):
    site.pages = {"/": Reply(html(*star(4)), seconds=0.1)}
    site.fallback = Reply(seconds=0.1)
    throttle = {"AUTOTHROTTLE_START_DELAY": 0.4, "AUTOTHROTTLE_TARGET_CONCURRENCY": 0.25}
    scrapy("AStar", AUTOTHROTTLE_ENABLED=True, **throttle, **NO_JITTER)
    assert min(gaps(site.hits)) > 0.4 - SLACK


def test_after_a_redirect_the_new_hosts_limits_apply(scrapy, site):
    site.pages = {f"/{n}": redirect(url) for n, url in enumerate(star(3, "localhost", site))}
    site.pages["/"] = html(*star(3))
    site.fallback = html()
    scrapy("AStar", DOWNLOAD_SLOTS={"localhost": {"delay": 0.5}}, **NO_JITTER)
    moved = [hit for hit in site.hits if hit.host == "localhost"]
    assert len(moved) == 3
    assert min(gaps(moved)) > 0.5 - SLACK


@pytest.mark.parametrize("mode", [{}, {"JOBDIR": "job"}], ids=["memory", "sqlite"])
def test_a_delayed_request_takes_no_slot_and_goes_on_time(scrapy, site, mode):
    site.pages = {"/": html("/later", "/a", "/b")}
    site.fallback = html()
    scrapy("BreadthFirst", "later", CONCURRENT_REQUESTS=1, **mode)
    assert site.paths == ["/", "/a", "/b", "/later"]
    assert 1 - SLACK < site.hits[-1].time - site.hits[0].time < 4


@pytest.mark.parametrize("order", ["AStar", "DepthFirstPriorityQueue"])
def test_max_pages_is_exact_and_the_rest_resumes(scrapy, site, order):
    site.pages = tree(100)
    options = {"seeds": "/0", "JOBDIR": "job", "CONCURRENT_REQUESTS_PER_DOMAIN": 16}
    first = scrapy(order, FRONTIER_MAX_PAGES=37, **options)
    assert (len(site.hits), first.stats["finish_reason"]) == (37, "frontier_max_pages")
    second = scrapy(order, FRONTIER_MAX_PAGES=63, **options)
    assert sorted(site.paths) == sorted(site.pages)
    assert second.stats["finish_reason"] == "finished"


def test_retries_redirects_and_forbidden_pages_cost_no_budget(scrapy, site):
    site.pages = {
        "/robots.txt": "User-agent: *\nDisallow: /private",
        "/": html("/private", "/flaky", "/moved", "/last", "/beyond"),
        "/flaky": in_turn(Reply(status=500), html()),
        "/moved": redirect("/target"),
    }
    site.fallback = html()
    result = scrapy("BreadthFirst", FRONTIER_MAX_PAGES=4, ROBOTSTXT_OBEY=True)
    assert result.paths == ["/", "/flaky", "/last", "/target"]


@pytest.mark.parametrize("order", ["BreadthFirst", "BreadthFirstPriorityQueue"])
def test_max_pages_per_host(scrapy, site, order):
    site.pages = {"/": html(*star(20), *star(20, "localhost", site))}
    site.fallback = html()
    result = scrapy(order, FRONTIER_MAX_PAGES_PER_HOST=7, JOBDIR="job")
    assert sorted(hit.host for hit in site.hits) == ["127.0.0.1"] * 7 + ["localhost"] * 7
    assert result.stats["finish_reason"] == "frontier_max_pages_per_host"
    scrapy(order, JOBDIR="job")
    assert len(site.hits) == len(set(site.paths)) == 41

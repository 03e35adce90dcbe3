"""A block or an outage is not content."""

import json
import time
from collections import Counter
from itertools import pairwise

import pytest

from benchmarks.refusing import refusal
from tests.fleet.test_fleet import start_together
from tests.guards.test_unproductive import ADDON, prose
from tests.server import Reply, html

WAIT = {"FRONTIER_BLOCK_WAIT": 1.5, "RETRY_ENABLED": False, "FRONTIER_BACKOFF": False}
KEYED = {"FRONTIER_ITEM_KEY": "path", "FRONTIER_CHANGES_FILE": "changes.jsonl"}
RECORDS = sorted(f"/record/{n}" for n in range(60))


class Shop:
    """Six listings in a chain, and their records. It refuses when it is told to."""

    def __init__(self, site, seconds=0.0):
        self._site, self._seconds, site.fallback = site, seconds, self._answer
        self.refuse(None, 0)

    def refuse(self, way, at_hit, seconds=0.7, host="127.0.0.1", most=999_999):
        self._site.forget()
        self._most = most
        self._block, self._until, self.refused = (way, at_hit, seconds, host), None, []

    def _answer(self, hit):
        way, at_hit, seconds, host = self._block
        if way and hit.host == host and len(self._site.hits) >= at_hit:
            self._until = self._until or time.monotonic() + seconds
            if time.monotonic() < self._until and len(self.refused) < self._most:
                self.refused.append(hit)
                if way == "noise":  # no two are alike
                    return html(text=f"Unusual traffic {prose(len(self.refused))}")
                status, headers, body = refusal(way, hit.path)
                return Reply(body, status, dict(headers))
        if hit.path in RECORDS:
            return Reply(html(title=hit.path, text=prose(hit.path)), seconds=self._seconds)
        if not hit.path.startswith("/list/"):
            return html("/list/0", text="Welcome") if hit.path == "/" else Reply(status=404)
        page = int(hit.path[6:])
        records = (f"/record/{10 * page + n}" for n in range(10))
        return html(*records, *[f"/list/{page + 1}"] * (page < 5))


@pytest.fixture
def shop(site):
    return Shop(site)


def changes(scrapy):
    lines = (path := scrapy.folder / "changes.jsonl").read_text().splitlines()
    path.write_text("")
    return Counter(json.loads(line)["change"] for line in lines)


@pytest.mark.parametrize(
    ("way", "at_hit"),
    [(way, 3) for way in ("401", "404", "500", "page")]
    + [(way, 30) for way in ("403", "429", "page", "redirect")],
)
def test_every_refused_page_is_asked_for_again(scrapy, site, shop, way, at_hit):
    shop.refuse(way, at_hit)
    result = scrapy(None, "headlines", **ADDON, **WAIT)
    assert (result.paths, len(site.hits) < 67 + 40) == (RECORDS, True)
    assert result.log.count("WARNING: 127.0.0.1 has refused the crawl since 20") == 1
    assert result.stats["frontier/blocks"] == 1
    assert result.stats["test/blocked"][0] == "127.0.0.1"


@pytest.mark.parametrize("way", ["403", "page"])
def test_a_block_of_a_chain_is_noticed_by_its_one_request(scrapy, site, way):
    def page(hit):
        number = int(hit.path[1:] or 0)
        began = next((each.time for each in site.hits if each.path == "/4"), 0)
        if time.time() < began + 0.5:
            return Reply(refusal(way, hit.path)[2], refusal(way, hit.path)[0])
        return html(*[f"/{number + 1}"] * (number < 8), title=f"Page {number}")

    site.fallback = page
    assert "/8" in scrapy("BreadthFirst", "headlines", seeds="/0", **WAIT).paths


def test_a_block_that_is_over_before_its_test_loses_nothing(scrapy, site, shop):
    shop.refuse("403", 30, seconds=0.001)
    assert scrapy("BreadthFirst", "headlines", **WAIT).paths == RECORDS


@pytest.mark.parametrize(("spider", "way"), [("headlines", "page"), ("wary", "noise")])
@pytest.mark.parametrize("reaction", ["", "retry"])
def test_the_spider_gets_each_notice_and_no_item_comes_twice(scrapy, shop, spider, way, reaction):
    shop.refuse(way, 30)
    result = scrapy(None, spider, reaction=reaction, **ADDON, **WAIT)
    assert result.paths == RECORDS
    assert result.stats["test/notices"] == len(shop.refused) - 1  # the test's own request


def test_a_lasting_block_ends_the_crawl_and_the_same_command_resumes(scrapy, site, shop, job):
    options = {"FRONTIER_COVERAGE": 0.99, "check": False, **ADDON, **WAIT, **job}
    shop.refuse("403", 25, seconds=999)
    first = scrapy(None, "headlines", **options)
    assert (first.status, first.stats["finish_reason"]) == (1, "frontier_blocked")
    assert ("Traceback" in first.log, len(first.errors)) == (False, 1)
    assert first.stats["frontier/coverage/estimate"] < 0.7
    status = scrapy.frontier("status", "--json", **job)
    assert (status["blocked_hosts"], status["paused_hosts"], status["failed"]) == (
        ["127.0.0.1"],
        [],
        0,
    )
    shop.refuse("403", 0, seconds=999)
    assert scrapy(None, "headlines", **options).stats["finish_reason"] == "frontier_blocked"
    shop.refuse(None, 0)
    last = scrapy(None, "headlines", **options)
    assert (last.status, sorted(first.paths + last.paths)) == (0, RECORDS)
    assert scrapy.frontier("status", "--json", **job)["blocked_hosts"] == []


def test_a_blocked_host_that_is_paused_stays_paused(scrapy, site, shop, job):
    shop.refuse("403", 25, seconds=999)
    first = scrapy("BreadthFirst", "headlines", check=False, **WAIT, **job)
    scrapy.frontier("pause", "127.0.0.1", **job)
    shop.refuse(None, 0)
    paused = scrapy("BreadthFirst", "headlines", **job)
    assert (paused.stats["finish_reason"], site.hits) == ("frontier_hosts_retired", [])
    status = scrapy.frontier("status", "--json", **job)
    assert (status["blocked_hosts"], status["paused_hosts"]) == ([], ["127.0.0.1"])
    scrapy.frontier("unpause", "127.0.0.1", **job)
    assert sorted(first.paths + scrapy("BreadthFirst", "headlines", **job).paths) == RECORDS


def test_with_no_wait_a_block_is_a_warning_and_no_coverage(scrapy, site):
    site.pages = {"/": html(*(f"/{n}" for n in range(300)))}
    site.fallback = lambda hit: Reply(html(title=hit.path), 403 if len(site.hits) > 40 else 200)
    result = scrapy("AdaptiveAStar", "headlines", FRONTIER_COVERAGE=0.9)
    assert (result.stats["finish_reason"], result.log.count("has refused")) == ("finished", 1)
    assert result.stats["frontier/coverage/estimate"] < 0.2


def test_one_blocked_host_of_many_is_a_warning_and_holds_up_no_pass(scrapy, site, shop):
    seeds = ",".join(site.url("/", host) for host in ("127.0.0.1", "localhost"))
    options = {"seeds": seeds, "JOBDIR": "job", **WAIT}
    with pytest.MonkeyPatch.context() as patch:  # the server stands in as the other hosts' proxy
        patch.setenv("http_proxy", site.url(""))
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        options["seeds"] += ",http://a.example/,http://b.example/"
        for _ in range(2):
            shop.refuse("403", 20, seconds=999, host="localhost")
            result = scrapy("ChangeFilter", "headlines", **options)
            assert (result.stats["finish_reason"], result.stats["frontier/blocked_hosts"]) == (
                "finished",
                1,
            )
            assert sum(hit.host == "127.0.0.1" for hit in site.hits) == 67


def test_a_fleet_rests_as_one(scrapy, site, redis):
    shop = Shop(site, seconds=0.05)
    shop.refuse("403", 25, seconds=3)
    options = {"CONCURRENT_REQUESTS": 2, **WAIT, "FRONTIER_BLOCK_WAIT": 30}
    workers = start_together(scrapy, redis, 3, "BreadthFirst", "headlines", **options)
    assert sorted(path for worker in workers for path in scrapy.wait(worker).paths) == RECORDS
    times = [hit.time for hit in site.hits]
    rest, resumed = max((later - earlier, later) for earlier, later in pairwise(times))
    assert (rest > 3.5, sum(resumed <= when < resumed + 0.4 for when in times)) == (True, 1)


@pytest.mark.parametrize(
    "reply", [Reply(status=403), Reply(status=404), Reply(html(text="Sold out"))]
)
def test_pages_that_only_look_like_a_block_are_none(scrapy, site, reply):
    site.pages = {"/": html(*(f"/{n}" for n in range(200)))}
    site.fallback = lambda hit: reply if int(hit.path[1:]) >= 20 else html(title=prose(hit.path))
    result = scrapy("BreadthFirst", "headlines", **WAIT)
    assert ("frontier/blocks" in result.stats, len(result.paths)) == (False, 20)
    assert len(site.hits) <= 201 + 16


@pytest.mark.parametrize(
    ("way", "wait"), [("404", 0), ("page", 0), ("page", 1.5), ("redirect", 1.5)]
)
def test_a_block_is_no_change(scrapy, shop, job, way, wait):
    options = WAIT | {"FRONTIER_BLOCK_WAIT": wait} | KEYED | job
    for block in (None, way, None):
        shop.refuse(block, 20)
        scrapy("ChangeFilter", "headlines", **options)
    assert changes(scrapy) == {"new": 60}


@pytest.mark.parametrize(("at_hit", "most"), [(2, 3), (2, 14), (2, 30), (9, 30)])
@pytest.mark.slow
def test_a_short_block_is_no_change(scrapy, shop, at_hit, most):
    for block in (None, "page", None):
        shop.refuse(block, at_hit, seconds=999, most=most)
        scrapy(
            "ChangeFilter", "headlines", JOBDIR="job", **WAIT | {"FRONTIER_BLOCK_WAIT": 0} | KEYED
        )
    assert changes(scrapy) == {"new": 60}


def test_a_callback_that_closes_the_spider_swallows_no_item(scrapy, shop):
    options = {"reaction": "close", "JOBDIR": "job", "CONCURRENT_REQUESTS": 1, **KEYED}
    for block in ("page", None, None, "page", None, None):
        shop.refuse(block, 20, seconds=999)
        scrapy("ChangeFilter", "headlines", **options)
    assert changes(scrapy) == {"new": 60}


def test_a_token_that_the_spider_renews_is_no_block(scrapy, site):
    def answer(hit):
        is_valid = int(hit.headers["Token"]) == len(site.hits) // 10
        return Reply(prose(hit.path), 200 if is_valid else 401)

    site.fallback = answer
    result = scrapy("BreadthFirst", "tokens", **WAIT)
    assert ("frontier/blocks" in result.stats, len(result.items)) == (False, 30)


def test_a_middleware_that_ignores_the_test_holds_nothing_up(scrapy, site):
    site.pages = {"/": html(*RECORDS), RECORDS[-1]: Reply(status=403)}
    site.fallback = lambda hit: html(title=prose(hit.path))
    skipping = {"DOWNLOADER_MIDDLEWARES": {"tests.project.faults.SkippingKnownPages": 500}}
    result = scrapy("BreadthFirst", "headlines", JOBDIR="job", **skipping, **WAIT)
    assert (result.stats["finish_reason"], result.paths) == ("finished", RECORDS[:-1])


def test_a_notice_on_the_last_pages_of_a_pass_is_no_change(scrapy, site):
    site.pages = {"/": html(*RECORDS)}
    options = {"JOBDIR": "job", "CONCURRENT_REQUESTS": 1, "check": False, **WAIT, **KEYED}
    for last in (999, 60, 999):
        site.forget()
        site.fallback = lambda hit, last=last: html(
            title="Busy" if len(site.hits) > last else prose(hit.path)
        )
        scrapy("ChangeFilter", "headlines", **options)
    assert changes(scrapy) == {"new": 60}


@pytest.mark.parametrize("is_changing", [False, True])
def test_a_chain_that_is_crawled_again_needs_few_tests(scrapy, site, is_changing):
    def page(hit):
        number = int(hit.path[1:])
        title = prose(f"{hit.path} {hit.number * is_changing}")
        return html(*[f"/{number + 1}"] * (number < 29), title=title)

    site.fallback = page
    for _ in range(2):
        scrapy("ChangeFilter", "headlines", seeds="/0", JOBDIR="job", **WAIT)
    assert 60 <= len(site.hits) <= 63


@pytest.mark.parametrize("concurrency", [1, 2, 3])
def test_the_page_that_a_block_redirects_to_clears_no_suspect(scrapy, shop, concurrency):
    shop.refuse("redirect", 3)
    result = scrapy(None, "headlines", CONCURRENT_REQUESTS=concurrency, **ADDON, **WAIT)
    assert result.paths == RECORDS

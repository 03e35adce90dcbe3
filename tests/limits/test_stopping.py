"""Ending at a share of the items, at a number of downloads, and at some items from each host."""

import re

import pytest

from benchmarks import small_sites
from tests.server import Reply, html, in_turn, redirect, tree

SERIAL = {"CONCURRENT_REQUESTS": 1}


def shop(gold, lead):
    sizes = {"gold": gold, "lead": lead}
    pages = {f"/{kind}/{n}": html(text=kind) for kind in sizes for n in range(sizes[kind])}
    return pages | {"/": html(*sorted(pages, key=lambda path: int(path[6:])))}


@pytest.mark.parametrize("order", ["AdaptiveAStar", "BreadthFirst"])
def test_a_crawl_ends_when_its_share_is_probably_found(scrapy, site, order, anywhere):
    site.pages = shop(100, 900)
    result = scrapy(order, items="gold", FRONTIER_COVERAGE=0.9, **anywhere)
    stats = result.stats
    assert (stats["finish_reason"], len(result.items) >= 90) == ("frontier_coverage", True)
    assert len(site.hits) < 600
    assert stats["frontier/coverage/estimate"] >= 0.9
    assert stats["frontier/coverage/low"] < stats["frontier/coverage/high"] <= 1
    assert re.search(rf"{len(result.items)} items, an estimated \d+ to \d+% of all", result.log)


def test_a_higher_share_goes_on_where_it_stopped(scrapy, site, job):
    site.pages = shop(300, 0)
    first = scrapy("BreadthFirst", items="gold", FRONTIER_COVERAGE=0.5, **job)
    second = scrapy("BreadthFirst", items="gold", FRONTIER_COVERAGE=0.8, **job)
    assert 150 <= len(first.items) < 220
    assert 240 <= len({*first.paths, *second.paths}) == len(site.hits) - 1 < 300


def test_a_fleet_ends_as_a_whole(scrapy, site, redis):
    site.pages = {path: Reply(body, seconds=0.02) for path, body in shop(100, 1500).items()}
    options = {"items": "gold", "FRONTIER_COVERAGE": 0.9, "CONCURRENT_REQUESTS": 3}
    workers = [scrapy.start("AdaptiveAStar", **options, **redis.settings) for _ in range(2)]
    results = [scrapy.wait(worker) for worker in workers]
    assert {result.stats["finish_reason"] for result in results} == {"frontier_coverage"}
    assert sum(len(result.items) for result in results) >= 90
    assert len(site.hits) < 1000


def test_it_does_not_end_in_the_middle_of_a_list(scrapy, site):
    for page in range(12):
        wares = [f"/gold/{page * 30 + n}" for n in range(30)]
        site.pages[f"/list/{page}"] = html(*wares, *[f"/list/{page + 1}"] * (page < 11))
    site.fallback = html()
    result = scrapy("DepthFirst", seeds="/list/0", items="gold", FRONTIER_COVERAGE=0.8, **SERIAL)
    assert len(result.items) >= 0.8 * 360


@pytest.mark.slow
def test_it_goes_on_if_a_page_in_flight_lowers_the_estimate(scrapy, site, anywhere):
    late = [f"/gold/{n}" for n in range(50, 250)]
    site.pages = shop(50, 600) | {"/gold/0": Reply(html(*late), seconds=4)}
    site.fallback = html()
    result = scrapy("AdaptiveAStar", items="gold", FRONTIER_COVERAGE=0.9, **anywhere)
    assert (result.stats["frontier/coverage/estimate"] >= 0.9, len(result.items) >= 225) == (
        True,
        True,
    )


def test_a_large_untried_pattern_is_tried_first(scrapy, site):
    first, late = [f"/gold/{n}" for n in range(50)], [f"/late/gold/{n}" for n in range(200)]
    site.pages = {"/": html(*first, *(f"/lead/{n}" for n in range(400)), *late)}
    site.fallback = html()
    assert len(scrapy("BreadthFirst", items="gold", FRONTIER_COVERAGE=0.9).items) >= 225


def test_relevant_pages_count_where_every_page_has_an_item(scrapy, site):
    site.pages = shop(100, 900)
    result = scrapy("AStar", FRONTIER_TOPIC="gold", FRONTIER_COVERAGE=0.9)
    assert result.stats["finish_reason"] == "frontier_coverage"
    assert "100 relevant pages, an estimated" in result.log


def test_without_an_item_it_never_ends_early_and_says_what_would_help(scrapy, site):
    site.pages = shop(0, 450)
    result = scrapy("AdaptiveAStar", items="gold", FRONTIER_COVERAGE=0.5)
    assert (result.stats["finish_reason"], result.log.count("FRONTIER_GOAL to")) == ("finished", 1)


@pytest.mark.parametrize(
    ("name", "value"), [("COVERAGE", 90), ("MAX_REQUESTS", -1), ("MAX_ITEMS_PER_HOST", "a")]
)
def test_values_out_of_range_are_refused(scrapy, site, name, value):
    result = scrapy("BreadthFirst", check=False, **{f"FRONTIER_{name}": value})
    assert (result.status, site.hits, name in result.errors[0]) == (1, [], True)


def billed_site():
    pages = {f"/{n}": redirect(f"/to/{n}") for n in range(30)}
    pages |= {f"/to/{n}": in_turn(Reply(status=500), "text") for n in range(30)}
    return pages | {"/": html(*(f"/{n}" for n in range(30))), "/robots.txt": ""}


def test_every_download_counts_and_nothing_is_lost_to_the_budget(scrapy, site, anywhere):
    site.pages = billed_site() | {"/goal": "owls"}
    options = {"ROBOTSTXT_OBEY": True, "FRONTIER_GOAL": site.url("/goal"), **anywhere}
    first = scrapy("AStar", FRONTIER_MAX_REQUESTS=40, **options)
    assert (len(site.hits), first.stats["finish_reason"]) == (40, "frontier_max_requests")
    if anywhere:
        spent = scrapy("AStar", FRONTIER_MAX_REQUESTS=40, check=False, **options)
        assert "FRONTIER_MAX_REQUESTS is spent" in spent.errors[0]
        second = scrapy("AStar", FRONTIER_MAX_REQUESTS=50, **options)
        assert len(site.hits) == 50
        last = scrapy("AStar", FRONTIER_MAX_REQUESTS=500, **options)
        assert len({*first.paths, *second.paths, *last.paths}) == 31


def test_the_budget_holds_over_a_kill_and_for_a_fleet(scrapy, site, job):
    site.pages = {path: Reply(body, seconds=0.01) for path, body in tree(400).items()}
    options = {"seeds": "/0", "FRONTIER_MAX_REQUESTS": 150, "FRONTIER_LEASE": 1, **job}
    scrapy.kill_at(40, "BreadthFirst", **options)
    workers = [scrapy.start("BreadthFirst", **options) for _ in range(1 + ("REDIS_URL" in job))]
    assert [scrapy.wait(worker).status for worker in workers] == [0] * len(workers)
    assert 150 - 16 <= len(site.hits) <= 150


def two_hosts(site):
    site.pages = {"/": html(*(f"/{n}" for n in range(20)))}
    site.fallback = html()
    return {"seeds": f"/,{site.url('/', 'localhost')}", "items": r"\d"}


def by_host(site):
    return [sum(hit.host == host for hit in site.hits) for host in ("127.0.0.1", "localhost")]


def test_a_host_is_retired_by_its_items_and_a_higher_value_resumes_it(scrapy, site, job):
    options = two_hosts(site) | job
    result = scrapy("BreadthFirst", "urls", FRONTIER_MAX_ITEMS_PER_HOST=1, **options)
    assert (by_host(site), result.stats["finish_reason"]) == ([2, 2], "frontier_max_items_per_host")
    assert not scrapy("BreadthFirst", "urls", FRONTIER_MAX_ITEMS_PER_HOST=1, **options).items
    scrapy("BreadthFirst", "urls", FRONTIER_MAX_ITEMS_PER_HOST=5, **options)
    assert by_host(site) == [6, 6]


@pytest.mark.parametrize("by", ["signal", "meta"])
def test_a_project_retires_a_host_and_the_command_brings_it_back(scrapy, site, job, by):
    options = two_hosts(site) | job | SERIAL
    result = scrapy("BreadthFirst", "retiring", by=by, **options)
    assert (by_host(site), result.stats["finish_reason"]) == ([21, 2], "frontier_hosts_retired")
    assert scrapy.frontier("status", "--json", **job)["paused_hosts"] == ["localhost"]
    scrapy.frontier("unpause", "LocalHost", **job)
    scrapy("BreadthFirst", "retiring", by="nobody", FRONTIER_IGNORE_ARGUMENTS="by", **options)
    assert by_host(site) == [21, 21]


@pytest.mark.once
@pytest.mark.parametrize("case", list(small_sites.CASES)[1:3])
def test_one_item_from_each_of_many_sites(case):
    sites = small_sites.SmallSites(50, seed=7)
    items, useful, _ = small_sites.run(small_sites.CASES[case], sites, 50)
    assert (items, useful <= 5 * items) == (len(sites.with_contact), True)


def test_each_run_gets_its_own_budget_until_the_jobs_is_spent(scrapy, site, job):
    site.pages = tree(100)
    options = {"FRONTIER_MAX_REQUESTS_PER_RUN": 20, "FRONTIER_MAX_REQUESTS": 50, **job}
    for total, reason in [(20, "_per_run"), (40, "_per_run"), (50, ""), (50, "")]:
        result = scrapy("BreadthFirst", seeds="/0", **options)
        assert len(site.hits) == total
        assert result.stats["finish_reason"] == f"frontier_max_requests{reason}"
        assert ("FRONTIER_MAX_REQUESTS=50 is spent" in result.log) == (not reason)


def test_a_redirects_target_is_charged_to_its_own_host(scrapy, site, anywhere):
    def answer(hit):
        if hit.host == "127.0.0.1":
            return redirect(site.url(hit.path, "localhost"), 301)
        return html(*(site.url(f"/{n}") for n in range(40)))

    site.fallback = answer
    assert len(scrapy("BreadthFirst", FRONTIER_MAX_PAGES_PER_HOST=10, **anywhere).items) == 10
    assert sum(hit.host == "localhost" for hit in site.hits) == 10

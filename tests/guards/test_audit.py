"""What the trap guard sets aside is sampled, and the crawl says what it may have missed."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from scrapy_frontiers.frontier.bound import Group, most_missed
from tests.guards.test_unproductive import ADDON, EVERYWHERE, GUARD, count, number, prose
from tests.server import Reply, html

SENTENCE = r"The guards skipped ([\d,]+) requests and sampled (\d+) more, so at most (\d+) items"


def offers(site, size, rare):
    """Each product links to a page of offers. Those that have one end in 7."""
    site.pages = {"/": html(*(f"/product/{n}" for n in range(size)))}

    def page(hit):
        if "offers" in hit.path:
            return html(text=prose(hit.path) if hit.path[-1] == "7" else "None yet")
        n = number(hit)
        return html(f"/offers?of={n}{7 if n in rare else 0}", text=prose(n))

    site.fallback = page
    return {"items": "product|offers.*7$"}


@pytest.mark.parametrize("spider", ["links", "lambdas"])
@pytest.mark.slow
def test_a_find_brings_its_pattern_back(scrapy, site, anywhere, spider):
    options = offers(site, 400, range(200, 400, 10))
    result = scrapy(
        "BreadthFirst", spider, FRONTIER_TRAP_PATIENCE=20, **options, **GUARD, **anywhere
    )
    assert len(result.paths) == len(set(result.paths)) == 420
    assert result.stats["frontier/released/trap"] > 100
    assert "The guards skipped" not in result.log


def test_requests_that_no_job_can_store_are_audited_too(scrapy, site, job):
    site.pages = {"/": html("/record", *(f"/empty?n={n}1" for n in range(90)), "/empty?n=3")}
    site.fallback = html()
    result = scrapy("BreadthFirst", "lambdas", items="record|=3$", **GUARD, **job)
    assert (result.paths, site.paths.count("/")) == (["/empty?n=3", "/record"], 1)


@pytest.mark.slow
def test_the_log_and_status_say_what_may_be_missing(scrapy, site, job):
    options = offers(site, 500, ()) | GUARD | job
    result = scrapy("BreadthFirst", FRONTIER_TRAP_PATIENCE=10, **options)
    skipped, sampled, missing = map(int, re.search(SENTENCE, result.log).groups())
    assert (skipped, sampled >= 190, missing < 20) == (500 - count(site, "offers"), True, True)
    assert result.stats["frontier/audit/missing_at_most"] == missing
    assert result.stats["frontier/coverage/low"] < 1
    status = " ".join(scrapy.frontier("status", **job).split())
    assert re.search(SENTENCE, status)[0] in result.log
    assert "complete" not in status
    site.forget()
    scrapy("BreadthFirst", FRONTIER_TRAP_PATIENCE=10, **options)
    assert count(site, "offers") == 0
    assert "skipped" not in scrapy("BreadthFirst", FRONTIER_TRAP_PATIENCE=0, **options).log
    assert count(site, "offers") == skipped


@pytest.mark.slow
def test_a_later_run_audits_what_an_earlier_one_set_aside(scrapy, site, job):
    options = offers(site, 300, range(150, 300, 10)) | GUARD | job
    first = scrapy("BreadthFirst", FRONTIER_MAX_PAGES=370, **options)
    assert first.stats["frontier/audit/skipped"] > 200
    assert len({*first.paths, *scrapy("BreadthFirst", **options).paths}) == 315


def test_a_fleet_audits_together(scrapy, site, redis):
    options = offers(site, 300, range(150, 300, 10)) | ADDON | redis.settings
    workers = [scrapy.start(None, CONCURRENT_REQUESTS=3, **options) for _ in range(2)]
    assert len({path for worker in workers for path in scrapy.wait(worker).paths}) == 315


@EVERYWHERE
@pytest.mark.slow
def test_a_listing_that_pays_outlasts_many_of_its_pattern_that_do_not(scrapy, site, order):
    def listing(hit):
        kind, page = (int(pair.partition("=")[2]) for pair in hit.path.split("&"))
        more = [f"/list?kind={kind}&page={page + 1}"] * (page < 12 or kind != 40)
        return html(*[f"/record/{page}"] * (kind == 40), *more)

    site.pages = {"/": html(*(f"/list?kind={n}&page=1" for n in range(80))), "/list": listing}
    site.fallback = html()
    result = scrapy(order, items="record", CLOSESPIDER_PAGECOUNT=3000, **GUARD)
    assert (len(result.paths), result.stats["finish_reason"]) == (12, "finished")


def test_errors_teach_nothing(scrapy, site):
    site.pages = {"/": html(*(f"/record/{n}" for n in range(200)))}
    site.fallback = lambda hit: Reply(html(), 500 if number(hit) % 100 < 90 else 200)
    result = scrapy("BreadthFirst", items="record", RETRY_ENABLED=False, **GUARD)
    assert (len(result.paths), result.stats.get("frontier/dropped/trap/barren")) == (20, None)


def test_each_kind_of_link_on_the_start_page_is_tried_before_variants_of_one(scrapy, site):
    tabs = [f"/project/{name}" for name in ("issues", "pulls", "wiki", "activity", "all")]
    site.pages = {"/": html(*(f"/project/file/{n}" for n in range(200)), *tabs)}
    site.pages["/project/all"] = html(*(f"/record/{n}" for n in range(20)))
    site.fallback = lambda hit: html(*(f"{hit.path}/{tab}" for tab in "abc"), text=prose(hit.path))
    scrapy(None, items="^/record/\\d+$", FRONTIER_MAX_PAGES=40, CONCURRENT_REQUESTS=1, **ADDON)
    assert set(site.paths[1:7]) >= set(tabs)


def test_the_log_says_when_an_item_key_would_help(scrapy, site):
    site.pages = {"/": html(*(f"/topic/{n}?post={m}" for n in range(10) for m in range(5)))}
    site.fallback = lambda hit: html(title=hit.path.partition("?")[0])
    assert "differs only in 'views'" in scrapy(None, "counting", items="topic", **ADDON).log
    keyed = scrapy(None, "counting", items="topic", FRONTIER_ITEM_KEY="title", **ADDON)
    assert "differs only" not in keyed.log


@given(st.integers(0, 500), st.integers(1, 200))
def test_the_bound_is_the_hypergeometric_one(pages, samples):
    def chance_of_missing(hidden):
        return math.comb(pages + samples - hidden, samples) / math.comb(pages + samples, samples)

    bound = most_missed([Group(pages, samples)])
    assert chance_of_missing(bound) >= 0.01 - 1e-12
    assert bound == pages or chance_of_missing(bound + 1) < 0.01 + 1e-12
    assert most_missed([Group(pages, samples), Group(7, 0)]) == bound + 7


@given(st.integers(0, 500), st.integers(1, 200), st.integers(1, 200))
def test_the_bound_allows_for_what_the_samples_found(pages, samples, finds):
    finds = min(finds, samples)

    def chance_of_so_few(hidden):
        return hypergeom.cdf(finds, pages + samples, hidden + finds, samples)

    bound = most_missed([Group(pages, samples, finds)])
    assert chance_of_so_few(bound) >= 0.01 - 1e-9
    assert bound == pages or chance_of_so_few(bound + 1) < 0.01 + 1e-9

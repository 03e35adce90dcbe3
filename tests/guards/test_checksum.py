import random

import pytest

from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.guards.simhash_index import SimhashIndex
from tests.server import Reply, html, in_turn

GUARD = {
    "DOWNLOADER_MIDDLEWARES": {"scrapy_frontiers.ChecksumDedupMiddleware": 90},
    "CONCURRENT_REQUESTS": 1,
}
ARTICLE = " ".join(f"word{n}" for n in range(3000))


def serve(site, pages, *more_links):
    site.pages = pages | {"/": html(*pages, *more_links)}
    site.fallback = lambda hit: html(text=hit.path)


@pytest.mark.parametrize("order", [None, "AStar", "OPICPriorityQueue"])
def test_a_copy_reaches_the_spider_once_and_names_its_original(scrapy, site, order):
    serve(site, dict.fromkeys(["/a", "/b", "/c"], html("/x", text="The same")))
    result = scrapy(order, **GUARD)
    (kept,) = set(result.paths) & {"/a", "/b", "/c"}
    assert f"is a copy of {site.url(kept)}" in result.log
    assert result.stats["frontier/dropped/checksum"] == 2


def test_what_is_never_a_copy(scrapy, site):
    same, shell = html(text="The same"), "<title>My app</title><script src='/app.js'></script>"
    pages = {"/first": same, "/empty1": "", "/empty2": "", "/shell1": shell, "/shell2": shell}
    pages |= dict.fromkeys(["/error1", "/error2"], Reply("Not here", 404))
    pages |= dict.fromkeys(["/en/", "/ro/"], html("page", text="Index"))
    pages |= {"/flaky": in_turn(Reply("Flaky", 500), "Flaky")}
    wishes = ["unfiltered", "callback", "argument", "allowed"]
    serve(site, pages, *(f"/{wish}#{wish}" for wish in wishes))
    site.pages |= dict.fromkeys([*(f"/{wish}" for wish in wishes), "/robots.txt"], same)
    options = {"ROBOTSTXT_OBEY": True, "HTTPERROR_ALLOW_ALL": True, **GUARD}
    result = scrapy("BreadthFirst", "passing", **options)
    assert set(result.paths) == {*site.pages, "/en/page", "/ro/page"} - {"/robots.txt"}


def test_ignoring_links_cuts_off_a_mirrored_folder(scrapy, site):
    serve(site, dict.fromkeys(["/en/", "/mirror/"], html("page", text="Index")))
    result = scrapy("BreadthFirst", FRONTIER_CHECKSUM_IGNORE_LINKS=True, **GUARD)
    assert result.paths == ["/", "/en/", "/en/page"]


@pytest.mark.parametrize(
    ("mode", "copies"), [("body", []), ("Text", ["/markup"]), ("near", ["/markup", "/edited"])]
)
def test_kinds_of_checksum(scrapy, site, mode, copies):
    def product(name="Tent", price="€10", script="", more=""):
        return f"<script>{script}</script><b class=name>{name}</b><p>{ARTICLE} {more}<p>{price}"

    pages = {"/first": product(), "/markup": product(script="1"), "/edited": product(more="today")}
    serve(site, pages | {"/name": product(name="Boot"), "/price": product(price="€12")})
    result = scrapy("BreadthFirst", FRONTIER_CHECKSUM=mode, **GUARD)
    assert set(site.pages) - set(result.paths) == set(copies)


def test_checksums_resume_and_a_page_is_no_copy_of_itself(scrapy, site):
    serve(site, dict.fromkeys(["/a", "/b"], html(text="The same")))
    site.pages["/again"] = html("/")
    assert scrapy("BreadthFirst", JOBDIR="job", FRONTIER_MAX_PAGES=2, **GUARD).paths == ["/", "/a"]
    other = {"seeds": "/again", "FRONTIER_IGNORE_ARGUMENTS": "seeds"}
    assert scrapy("BreadthFirst", JOBDIR="job", **other, **GUARD).paths == ["/", "/again"]
    assert "/b" in site.paths


def test_the_simhash_index_agrees_with_a_scan():
    dice, index, stored = random.Random(0), SimhashIndex(MemoryMetadata(), "", ""), [0]
    index.add(0)
    for _ in range(600):
        flips = sum(1 << bit for bit in dice.sample(range(64), dice.randint(0, 6)))
        simhash = dice.choice(stored) ^ flips
        least = min((simhash ^ other).bit_count() for other in stored)
        assert (index.add(simhash) ^ simhash).bit_count() == (least if least <= 3 else 0)
        stored += [simhash] * (least > 3)


@pytest.mark.parametrize("order", [None, "BreadthFirst"])
@pytest.mark.parametrize("via", ["meta", "_meta", "url", "link"])
def test_a_page_is_no_copy_if_the_spider_would_make_something_else_of_it(scrapy, site, order, via):
    serve(site, {f"/stock/{n}": html(text="It is in stock") for n in range(9)})
    result = scrapy(order, "stock", items="^$", via=via, **GUARD | {"CONCURRENT_REQUESTS": 8})
    assert len({item["sku"] for item in result.items}) == 9


@pytest.mark.parametrize(
    ("body", "kind"),
    [('{"in_stock": true}', "application/json"), ("<ok/>", "text/xml"), ("yes", "text/plain")]
    + [(body, "text/html") for body in ('{"in_stock": true}', "<b>In stock now</b>", "1")],
)
def test_a_small_answer_is_no_copy(scrapy, site, body, kind):
    serve(site, dict.fromkeys(["/a", "/b"], Reply(body, headers={"Content-Type": kind})))
    assert scrapy("BreadthFirst", **GUARD).paths == ["/", "/a", "/b"]


def test_copies_pass_where_the_spider_reads_their_urls(scrapy, site):
    site.pages = {"/": html(*(f"/{name}" for name in "abcde"))}
    for name in "abcde":
        site.pages[f"/{name}"] = html(*(f"/{name}?{c}" for c in ("red", "blue")), title=name)
    assert len(scrapy("AStar", "colours", items="[a-e]", **GUARD).items) == 15

"""Seeing where the requests go, and acting on it."""

import json
import random
import re
from functools import partial

import pytest
from lxml import html as lxml_html

from scrapy_frontiers.cli.denials import best_denials, expression_for
from scrapy_frontiers.config import Config
from scrapy_frontiers.frontier.filters import UrlFilter
from scrapy_frontiers.jobs.commands import CommandQueue, JobCommand
from scrapy_frontiers.patterns.entries import any_of
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.site_stats.counts import Outcome
from scrapy_frontiers.site_stats.entries import Entry
from scrapy_frontiers.site_stats.site_stats import SiteStats
from tests.server import Reply, html, redirect, tree

pytestmark = pytest.mark.once

PRODUCTS = [f"/product/{n}" for n in range(20)]
POSTS = [f"/blog/{n}" for n in range(30)]
ITEMS = {"items": r"^/product/\d+$"}


@pytest.fixture
def frontier(scrapy, job):
    return partial(scrapy.frontier, **job)


@pytest.fixture
def shop(site):
    """The lists bring no item, but the products are found only through them."""
    site.pages = {"/": html("/list/0", *POSTS), **{post: html(text=post) for post in POSTS}}
    for n in range(5):
        site.pages[f"/list/{n}"] = html(*PRODUCTS[4 * n : 4 * n + 4], f"/list/{(n + 1) % 5}")
    site.pages |= {path: html(f"{path}?do=print", text=path) for path in PRODUCTS}
    return site


def test_the_advised_denials_save_what_they_say_and_lose_no_item(scrapy, shop, job, frontier):
    scrapy("BreadthFirst", **ITEMS, **job)
    table = frontier("patterns", "--json")
    counts = {
        row["pattern"].partition("/")[2]: (row["requests"], row["new_items"], row["pending"])
        for row in table["patterns"]
    }
    assert counts == {
        "blog/N": (30, 0, 0),
        "product/N": (20, 20, 0),
        "product/N?do=print": (20, 0, 0),
        "list/N": (5, 0, 0),
        "": (1, 0, 0),
    }
    assert [saving["requests"] for saving in table["deny"]] == [30, 20]
    assert frontier("patterns").splitlines()[-1] == table["deny_line"]
    exec(table["deny_line"], settings := {})
    shop.forget()
    again = scrapy("BreadthFirst", FRONTIER_DENY=settings["FRONTIER_DENY"], **ITEMS)
    assert (again.paths, len(shop.hits)) == (sorted(PRODUCTS), table["requests"] - 50)
    status = frontier("status", "--json")
    assert (status["items"], status["items_per_100_requests"]) == (20, round(2000 / 76, 1))
    assert (status["coverage"]["estimate"], status["seconds_left"]) == (1, None)


def test_what_a_filter_dropped_is_listed_and_comes_back(scrapy, site, job, frontier):
    site.pages = {"/": html("/in/a", "/in/no/1", "/in/no/2", "/out", "/in/moved")}
    site.pages |= {"/in/moved": redirect("/in/no/3"), "/in/a": html("/in/no/1")}
    site.fallback = "text"
    options = {"FRONTIER_ALLOW": "/in/", "FRONTIER_DENY": "/no/", **job}
    assert scrapy("AStar", **options).paths == ["/", "/in/a"]
    rows = frontier("dropped", "--json")
    assert [(row["rule"], row["dropped"], row["kept"]) for row in rows] == [
        ("allow", 1, 1),
        ("deny", 3, 3),
    ]
    assert frontier("retry", "--dropped", rows[1]["pattern"], "--json") == {"queued_again": 3}
    site.forget()
    assert scrapy("AStar", **options).paths == ["/in/no/1", "/in/no/2", "/in/no/3"]
    assert {hit.path: hit.headers["Referer"] for hit in site.hits}["/in/no/2"] == site.url("/")
    assert [row["rule"] for row in frontier("dropped", "--json")] == ["allow"]
    assert sum(row["dropped"] for row in frontier("patterns", "--json")["patterns"]) == 1


def test_a_resume_applies_new_filters_to_the_queue(scrapy, site, job, frontier):
    site.pages = {"/": html("/in/a", "/in/no", "/out")}
    site.fallback = "text"
    scrapy("BreadthFirst", FRONTIER_MAX_PAGES=1, **job)
    filters = {"FRONTIER_ALLOW": "/in/", "FRONTIER_DENY": "/no"}
    assert scrapy("BreadthFirst", **filters, **job).paths == ["/in/a"]
    rows = frontier("dropped", "--json")
    assert sorted((row["rule"], row["kept"]) for row in rows) == [("allow", 1), ("deny", 1)]


def test_a_copy_that_is_brought_back_no_longer_counts_as_dropped(scrapy, site, job, frontier):
    site.pages = {"/": html("/a", "/b"), "/a": "The same text", "/b": "The same text"}
    options = {"ADDONS": {"scrapy_frontiers.Addon": 0}, "CONCURRENT_REQUESTS": 1, **job}
    assert len(scrapy(None, **options).paths) == 2
    assert frontier("status", "--json")["dropped"] == 1
    frontier("retry", "--dropped", "checksum")
    assert len(scrapy(None, **options).paths) == 1
    assert frontier("status", "--json")["dropped"] == 0


def test_a_denial_acts_on_a_running_crawl_and_lasts(scrapy, shop, job, frontier):
    options = {"CONCURRENT_REQUESTS": 1, **ITEMS, **job}
    shop.pages |= {post: Reply("text", seconds=0.5) for post in POSTS}
    crawl = scrapy.start("BreadthFirst", **options)
    scrapy.until(crawl, lambda: len(shop.hits) >= 4)
    scrapy.until(crawl, lambda: frontier("status", "--json")["requests_per_minute"])
    name = frontier("patterns", "--json")["patterns"][0]["pattern"]
    assert name.endswith("/blog/N")
    frontier("deny", name, "do=print")
    fetched = len(shop.hits)
    assert scrapy.wait(crawl).paths == sorted(PRODUCTS)
    assert len(set(shop.paths[fetched:]) & set(POSTS)) <= 3
    assert not [path for path in shop.paths if "print" in path]
    assert sorted(frontier("status", "--json")["denied"]) == sorted([name, "do=print"])

    missed = set(POSTS) - set(shop.paths)
    shop.pages |= dict.fromkeys(POSTS, html("/product/0?do=print&again"))
    assert frontier("undeny", name, "--json") == {"undenied": 1, "queued_again": len(missed)}
    assert "is not denied" in frontier("undeny", name, status=1)
    shop.forget()
    scrapy("BreadthFirst", **options)
    assert sorted(shop.paths) == sorted(missed)


def test_a_new_deny_setting_applies_to_the_queue(scrapy, shop):
    scrapy("BreadthFirst", FRONTIER_MAX_PAGES=1, JOBDIR="job")
    stats = scrapy("BreadthFirst", FRONTIER_DENY="/blog/", JOBDIR="job").stats
    assert (stats["frontier/dropped/deny"], set(POSTS) & set(shop.paths)) == (30, set())


def test_add_checks_and_uses_the_callback(scrapy, site, job, frontier):
    site.fallback = "text"
    scrapy("AStar", "details", **job)
    assert "parse, parse_details" in frontier("add", "--callback", "x", site.url("/a"), status=1)
    frontier("add", "--callback", "parse_details", site.url("/a"))
    assert scrapy("AStar", "details", **job).items == [{"details": "/a"}]


@pytest.mark.slow
def test_watching_shows_the_queue_grow_and_then_the_time_left(scrapy, site):
    site.pages = {path: Reply(page, seconds=0.03) for path, page in tree(500, fanout=2).items()}
    crawl = scrapy.start("BreadthFirst", seeds="/0", CONCURRENT_REQUESTS=1, JOBDIR="job")
    scrapy.until(crawl, lambda: site.hits)
    watcher = scrapy.start(None, command=["frontier", "status", "--watch", "--json"], JOBDIR="job")
    scrapy.wait(crawl)
    watcher.kill()
    reports = list(map(json.loads, scrapy.wait(watcher).output.splitlines()))
    assert any(report["is_growing"] for report in reports)
    last = [report for report in reports if report["seconds_left"] is not None][-1]
    assert 0 < last["items_per_minute"] == last["requests_per_minute"] <= 2000


def test_crawled_text_stays_text(scrapy, site):
    path = "/%5Bred%5D%3Cscript%3E%1B%5B2J?[bold]=[/x]"
    site.pages, site.fallback = {"/": html(path)}, "text"
    scrapy("BreadthFirst", JOBDIR="job")
    shown = scrapy.frontier("patterns", JOBDIR="job")
    assert "[bold]" in shown or "%5Bbold%5D" in shown
    assert "\x1b" not in shown
    scrapy.frontier("deny", "<script>\\[/x]", JOBDIR="job")
    assert "<script>\\[/x]" in scrapy.frontier("status", JOBDIR="job")
    assert "regular expression" in scrapy.frontier("deny", "a(", status=1, JOBDIR="job")
    scrapy.frontier("report", "-o", "report.html", JOBDIR="job")
    assert not lxml_html.parse(scrapy.folder / "report.html").xpath("//script")


def test_the_report_shows_the_tail(scrapy, shop):
    scrapy("AdaptiveAStar", JOBDIR="job", **ITEMS)
    scrapy.frontier("report", "-o", "report.html", JOBDIR="job")
    page = lxml_html.parse(scrapy.folder / "report.html")
    *_, before, last = (p.split(",") for p in page.xpath("//polyline/@points")[0].split()[:-1])
    assert before[1] == last[1]
    assert "76 requests brought 20 items" in page.getroot().text_content()


@pytest.mark.parametrize("seed", range(30))
def test_no_advice_matches_a_url_that_was_needed(seed):
    dice, site_stats, needed = random.Random(seed), SiteStats(), []
    names = ["a", "b", "a.json", "7", "12.json", "x-1"] + [
        c + d for c in "klmnop" for d in "qrstuv"
    ]
    is_fruitful = {}
    for _ in range(600):
        path = "/".join(dice.choices(names[: dice.choice([6, 42])], k=dice.randint(0, 3)))
        query = dice.choice(["", "", "?do=diff", "?do=show", f"?do={dice.choice(names)}", "?n=4"])
        url = f"http://shop.example/{path}{query}"
        has_item = is_fruitful.setdefault(outline(url), dice.random() < 0.02)
        site_stats.apply(Entry(page=Outcome(outline(url), url, has_item, has_item)))
        needed += [url] * has_item
        assert re.search(expression_for(outline(url)), url)
    advice = UrlFilter(Config(deny=tuple(saving.entry for saving in best_denials(site_stats))))
    assert not list(filter(advice.rule_against, needed))


def test_a_url_in_a_parameter_is_not_taken_for_further_parameters():
    denies = any_of("FRONTIER_DENY", ["[?&;]s=", "/é/"])
    assert not denies("http://a.example/item?back=%2Fsearch%3Fs%3Dtent%26s%3d1")
    assert denies("http://a.example/search?s=1")
    assert denies("http://a.example/%C3%A9/")


def test_arguments_as_users_paste_them(scrapy, site):
    site.pages = {"/": html("/news/1", "/news/2", "/news/offers", "/a?x=1", "/a?x=12")}
    site.fallback = "text"
    frontier = partial(scrapy.frontier, JOBDIR="job")
    scrapy("BreadthFirst", JOBDIR="job", FRONTIER_MAX_PAGES=1)
    frontier("deny", site.url("/news/N"), site.url("/a?x=1"))
    assert scrapy("BreadthFirst", JOBDIR="job").paths == ["/a?x=12", "/news/offers"]
    assert "apart from 3 dropped" in frontier("status")
    assert "matches typo" in frontier("retry", "--dropped", site.url("/a?x=1"), "typo")
    status = frontier("status", "--json")
    assert (status["pending"], status["dropped"], status["coverage"]) == (1, 2, None)
    assert "has brought items" in frontier("deny", "offers")
    assert "Is it 127.0.0.1?" in frontier("pause", "127.0.0.11")


def test_a_running_crawl_waits_for_a_paused_host(scrapy, site, job, frontier):
    site.pages = {path: Reply(page, seconds=0.2) for path, page in tree(30).items()}
    crawl = scrapy.start("BreadthFirst", seeds="/0", CONCURRENT_REQUESTS=1, **job)
    scrapy.until(crawl, lambda: len(site.hits) > 1)
    with site.held_back():
        frontier("pause", f"127.0.0.1:{site.server_port}")
    scrapy.until(crawl, lambda: "Only paused" in crawl.stem.with_suffix(".log").read_text())
    assert len(site.hits) < 30
    site.pages = tree(30)
    frontier("unpause", site.url("/"))
    assert len(scrapy.wait(crawl).paths) == 30


def test_a_command_that_a_killed_crawl_left_counts_and_can_be_undone(scrapy, shop):
    scrapy("BreadthFirst", JOBDIR="job", FRONTIER_MAX_PAGES=1)
    CommandQueue(scrapy.folder / "job").post(JobCommand(deny={"/blog/": "/blog/"}))
    assert scrapy.frontier("status", "--json", JOBDIR="job")["denied"] == ["/blog/"]
    scrapy.frontier("undeny", "/blog/", JOBDIR="job")
    assert set(POSTS) <= set(scrapy("BreadthFirst", JOBDIR="job").paths)

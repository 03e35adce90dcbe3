"""FRONTIER_PLAN in real crawls, night after night."""

import json
import random
import re

import pytest

from benchmarks.daily_shop import DailyShop
from tests.server import Reply, html, redirect

ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
ORDERS = (*(f"by{letter}" for letter in "abcdefghijklm"), "wide")
CHANGED = "seems to have changed"


class Nights:
    def __init__(self, scrapy, site):
        self.scrapy, self.site, self.path = scrapy, site, scrapy.folder / "plan.json"

    def __call__(self, order="BreadthFirst", spider="wares", **options):
        self.site.forget()
        return self.scrapy(order, spider, FRONTIER_PLAN="plan.json", FRONTIER_SEED=1, **options)

    def rules(self, *roles):
        (host,) = json.loads(self.path.read_text())["hosts"].values()
        return [rule["pattern"] for rule in host["patterns"] if rule["role"] in roles]

    def edit(self, old, new):
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))


@pytest.fixture
def night(scrapy, site):
    return Nights(scrapy, site)


def prices(result):
    return {item["sku"]: item["price"] for item in result.items}


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize("guards", [{}, ADDON | {"FRONTIER_TRAP_PATIENCE": 5}])
@pytest.mark.slow
def test_of_fourteen_orders_the_cheapest_is_kept(night, site, is_flat, guards):
    shop = site.serve(DailyShop(100, 5, ORDERS, is_flat=is_flat))
    night(**guards)
    followed = [rule for rule in night.rules("items", "listing") if "sort" in rule]
    assert sorted(followed) == ["/list?page=N&sort=wide", "/list?sort=wide"]
    first = night.path.read_text()
    assert prices(night(**guards)) == shop.items()
    assert len(site.hits) <= 13 + 100 * (not is_flat) + 25
    assert night.path.read_text() == first
    shop.next_day(new=3)
    result = night(**guards)
    assert (prices(result), CHANGED in result.log) == (shop.items(), False)


def test_the_second_night_on_each_backend(night, scrapy, site, anywhere):
    shop = site.serve(DailyShop(60, orders=("name", "price")))
    night("AdaptiveAStar", **anywhere)
    if anywhere:
        scrapy.frontier("reset", "--yes", **anywhere)
    result = night("AdaptiveAStar", **anywhere)
    assert prices(result) == shop.items()
    assert result.stats["frontier/plan/sampled"] >= 20
    assert 67 + 20 <= len(site.hits) <= 67 + 25


@pytest.mark.parametrize(("share", "samples"), [(0, 0), (0.01, 20), (0.5, 40)])
def test_the_size_of_the_audit(night, site, share, samples):
    site.serve(DailyShop(80))
    night()
    night(FRONTIER_AUDIT=share)
    assert sum("reviews" in path or path == "/about" for path in site.paths) == samples


@pytest.mark.parametrize(
    ("change", "warns"),
    [
        ({"listing": "/catalogue"}, False),
        ({"folder": "/product/"}, False),
        ({"left_out": set(range(8))}, True),
        ({"left_out": set(range(50))}, True),
    ],
    ids=["listings move", "records move", "the audit finds items", "far fewer come"],
)
@pytest.mark.slow
def test_a_redesign_loses_nothing_and_mends_the_plan(night, site, change, warns):
    shop = site.serve(DailyShop(60, orders=("name", "price", "date")))
    night(**ADDON)
    vars(shop).update(change)
    result = night(**ADDON)
    assert (prices(result), CHANGED in result.log) == (shop.items(), warns)
    result = night(**ADDON)
    assert (prices(result), CHANGED in result.log) == (shop.items(), False)
    assert len(site.hits) <= 68 + 25


def test_a_new_section_is_explored(night, site):
    shop = site.serve(DailyShop(30))
    night()
    shop.more_links = ["/outlet", "/jobs"]
    site.pages = {
        "/outlet": html("/outlet/a"),
        "/outlet/a": '<p data-sku="a" data-price="1">',
        "/jobs": html(),
    }
    assert prices(night()) == shop.items() | {"a": "1"}
    assert "/outlet/a" in night.rules("items")
    assert "/about|jobs" in night.rules("skip")


def test_edits_last_through_a_redesign(night, site):
    shop = site.serve(DailyShop(40, orders=("name",), more_links=["/old/a"]))
    site.pages = {"/old/a": '<p data-sku="a" data-price="1">'}
    night()
    night.edit('"/old/a", "role": "items"', '"/old/**", "role": "Skip", "note": "out of date"')
    night.edit('"/about", "role": "skip"', '"/about", "role": "listing"')
    for shop.left_out in (set(), set(range(20)), set(range(20))):
        result = night()
        assert prices(result) == shop.items()
        assert "/about" in site.paths
        assert "/old/a" not in site.paths
    assert CHANGED not in result.log
    assert "out of date" in night.path.read_text()


def test_an_edit_during_the_crawl_is_kept(night, site):
    shop = site.serve(DailyShop(20))
    night()
    shop.next_day(new=2)

    def edit(hit):
        night.edit('"/about", "role": "skip"', '"/about", "role": "listing"')
        return shop.page("/p/3")

    site.pages = {"/p/3": edit}
    night()
    assert "/about" in night.rules("listing")
    assert '"items": 22' in night.path.read_text()


@pytest.mark.parametrize("trouble", ["budget", "block", "failure", "empty"])
def test_a_bad_night_leaves_the_plan_alone(night, site, trouble):
    shop = site.serve(DailyShop(60, orders=("name",)))
    night()
    before, options = night.path.read_text(), {"RETRY_ENABLED": False, "check": False}
    if trouble == "budget":
        options["FRONTIER_MAX_REQUESTS"] = 30
    elif trouble == "block":
        site.fallback = lambda hit: (
            shop.page(hit.path) if len(site.hits) < 25 else Reply(status=403)
        )
    elif trouble == "failure":
        site.pages = {"/list?page=3": Reply(status=500)}
    else:
        site.fallback = html(text="Back soon")
    result = night(**options)
    assert night.path.read_text() == before
    if trouble == "failure":
        assert (prices(result), CHANGED in result.log) == (shop.items(), False)
        assert len(site.hits) <= 68 + 6 + 25 + 3


def test_a_killed_night_goes_on_with_its_plan(night, scrapy, site, job):
    shop = site.serve(DailyShop(60, orders=("name",)))
    night()
    before, options = night.path.read_text(), {"FRONTIER_PLAN": "plan.json", "FRONTIER_LEASE": 1}
    site.forget()
    scrapy.kill_at(70, "BreadthFirst", "wares", **job, **options)
    assert night.path.read_text() == before
    result = scrapy("BreadthFirst", "wares", **job, **options)
    assert CHANGED not in result.log
    assert {f"/p/{sku}" for sku in shop.prices} <= set(site.paths)
    assert night.path.read_text() == before


def test_a_fleet_mends_its_plan(night, scrapy, site, redis):
    shop = site.serve(DailyShop(60, orders=("name",)))
    night()
    shop.left_out = set(range(30))
    site.pages = {"/": Reply(shop.page("/"), seconds=1)}
    options = redis.settings | {"FRONTIER_PLAN": "plan.json"}
    workers = [scrapy.start("BreadthFirst", "wares", **options) for _ in range(2)]
    first, second = map(scrapy.wait, workers)
    assert prices(first) | prices(second) == shop.items()
    assert "/list?page=N&sort=name" in night.rules("listing")


def test_a_parameter_that_means_nothing(night, site):
    def page(hit):
        name = re.match(r"/p/(\d+)", hit.path)[1]
        others = (f"/p/{n}?ref={name}x" for n in range(10, 16) if n < 13 or name == "10")
        return html(*others, text=f'<i data-sku="{name}" data-price="1">')

    site.pages = {"/": html(*(f"/p/{n}?ref=home1" for n in range(13)))}
    site.fallback = page
    night()
    assert '"ignored_parameters": {"ref": 3}' in night.path.read_text()
    assert len(prices(night(FRONTIER_AUDIT=0))) == 16
    assert len(site.hits) == 17


def test_a_mistake_stops_the_crawl_and_keeps_the_file(night, site):
    site.serve(DailyShop(10))
    night()
    night.edit('"role": "items"', '"role": "itmes"')
    before, result = night.path.read_text(), night(check=False)
    assert (result.status, site.hits, night.path.read_text()) == (1, [], before)
    assert "pattern 1 ('/p/N'): the role 'itmes'" in result.errors[0]
    night.edit("itmes", "items")
    assert "of the spider 'wares'" in night(spider="links", check=False).errors[0]


def test_a_plan_that_cannot_be_written_is_a_warning(scrapy, site):
    site.serve(DailyShop(10))
    (scrapy.folder / "file").touch()
    assert "Cannot write FRONTIER_PLAN" in scrapy("AStar", "wares", FRONTIER_PLAN="file/a.json").log


def test_the_command_plans_from_a_job_and_its_rules_crawl_as_well(scrapy, site, job):
    shop = site.serve(DailyShop(40, orders=("name", "wide")))
    scrapy("BreadthFirst", "wares", **job)
    (host,) = scrapy.frontier("plan", "--json", **job)["hosts"]
    assert (host["items"], host["requests"], host["full_crawl"]) == (40, 44, len(set(site.paths)))
    assert "so it saves 52%" in scrapy.frontier("plan", **job)
    rows = scrapy.frontier("patterns", "--json", **job)["patterns"]
    assert {row["leads_to"] for row in rows if row["pattern"].endswith("/list")} == {"/p/N"}
    (scrapy.folder / "pasted.py").write_text(
        "from scrapy.linkextractors import LinkExtractor\n"
        "from scrapy.spiders import CrawlSpider, Rule\n"
        f"class Pasted(CrawlSpider):\n    name, start_urls = 'pasted', [{site.url()!r}]\n"
        + "".join(
            f"    {line}\n" for line in scrapy.frontier("plan", "--rules", **job).splitlines()
        )
        + "    def parse_item(self, response):\n"
        + "        yield {k: response.css(f'::attr(data-{k})').get() for k in ('sku', 'price')}\n"
    )
    site.forget()
    assert prices(scrapy(None, command=["runspider", "pasted.py"])) == shop.items()
    assert len(site.hits) == 44


@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.slow
def test_the_patterns_of_a_plan_can_be_denied(scrapy, night, site, by_command):
    shop = site.serve(DailyShop(100, 5, ORDERS))
    night()
    skipped = [rule for rule in night.rules("skip") if "page=N" in rule]
    site.forget()
    if by_command:
        scrapy("BreadthFirst", "wares", JOBDIR="other", FRONTIER_MAX_PAGES=1)
        scrapy.frontier("deny", *skipped, JOBDIR="other")
    denials = {} if by_command else {"FRONTIER_DENY": skipped}
    assert prices(scrapy("BreadthFirst", "wares", JOBDIR="other", **denials)) == shop.items()
    assert skipped == ["/list?page=N"]
    assert [path for path in site.paths if path.startswith("/list?page=")] == []
    assert "/list?sort=wide&page=2" in site.paths


def ware(n, *links, head=""):
    return html(*links, text=f'{head}<i data-sku="{n}" data-price="1">Ware {n}</i>')


def test_a_complete_listing_is_preferred_to_related_links(night, site):
    def listing(base, skus, size):
        starts = range(0, len(skus), size)
        for start in starts:
            pager = [f"{base}?start={start + size}"] * (start != starts[-1])
            rows = (f"/p/{n}" for n in skus[start : start + size])
            site.pages[f"{base}?start={start}"] = html(*rows, *pager)

    listing("/all", range(80), 5)
    listing("/most", [n for n in range(80) if n % 8], 35)
    site.pages["/"] = html("/all?start=0", "/most?start=0")
    site.fallback = lambda hit: ware(n := int(hit.path[3:]), f"/p/{(n + 1) % 80}")
    night()
    assert night.rules("listing") == ["/all?start=N"]


def test_a_few_unlisted_records_are_reached_by_their_urls(night, site):
    dice = random.Random(1)

    def product(hit):
        path = hit.path.partition("?")[0]
        others = (int(path[3:]) + 1) % 60, *dice.sample(range(60), 3)
        links = ((f"/p/{n}?rec={dice.getrandbits(30):x}0a", f"Ware {n}") for n in others)
        return ware(path[3:], *links, head=f'<link rel="canonical" href="{path}">')

    site.pages, site.fallback = {"/": html(*(f"/p/{n}" for n in range(60) if n % 30))}, product
    assert len(prices(night("AdaptiveAStar", **ADDON))) == 60
    assert len(site.hits) < 110
    for _ in range(2):
        assert len(prices(night("AdaptiveAStar", FRONTIER_AUDIT=0, **ADDON))) == 60
        assert len(site.hits) == 61


def test_a_page_number_in_a_file_name_is_a_pattern_of_its_own(night, site):
    titles = [f"/what-we-did-on-day-{n}.html" for n in range(40)]
    for name, size in ("/index", 10), ("/news", 4):
        for page in range(40 // size):
            pager = [f"{name}{page + 2}.html"] * (page * size + size < 40)
            site.pages[f"{name}{page + 1}.html"] = html(*titles[page * size :][:size], *pager)
    site.pages["/"], site.fallback = html("/index1.html", "/news1.html"), lambda hit: ware(hit.path)
    night()
    assert (night.rules("listing"), night.rules("skip")) == (["/indexN.html"], ["/newsN.html"])
    assert (len(prices(night(FRONTIER_AUDIT=0))), len(site.hits)) == (40, 45)


def test_a_move_to_www_keeps_the_plan(night, site, monkeypatch):
    def answer(hit):
        host, _, path = hit.path.removeprefix("http://").partition("/")
        return shop.page(f"/{path}") if host == home else redirect(f"http://{home}/{path}", 301)

    monkeypatch.setenv("http_proxy", site.url(""))
    shop, site.fallback = DailyShop(40, orders=("name",)), answer
    for home in ("shop.example", "www.shop.example", "www.shop.example"):
        result = night(seeds="http://shop.example/", FRONTIER_AUDIT=0)
        assert (prices(result), CHANGED in result.log) == (shop.items(), False)
        assert home == "shop.example" or len(site.hits) <= 47
        assert list(json.loads(night.path.read_text())["hosts"]) == [home]


def test_a_plan_is_not_trusted_under_other_arguments(night, site):
    site.pages = {"/": html("/a/1", "/b/1"), "/a/1": html(), "/b/1": html()}
    night(spider="links", items="/a")
    result = night(spider="links", items="/[ab]/", FRONTIER_AUDIT=0)
    assert (result.paths, "other spider arguments" in result.log) == (["/a/1", "/b/1"], True)
    assert "other spider arguments" not in night(spider="links", items="/[ab]/").log

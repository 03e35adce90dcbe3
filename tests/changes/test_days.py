"""Passes of the change filter over many days: what they fetch, and what the change file says."""

import json
import random

import pytest

from benchmarks.daily_shop import DailyShop
from tests.changes.test_item_changes import wares
from tests.server import Reply, html, redirect, tagged
from tests.sitemaps.test_sitemaps import sitemap

ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
CHANGED = {"FRONTIER_REVISIT": "changed"}
EXPORTING = {"ITEM_PIPELINES": {"tests.project.daily_spiders.Exporting": 1}}


class Days:
    spider = "wares"

    def __init__(self, scrapy, site, job):
        self.scrapy, self.site, self.path = scrapy, site, scrapy.folder / "changes.jsonl"
        self.options = job | {"FRONTIER_ITEM_KEY": "sku", "FRONTIER_ITEM_IGNORE": "at"}
        self.options |= {"FRONTIER_CHANGES_FILE": "changes.jsonl", "FRONTIER_SEED": 1}

    def __call__(self, spider=None, **options):
        """Run a pass, and give its changes."""
        before = len(self.lines())
        self.site.forget()
        self.result = self.scrapy("ChangeFilter", spider or self.spider, **self.options | options)
        return sorted((line["change"], line["key"]["sku"]) for line in self.lines()[before:])

    def lines(self):
        text = self.path.read_text() if self.path.exists() else ""
        return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]

    def mirror(self):
        last = {line["key"]["sku"]: line["item"] for line in self.lines()}
        return {sku: item["price"] for sku, item in last.items() if item}

    def records(self):
        return sum(path.removeprefix("/p/").isdigit() for path in self.site.paths)


@pytest.fixture
def day(scrapy, site, job):
    return Days(scrapy, site, job)


@pytest.fixture
def folder_day(scrapy, site):
    return Days(scrapy, site, {"JOBDIR": "job"})


@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_quick_pass_reports_each_change_for_a_few_requests(day, scrapy, site, job, is_noisy):
    shop = site.serve(DailyShop(100, orders=("name",), is_noisy=is_noisy))
    day(**ADDON)
    for learning in (7 * is_noisy, 0):
        shop.next_day(changed=4, new=2, removed=2)
        assert len(day(**ADDON, **CHANGED)) == 8
        assert day.mirror() == shop.items()
        assert 8 + 5 <= day.records() <= 8 + 5 + learning + 3  # a 404 is tested for being a block
        assert len(site.hits) <= 55 + learning
    saved = scrapy.frontier("status", "--json", **job)["last_pass"]
    assert (saved["skipped"], saved["sampled"]) == (89, 5)
    assert f"at most {saved['unseen_at_most']} changes may be unseen" in day.result.log
    assert "The pass saved about" in scrapy.frontier("status", **job)
    scrapy.frontier("report", "-o", "report.html", **job)
    assert "The pass saved about" in (scrapy.folder / "report.html").read_text()


def test_a_full_pass_says_what_a_quick_one_would_save(folder_day, site):
    shop = site.serve(DailyShop(40))
    folder_day()
    shop.next_day(changed=2)
    assert len(folder_day()) == 2
    assert folder_day.records() == 40
    assert "changed would have saved about 77 requests" in folder_day.result.log


def test_each_record_is_seen_within_one_over_the_share_passes(folder_day, site):
    shop = site.serve(DailyShop(40))
    folder_day(**CHANGED)
    seen = set()
    for _ in range(4):
        shop.next_day(changed=3)
        folder_day(FRONTIER_AUDIT=0.25, **CHANGED)
        seen.update(site.paths)
    assert seen >= {f"/p/{sku}" for sku in shop.prices}


def test_listings_that_hide_changes_are_not_trusted(day, site):
    shop = site.serve(DailyShop(100))
    day(**CHANGED)
    shop.next_day(hidden=70)
    assert len(day(**CHANGED)) == 70
    assert "cannot be trusted" in day.result.log


def test_one_hidden_change_only_widens_the_sample(folder_day, site):
    shop = site.serve(DailyShop(100))
    folder_day(CONCURRENT_REQUESTS=1, **CHANGED)
    shop.discounts[0] = 1
    assert folder_day(**CHANGED) == [("changed", "0")]
    assert folder_day.records() == 20


def test_a_new_layout_hides_no_change(folder_day, site):
    shop = site.serve(DailyShop(60))
    folder_day(**CHANGED)
    site.fallback = lambda hit: (
        (shop.page(hit.path) or "").replace("b>", "em>") or Reply(status=404)
    )
    for _ in range(2):
        shop.next_day(changed=10)
        assert len(folder_day(**CHANGED)) == 10


def test_an_item_that_is_carried_through_several_pages(day, site):
    shop = site.serve(DailyShop(60))
    day("chained", **CHANGED)
    shop.next_day(changed=3, new=1, removed=1)
    assert len(day("chained", **CHANGED)) == 5
    assert day.mirror() == shop.items()
    assert len(site.hits) <= 25


def test_an_api_with_ids_and_a_link_header(day, site):
    prices = dict.fromkeys(range(40), 7)

    def api(hit):
        if hit.path.endswith(".json"):
            sku = int(hit.path[5:-5])
            return json.dumps({"sku": str(sku), "price": prices[sku]})
        start = int(hit.path.partition("=")[2] or 0)
        rows = [{"id": n, "price": p, "at": hit.time * bool(start < 30)} for n, p in prices.items()]
        more = {"Link": f'</api?from={start + 10}>; rel="next"'} if start + 10 < len(rows) else {}
        return Reply(json.dumps({"results": rows[start : start + 10]}), headers=more)

    site.fallback = api
    day("api", **CHANGED)
    day("api", **CHANGED)
    prices |= {3: 8, 40: 1}
    assert day("api", **CHANGED) == [("changed", "3"), ("new", "40")]
    assert len(site.hits) == 5 + 2 + 2


def test_a_feed_costs_its_new_entries(day, site):
    def publish(first):
        site.pages["/"] = html(*(f"/p/{n}" for n in range(first, first + 20)))

    site.fallback = lambda hit: wares({hit.path: 1}) + html(f"/p/{max(int(hit.path[3:]) - 1, 0)}")
    publish(0)
    day()
    for first in (5, 10):
        publish(first)
        assert [kind for kind, _ in day(FRONTIER_REVISIT="none")] == ["new"] * 5
        assert len(site.hits) == 6


@pytest.mark.parametrize("revisit", ["all", "changed"])
@pytest.mark.parametrize("policy", ["revisit", "remove", "keep"])
def test_an_unlisted_record(folder_day, site, revisit, policy):
    shop, options = site.serve(DailyShop(30)), {"FRONTIER_REVISIT": revisit}
    folder_day(**options)
    shop.unlisted, shop.prices[7] = {7}, 99
    expected = {"revisit": [("changed", "7")], "remove": [("removed", "7")], "keep": []}[policy]
    for changes in (expected, []):
        assert folder_day(FRONTIER_UNLISTED=policy, **options) == changes
        assert ("/p/7" in site.paths) == (policy == "revisit")
    shop.unlisted = set()
    folder_day(FRONTIER_UNLISTED=policy, **options)
    assert folder_day.mirror() == shop.items()


@pytest.mark.parametrize("trouble", [Reply(status=500), html(text="Back soon")])
def test_a_broken_list_removes_nothing(folder_day, site, trouble):
    shop = site.serve(DailyShop(60))
    folder_day()
    site.pages = {"/list?page=5": "<html>Back soon" if isinstance(trouble, str) else trouble}
    assert folder_day(FRONTIER_UNLISTED="remove", RETRY_ENABLED=False) == []
    site.pages = {}
    assert (folder_day(FRONTIER_UNLISTED="remove"), folder_day.mirror()) == ([], shop.items())


@pytest.mark.parametrize("revisit", ["changed", "none"])
@pytest.mark.parametrize("folders", [("", ""), ("/employer", "/job")])
def test_a_listing_is_not_taken_for_a_record(folder_day, site, revisit, folders):
    """It may have the pattern of its records, or list only one, or none."""
    lists, records = folders
    jobs = {f"{records}/job-{n}": f"{lists}/firm-{n}" for n in range(30)}
    site.pages["/"] = html(*(f"{lists}/firm-{n}" for n in range(40)))
    site.fallback = lambda hit: (
        wares({hit.path: 1})
        if hit.path in jobs
        else html(*(job for job in jobs if jobs[job] == hit.path), text=hit.path)
    )
    folder_day(FRONTIER_REVISIT=revisit)
    new = {f"{records}/job-{n + 100}": f"{lists}/firm-{n}" for n in (7, 35)}
    jobs |= new
    assert folder_day(FRONTIER_REVISIT=revisit) == [("new", job) for job in new]
    assert revisit == "changed" or jobs.keys() & site.paths == new.keys()


def test_a_row_of_two_lines(folder_day, site):
    prices = dict.fromkeys(range(40), 1)
    site.pages["/"] = lambda hit: "".join(
        f'<div><a href="/p/{n}">Ware</a></div><div>{price} at <a href="/seller">ours</a></div>'
        for n, price in prices.items()
    )
    site.pages["/seller"] = html()
    site.fallback = lambda hit: wares({hit.path[3:]: prices[int(hit.path[3:])]})
    folder_day(**CHANGED)
    prices |= {20: 2, 39: 2}
    assert folder_day(FRONTIER_AUDIT=0, **CHANGED) == [("changed", "20"), ("changed", "39")]
    assert folder_day.records() == 2


def test_a_listing_that_redirects_for_a_day_removes_nothing(folder_day, site):
    site.pages = {"/": html("/list"), "/list": html(*(f"/p/{n}" for n in range(10)))}
    site.fallback = lambda hit: wares({hit.path: 1})
    folder_day()
    for listing in (redirect("/"), site.pages["/list"]):
        site.pages["/list"] = listing
        assert folder_day(FRONTIER_UNLISTED="remove") == []


def test_the_records_of_a_sitemap_outlast_an_outage_and_can_come_back(folder_day, site):
    def publish(numbers):
        site.pages["/map.xml"] = sitemap(site, [f"/p/{n}" for n in numbers])

    robots = f"Sitemap: {site.url('/map.xml')}"
    site.pages = {"/": html("/p/0", "/p/1", "/p/2"), "/robots.txt": robots}
    site.fallback = lambda hit: wares({hit.path[3:]: 1})
    folder_day.options |= {"FRONTIER_SITEMAPS": True, "FRONTIER_UNLISTED": "remove"}
    publish(range(10))
    assert len(folder_day()) == 10
    site.pages["/robots.txt"] = Reply(status=503, headers={"Retry-After": "0"})
    assert folder_day(check=False) == []
    site.pages["/robots.txt"] = robots
    publish(range(9))
    assert folder_day() == [("removed", "9")]
    publish(range(10))
    assert folder_day() == [("new", "9")]


def test_cursors_cost_the_same_each_day_and_the_job_does_not_grow(day, scrapy, site, job):
    skus, sizes = list(range(50, 0, -1)), []

    def page(hit):
        rest = [sku for sku in skus if sku < int(hit.path.partition("=")[2] or 999)]
        return wares(dict.fromkeys(rest[:10], 1)) + html(*[f"/?after={n}" for n in rest[9:-1][:1]])

    site.fallback = page
    day(**ADDON)
    for number in range(51, 55):
        skus.insert(0, number)
        gone = skus.pop(20)
        assert day(**ADDON) == [("new", str(number)), ("removed", str(gone))]
        assert len(set(site.paths)) == 5
        status = scrapy.frontier("status", "--json", **job)
        sizes.append(status["done"] + status["dropped"] + status["pending"])
    assert max(sizes) == sizes[0]


def test_todays_depth_limit_applies(day, site):
    site.fallback = lambda hit: (
        wares({hit.path: 1}) + html(f"/{min(int(hit.path[1:] or 0) + 1, 6)}")
    )
    for limit, pages in (4, 5), (2, 3), (0, 7), (3, 4), (5, 6):
        day(DEPTH_LIMIT=limit)
        assert len(site.hits) == pages


def test_a_copy_stands_in_for_an_original_that_is_gone(folder_day, site):
    site.fallback = html(text="The same goods " + wares({"a": 1, "b": 2}))
    for token in ("old", "new", "newer"):
        site.pages = {"/": html(f"/goods/{token}-1")}
        folder_day(**ADDON)
        assert folder_day.mirror() == {"a": "1", "b": "2"}


def test_a_callbacks_own_download_counts(scrapy, site):
    site.pages = {"/": tagged(html("/product")), "/product": tagged(html())}
    for price, paths in ("1", ["/", "/product"]), ("2", ["/product"]):
        site.pages["/price"] = price
        result = scrapy("ChangeFilter", "inline", JOBDIR="job")
        assert (result.paths, result.items[-1]["price"]) == (paths, price)


def test_odd_values_are_stable_and_an_item_in_a_loop_costs_only_its_page(folder_day, site):
    site.pages = {"/": lambda hit: html("/loop", text=f"{hit.time}" + wares({"a": 1}))}
    site.pages["/loop"] = wares({"loop": 1})
    assert folder_day("odd", check=False) == [("new", "a")]
    assert (folder_day.result.status, "/loop" in folder_day.result.errors[0]) == (1, True)
    assert folder_day.lines()[0]["item"]["weight"] is None
    assert folder_day("odd", check=False) == []


def test_a_key_that_is_not_unique_loses_no_item(folder_day, site):
    site.pages = {"/": wares({"a": 1}) + wares({"a": 2}) + wares({"a": 1})}
    assert folder_day() == [("new", "a")]
    assert [item["price"] for item in folder_day.result.items] == ["1", "2"]
    assert "FRONTIER_ITEM_KEY is not unique" in folder_day.result.log


def test_an_item_on_two_pages_ends_as_the_one_that_stays(folder_day, site):
    site.pages = {"/": html("/1", "/2"), "/1": wares({"a": 1, "b": 1}), "/2": wares({"c": 1})}
    folder_day()
    for second, price in ({"a": 2, "c": 1}, "2"), ({"c": 1}, "1"):
        site.pages["/2"] = wares(second)
        folder_day()
        assert folder_day.mirror()["a"] == price


@pytest.mark.parametrize(("revisit", "seed"), [("all", 1), ("changed", 0)])
def test_the_change_file_is_the_truth_after_any_trouble(day, scrapy, site, revisit, seed):
    """Each day has its edits, which may be undone, and a trouble. Then a quiet pass follows."""
    dice = random.Random(f"{seed} {revisit} {len(day.options)}")
    shop = site.serve(DailyShop(24, 6, is_flat=seed == 1, is_noisy=True))
    options = EXPORTING | {"FRONTIER_REVISIT": revisit, "FRONTIER_LEASE": 1, "RETRY_ENABLED": False}
    day(**options)
    for trouble in dice.sample(["kill", "stop", "drop", "choke", "outage"], 5):
        before = dict(shop.prices)
        shop.next_day(changed=12, new=dice.randrange(3), removed=dice.randrange(3))
        sku = str(dice.choice([n for n in shop.prices if shop.prices[n] != before.get(n)]))
        if trouble == "kill":
            hits = 4 if shop.is_flat else 14
            scrapy.kill_at(hits, "ChangeFilter", "wares", **day.options | options)
        else:
            site.pages = {dice.choice([f"/p/{sku}", "/list?page=2"]): Reply(status=503)}
            site.pages = site.pages if trouble == "outage" else {}
            more = {"stop": {"FRONTIER_MAX_PAGES": 4 if shop.is_flat else 12}}
            day(**options, **more.get(trouble, {trouble.upper(): sku}), check=False)
        if dice.random() < 0.6:
            shop.next_day()
            shop.prices |= {n: price for n, price in before.items() if n in shop.prices}
        site.pages = {}
        for _ in range(1 + (trouble in ("kill", "stop"))):  # the first ends the broken pass
            day(**options)
        assert day.mirror() == shop.items(), trouble
    exported = {line["key"]["sku"]: line["exported"] for line in day.lines()}
    assert {sku: str(e["cents"] // 100) for sku, e in exported.items() if e} == shop.items()


def test_two_workers_share_a_quick_pass(scrapy, site, redis):
    shop, day = site.serve(DailyShop(60)), Days(scrapy, site, redis.settings)
    day(**CHANGED)
    shop.next_day(changed=4, new=2, removed=2)
    site.pages = {"/": Reply(shop.page("/"), seconds=1)}
    site.forget()
    workers = [scrapy.start("ChangeFilter", "wares", **day.options, **CHANGED) for _ in range(2)]
    assert [scrapy.wait(worker).errors for worker in workers] == [[], []]
    assert (len(day.lines()), day.mirror(), day.records()) == (68, shop.items(), 11)


def test_the_settings_need_the_change_filter(scrapy):
    assert "FRONTIER_REVISIT" in scrapy("AStar", check=False, **CHANGED).errors[0]

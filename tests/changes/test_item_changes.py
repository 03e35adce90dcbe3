"""The change filter and continuous crawling, where the spider's items say what has changed."""

import json
import random

import pytest

from tests.server import Reply, html, redirect, tagged

KEYED = {"FRONTIER_ITEM_KEY": "sku", "FRONTIER_ITEM_IGNORE": "at"}
FILE = {"FRONTIER_CHANGES_FILE": "out/%(name)s.jsonl"}
PICKY = {"ITEM_PIPELINES": {"tests.project.parts.Picky": 1}}


def wares(prices):
    return "".join(
        f'<i data-sku="{sku}" data-price="{price}"></i>' for sku, price in prices.items()
    )


def noisy(prices, seconds=0.0):
    return lambda hit: Reply(html(text=f"Advert {hit.time}" + wares(prices)), seconds=seconds)


def lines(scrapy):
    path = scrapy.folder / "out/wares.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def kinds(changes):
    return sorted((change["key"]["sku"], change["change"]) for change in changes)


@pytest.fixture
def again(scrapy, job):
    """Run a pass, and give its changes. The items that came out must be the same."""

    def run(workers=1, **options):
        before = len(lines(scrapy))
        options = KEYED | FILE | job | options
        started = [scrapy.start("ChangeFilter", "wares", **options) for _ in range(workers)]
        run.results = [scrapy.wait(process) for process in started]
        run.log = "".join(result.log for result in run.results)
        found = kinds(lines(scrapy)[before:])
        if "ITEM_PIPELINES" not in options:
            assert [(result.status, result.errors) for result in run.results] == [(0, [])] * workers
            passed = [item["sku"] for r in run.results for item in r.items if "sku" in item]
            assert sorted(passed) == [sku for sku, kind in found if kind != "removed"]
        return found

    return run


def test_new_changed_and_removed(again, scrapy, site, job):
    site.pages = {
        "/": html("/1", "/2"),
        "/1": noisy({"a": 1, "b": 2}),
        "/2": noisy({"c": 3, "d": 4}),
    }
    assert again() == [(sku, "new") for sku in "abcd"]
    site.pages |= {"/1": noisy({"a": 9, "c": 3}), "/2": noisy({"d": 4, "e": 5})}
    assert again(LISTEN=True) == [("a", "changed"), ("b", "removed"), ("e", "new")]
    heard = [item for item in again.results[0].items if "change" in item]
    assert heard == lines(scrapy)[4:]
    changed, removed = (next(c for c in heard if c["key"] == {"sku": sku}) for sku in "ab")
    assert (changed["before"]["price"], changed["item"]["price"]) == ("1", "9")
    assert (removed["before"]["price"], removed["item"]) == ("2", None)
    assert again() == []
    assert again.results[0].changes == {"unchanged": 3}
    counts = scrapy.frontier("status", "--json", **job)["item_changes"]
    assert counts == {"new": 5, "changed": 1, "removed": 1}


def test_random_edits_against_a_model(again, site, job):
    dice, shop = random.Random(1), {}
    site.pages = {"/": html(*(f"/{n}" for n in range(12)))}
    for number in range(4):
        old = dict(shop)
        shop = {f"s{n}": dice.choice([1, 1, 1, 2]) for n in range(60) if dice.random() < 0.85}
        places = {sku: dice.sample(range(12), dice.randint(1, 3)) for sku in shop}
        for n in range(12):
            site.pages[f"/{n}"] = noisy({s: shop[s] for s in shop if n in places[s]}, seconds=0.15)
        expected = [(sku, "removed") for sku in old if sku not in shop]
        expected += [(s, "changed" if s in old else "new") for s in shop if old.get(s) != shop[s]]
        workers = 1 + ("REDIS_URL" in job)
        assert again(workers, CONCURRENT_REQUESTS=3) == sorted(expected), number


def test_which_pages_keep_their_items(again, site):
    names = "failed", "same", "gone", "moved", "kept"
    site.pages = {"/": html(*(f"/{name}" for name in names))}
    site.pages |= {f"/{name}": tagged(wares({name: 1})) for name in names}
    again()
    site.pages |= {
        "/failed": Reply(status=500),
        "/gone": Reply(status=404),
        "/moved": redirect("/"),
    }
    assert again(FRONTIER_MAX_PAGES=5, CONCURRENT_REQUESTS=1, RETRY_ENABLED=False) == []
    assert again(RETRY_ENABLED=False) == [("gone", "removed")]
    assert again(RETRY_ENABLED=False) == []
    assert "/moved redirects to a shared page" in again.log
    site.pages["/"] = html("/failed", "/same", "/kept")
    assert again(RETRY_ENABLED=False) == [("moved", "removed")]


def test_a_mass_removal_waits_for_the_user(again, site):
    site.pages = {"/": wares(dict.fromkeys("abcde", 1))}
    again()
    site.pages = {"/": "Access denied"}
    assert (again(), "5 of 5 items have vanished" in again.log) == ([], True)
    site.pages = {"/": wares(dict.fromkeys("abcde", 1))}
    assert again() == []
    site.pages = {"/": wares({"a": 1})}
    assert again() == again() == []
    assert again(FRONTIER_CONFIRM_REMOVALS=True) == [(sku, "removed") for sku in "bcde"]


def test_a_failing_pipeline_swallows_no_change_and_a_dropped_item_is_none(again, site):
    site.pages = {"/": html("/1", "/2"), "/1": wares({"a": 1}), "/2": wares({"b": 1, "c": 1})}
    assert again(FAIL="a", DROP="c", **PICKY) == [("b", "new")]
    site.pages["/2"] = wares({"b": 1})
    assert again() == [("a", "new")]


def test_a_kill_swallows_no_change(again, scrapy, site, job):
    def fill(price):
        site.pages = {f"/{n}": noisy({f"s{n}": price}, 0.01) for n in range(100)}
        site.pages["/"] = html(*site.pages)

    fill(1)
    again()
    fill(2)
    options = KEYED | FILE | job | {"FRONTIER_LEASE": 1, "CONCURRENT_REQUESTS": 2}
    scrapy.kill_at(50, "ChangeFilter", "wares", **options)
    with (scrapy.folder / "out/wares.jsonl").open("a") as file:
        file.write('{"change": "chan')
    scrapy("ChangeFilter", "wares", **options)
    assert kinds(lines(scrapy)[100:]) == sorted((f"s{n}", "changed") for n in range(100))


SPIDER = """
import scrapy
class Shop(scrapy.Spider):
    name = "shop"
    async def start(self):
        yield scrapy.Request(self.settings["SITE"])
    def parse(self, response):
        yield {"sku": "a", "price": 1}
        yield {"sku": "b", "price": %d}  # %s
        yield {"note": "no key"}
"""


def test_an_edit_to_the_spider(scrapy, site):
    def run(price, comment="", **options):
        (scrapy.folder / "shop.py").write_text(SPIDER % (price, comment))
        return scrapy("ChangeFilter", command=["runspider", "shop.py"], **options)

    site.pages = {"/": tagged("text")}
    first = run(1, JOBDIR="keyed", **KEYED)
    assert (len(first.items), first.log.count("has no field sku")) == (3, 1)
    assert not run(1, "a comment", JOBDIR="keyed", **KEYED).items
    assert run(22, JOBDIR="keyed", **KEYED).items == [{"sku": "b", "price": 22}]
    run(1, JOBDIR="plain")
    assert len(run(333, JOBDIR="plain").items) == 3
    assert len(run(333, JOBDIR="plain", FRONTIER_FULL_PASS=True).items) == 3
    assert not run(333, JOBDIR="plain").items


def test_a_continuous_crawl_removes_an_item_once_every_page_has_been_seen(scrapy, site, anywhere):
    site.pages = {"/": html("/1", "/2"), "/1": noisy({"a": 1, "b": 1}), "/2": noisy({"c": 1})}
    pace = {"FRONTIER_PAGES_PER_HOUR": 100_000, "FRONTIER_MAX_REVISIT_INTERVAL": 0.3}
    options = KEYED | FILE | anywhere | pace
    crawl = scrapy.start("BreadthFirst", "wares", FRONTIER_CONTINUOUS=True, **options)
    scrapy.until(crawl, lambda: len(lines(scrapy)) == 3)
    site.pages |= {"/1": noisy({}), "/2": noisy({"a": 1, "c": 2})}
    scrapy.until(crawl, lambda: len(lines(scrapy)) >= 5)
    assert kinds(lines(scrapy)[3:]) == [("b", "removed"), ("c", "changed")]


def test_the_file_needs_a_key(scrapy, site):
    result = scrapy("ChangeFilter", check=False, JOBDIR="job", **FILE)
    assert "needs FRONTIER_ITEM_KEY" in result.errors[0]


def test_without_a_key_tags_of_empty_pages_and_redirects_count(scrapy, site):
    def pages(n):
        return {
            "/empty": Reply("", headers={"ETag": f'"{n}"'}),
            "/latest": redirect(f"/v{n}"),
        }

    site.pages = pages(1) | {"/v1": "one", "/v2": "two", "/page": "text"}
    site.pages["/"] = html(*site.pages)
    scrapy("ChangeFilter", JOBDIR="job")
    site.pages |= pages(2) | {"/page": redirect("/v1")}
    second = scrapy("ChangeFilter", JOBDIR="job", LISTEN=True)
    assert second.paths == ["/empty", "/v2"]
    redirects = {item["redirected"]: item["target"] for item in second.items if "target" in item}
    assert redirects == {site.url("/latest"): site.url("/v2"), site.url("/page"): site.url("/v1")}
    assert not scrapy("ChangeFilter", JOBDIR="job", LISTEN=True).items


def test_a_linked_page_that_has_lost_all_its_items_is_believed_the_second_time(again, site):
    site.pages = {"/": html("/a", "/b", "/c", "/kept"), "/kept": wares(dict.fromkeys("wxyz", 1))}
    site.pages |= {f"/{name}": wares({name: 1}) for name in "abc"}
    again()
    site.pages |= {"/": html("/a", "/b", "/kept"), "/a": "Busy", "/b": "Sold", "/c": "Delisted"}
    assert again() == [("c", "removed")]
    site.pages["/a"] = wares({"a": 1})
    assert (again(), again()) == ([("b", "removed")], [])


def test_an_item_that_may_have_moved_to_a_failed_listing_waits(again, site):
    site.pages = {"/": html("/1", "/2"), "/1": wares(dict.fromkeys("abc", 1))}
    site.pages["/2"] = wares(dict.fromkeys("de", 1))
    again()
    site.pages |= {"/1": wares({"a": 1}), "/2": Reply(status=500)}
    assert (again(RETRY_ENABLED=False), again(RETRY_ENABLED=False)) == ([], [])
    site.pages["/2"] = wares(dict.fromkeys("cde", 1))
    assert again() == [("b", "removed")]


def test_a_page_that_was_gone_is_asked_for_while_it_is_linked(again, site):
    site.pages = {"/": tagged(html("/a", "/dead")), "/a": wares({"a": 1})}
    again()
    site.pages["/a"] = Reply(status=404)
    assert (again(), again()) == ([("a", "removed")], [])
    site.pages["/a"] = wares({"a": 1})
    assert (again(), site.paths.count("/dead") <= 1) == ([("a", "new")], True)


def test_an_outage_of_redis_makes_no_item_new(scrapy, site, redis):
    def during_an_outage(hit):
        if hit.number == 2:
            redis.client.client_pause(1500)
        return html(text=wares(dict.fromkeys("abc" if hit.number == 1 else "ab", 1)))

    site.pages = {"/": during_an_outage}
    options = {"REDIS_PARAMS": {"socket_timeout": 0.5}, **KEYED, **FILE, **redis.settings}
    for _ in range(3):
        scrapy("ChangeFilter", "wares", **options)
    assert kinds(lines(scrapy)[3:]) == [("c", "removed")]

"""ChangeFilterScheduler: the same command, run again after the site has changed."""

import gzip
import json
from datetime import datetime
from functools import partial

import pytest

from scrapy_frontiers.dates import latest_time
from tests.server import Reply, html, in_turn, redirect, tagged, tree

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def again(scrapy):
    return partial(scrapy, "ChangeFilter", JOBDIR="job")


def test_it_needs_a_store_that_lasts(scrapy, site):
    result = scrapy("ChangeFilter", check=False)
    assert (result.status, site.paths) == (1, [])
    assert "Set JOBDIR" in result.errors[0]


def test_only_changed_and_new_pages_reach_the_spider(again, site):
    site.pages = {path: tagged(body) for path, body in tree(100).items()}
    assert len(again(seeds="/0").paths) == 100
    site.pages["/77"] = tagged(html("/fresh", text="edited"))
    site.pages["/fresh"] = html(text="fresh")
    second = again(seeds="/0")
    assert second.paths == ["/77", "/fresh"]
    assert second.changes == {"new": 1, "changed": 1, "unchanged": 99}
    site.pages = tree(100) | {"/77": html("/fresh", text="edited"), "/fresh": html(text="fresh")}
    site.forget()
    third = again(seeds="/0", ADDONS={"scrapy_frontiers.Addon": 0}, HTTPCACHE_ENABLED=True)
    assert not third.paths
    assert sorted(site.paths) == sorted(site.pages)  # the trap guard cuts no revisit
    site.pages["/77"] = html("/fresh", text="edited again")
    assert again(seeds="/0", HTTPCACHE_ENABLED=True).paths == ["/77"]


def test_what_counts_as_a_change(again, site):
    def script(hit):
        return f"<script>{hit.time}</script><form><input value={hit.time}></form><p>Same</p>"

    def dated(hit):
        date = "Tue, 01 Dec 2020 10:00:00 GMT"
        is_known = hit.headers.get("If-Modified-Since") == date
        return Reply(status=304) if is_known else Reply("old", headers={"Last-Modified": date})

    binary = {"Content-Type": "application/octet-stream"}
    same = {
        "/script": script,
        "/dated": dated,
        "/link": in_turn(html("/text"), html("/file")),
        "/new-tag": lambda hit: Reply("same", headers={"ETag": f'"{hit.number}"'}),
        "/reordered": in_turn(
            *(Reply(b, headers=JSON) for b in ('{"a":1,"b":2}', '{"b":2,"a":1}'))
        ),
        "/file": Reply(b"\0\1", headers=binary),
        "/flaky": in_turn("same", Reply(status=500), "same"),
        "/unsolicited": in_turn("same", Reply(status=304), "same"),
    }
    changed = {
        "/text": in_turn("<p>old</p>", "<p>new</p>"),
        "/json": in_turn(Reply('{"a":1}', headers=JSON), Reply('{"a":2}', headers=JSON)),
        "/binary": in_turn(Reply(b"\0\1", headers=binary), Reply(b"\0\2", headers=binary)),
    }
    site.pages = {"/": tagged(html(*same, *changed)), **same, **changed}
    assert again().changes == {"new": 12}
    second = again(RETRY_ENABLED=False)
    assert (second.paths, second.changes) == (sorted(changed), {"changed": 3, "unchanged": 7})
    third = again()
    assert (third.paths, third.changes) == ([], {"unchanged": 12})


@pytest.mark.parametrize("selector", ["#price", "//*[@id='price']", "script"])
def test_a_selector_says_which_part_counts(again, site, selector):
    site.pages = {
        "/": html("/advert", "/price"),
        "/advert": lambda hit: f"<p id=price>5</p><script>5</script><p>Advert {hit.number}</p>",
        "/price": lambda hit: f"<p id=price>{hit.number}</p><script>{hit.number}</script>",
    }
    again(FRONTIER_CHANGE_SELECTOR=selector)
    assert again(FRONTIER_CHANGE_SELECTOR=selector).paths == ["/price"]


@pytest.mark.parametrize("via", ["cb_kwargs", "meta"])
def test_a_listing_hands_on_a_new_price(again, site, via):
    def run(**options):
        items = again("prices", via=via, **options).items
        return sorted((item["path"], item["price"]) for item in items)

    site.pages = {
        "/": tagged(html("/listing")),
        "/listing": tagged(html(("/a", "1"), ("/b", "2"), ("/c", "3"))),
        **{path: tagged("text") for path in ("/a", "/b", "/c")},
    }
    assert len(run()) == 3
    site.pages["/listing"] = tagged(html(("/a", "7"), ("/b", "2"), ("/c", "8")))
    site.pages["/c"] = Reply(status=500)
    assert run(RETRY_ENABLED=False) == [("/a", "7")]
    site.pages |= {"/b": tagged("broken"), "/c": tagged("text")}
    assert run(check=False) == [("/c", "8")]
    site.pages["/b"] = tagged("mended")
    assert run() == [("/b", "2")]


def test_redirects_and_pages_that_are_gone(again, site):
    site.pages = {
        "/": tagged(html("/old", "/doomed", "/never")),
        "/old": redirect("/older"),
        "/older": redirect("/new"),
        "/new": tagged("text"),
        "/doomed": tagged("text"),
    }
    again()
    site.pages["/doomed"] = Reply(status=410)
    second = again()
    assert second.items == [{"gone": site.url("/doomed")}]
    assert second.changes == {"unchanged": 2, "gone": 1}
    site.pages["/new"] = tagged("edited")
    site.forget()
    assert again().items == [{"path": "/new"}]
    assert sorted(site.paths) == ["/", "/doomed", "/new", "/old", "/older"]


def test_a_page_that_was_gone_can_come_back(again, scrapy, site):
    site.pages = {"/": html("/a", "/b"), "/a": html("/lost"), "/b": html("/lost")}
    again()
    site.pages |= {path: html("/lost", text="edited") for path in ("/a", "/b")}
    site.pages["/lost"] = "back"
    assert again().paths == ["/a", "/b", "/lost"]
    assert site.paths.count("/lost") == 2


def test_adding_a_url_does_not_put_off_the_next_pass(again, scrapy, site):
    site.pages = {"/": in_turn("old", "new"), "/added": "text"}
    again()
    scrapy.frontier("add", site.url("/added"), JOBDIR="job")
    result = again()
    assert (result.paths, result.stats["frontier/fetched"]) == (["/", "/added"], 2)


def test_no_page_is_a_copy_of_what_is_no_more(again, site):
    guards = {"ADDONS": {"scrapy_frontiers.Addon": 0}, "CONCURRENT_REQUESTS": 1}
    site.pages = {
        "/": html("/a", "/b", "/old"),
        "/a": "sold out",
        "/b": "five left",
        "/old": "moved",
    }
    again(**guards)
    site.pages |= {"/a": html("/c"), "/b": "sold out", "/c": "five left"}
    site.pages |= {"/old": redirect("/new"), "/new": "moved"}
    assert again(**guards).paths == ["/a", "/b", "/c", "/new"]


def test_a_page_in_two_listings_keeps_the_first(again, site):
    def listing(price, text="", seconds=0):
        return Reply(html(("/a", price), text=text), seconds=seconds)

    site.pages = {"/": html("/listing1", "/listing2"), "/a": "text"}
    site.pages |= {"/listing1": listing("1"), "/listing2": listing("2", seconds=0.3)}
    assert again("prices").items == [{"path": "/a", "price": "1"}]
    site.pages |= {"/listing1": listing("1", seconds=0.3), "/listing2": listing("2", "edited")}
    assert not again("prices").items


def test_a_start_pages_cookie_is_fetched_again(again, site):
    def home(hit):
        headers = {"ETag": '"1"', "Set-Cookie": "region=1"}
        return (
            Reply(status=304)
            if "If-None-Match" in hit.headers
            else Reply(html("/a"), headers=headers)
        )

    site.pages = {"/": home, "/a": lambda hit: str(hit.headers.get("Cookie"))}
    again()
    assert not again().items


def test_an_errbacks_second_try_is_the_same_page(again, site):
    site.pages = {"/": html("/a"), "/a": in_turn("same", Reply(status=403), "same")}
    assert [again("persistent").paths for _ in range(3)] == [["/", "/a"], [], []]
    assert site.paths.count("/a") == 4


def test_an_errbacks_second_try_does_not_cost_a_listing_its_links(again, site):
    listing = html("/a")
    site.pages = {"/": html("/list"), "/list": in_turn(listing, Reply(status=403), listing)}
    site.pages["/a"] = lambda hit: str(hit.number)
    for _ in range(4):
        assert "/a" in again("persistent", FRONTIER_UNLISTED="remove").paths


def test_other_methods_and_forced_pages(again, site):
    site.pages = {"/": tagged(html("/post", "/forced")), "/forced": tagged("text")}
    site.pages |= {"/post": html("/below"), "/below": lambda hit: str(hit.number)}
    again("posting")
    assert again("posting").paths == ["/below", "/forced"]
    site.pages["/post"] = html("/below", text="edited")
    assert "/post" in again("posting").paths
    site.pages["/"] = html()
    site.pages["/post"] = html("/below", text="edited again")
    assert "/post" in again("posting", FRONTIER_REVISIT_ALL_METHODS=True).paths
    again("posting")
    assert site.paths.count("/post") == 4


def test_a_page_below_a_request_that_cannot_be_stored_is_still_found(again, site):
    site.pages = {"/": tagged(html("/1")), "/1": in_turn("old", "new")}
    again("lambdas")
    assert "/1" in again("lambdas").paths


def test_a_login_always_runs(again, site):
    def private(hit):
        return str(hit.number) if hit.headers.get("Cookie") == "user=1" else Reply(status=403)

    site.pages = {
        "/login": tagged("form"),
        "/session": Reply(html("/private"), headers={"Set-Cookie": "user=1"}),
        "/private": private,
    }
    for _ in range(3):
        assert "/private" in again("login", FRONTIER_START_CHAIN=2).paths


def test_a_sitemaps_date_saves_requests_only_in_a_quick_pass_and_is_audited(again, site):
    def sitemap(newer=""):
        urls = "".join(
            f"<url><loc>{site.url(path)}</loc><lastmod>202{int(path == newer)}</lastmod></url>"
            for path in prices
        )
        body = gzip.compress(f"<urlset>{urls}</urlset>".encode(), mtime=0)
        site.pages["/map.gz"] = Reply(body, headers={"Content-Type": "application/gzip"})
        site.forget()

    prices = {f"/p/{n}": 1 for n in range(40)}
    run = partial(again, "sitemap", path="/map.gz")
    site.fallback = lambda hit: f"{hit.path} costs {prices[hit.path]}"
    sitemap()
    run()
    prices["/p/3"] = 2
    assert run().paths == ["/p/3"]
    prices["/p/7"] = 2
    sitemap(newer="/p/7")
    quick = run(FRONTIER_REVISIT="changed")
    assert (quick.paths, len(site.hits)) == (["/p/7"], 1 + 1 + 2)
    assert "It skipped 37 known records and sampled 2 more" in quick.log
    run(FRONTIER_REVISIT="changed", FRONTIER_SITEMAP_TRUST=0.1)
    assert len(set(site.paths)) == 41
    prices |= dict.fromkeys(prices, 3)
    assert len(run(FRONTIER_REVISIT="changed").paths) == 40


@pytest.mark.parametrize(
    ("text", "latest"),
    [
        ("2024-03-05T10:20:30Z", "2024-03-05T10:20:31"),
        (" 2024-03-05T10:20:30.123456789+02:00\n", "2024-03-05T08:20:31"),
        ("2024-03-05T10:20-0330", "2024-03-05T13:51:00"),
        ("2024-03-05 10:20:30", "2024-03-05T22:20:31"),
        ("2024-03-05", "2024-03-06T12:00:00"),
        ("2024/3/5", "2024-03-06T12:00:00"),
        ("20240305", "2024-03-06T12:00:00"),
        ("2024-03", "2024-04-01T12:00:00"),
        ("2024", "2025-01-01T12:00:00"),
        ("Tue, 05 Mar 2024 10:20:30 GMT", "2024-03-05T10:20:30"),
        ("0000-00-00", None),
        ("yesterday", None),
    ],
)
def test_lastmod_stands_for_the_latest_time_that_it_can_mean(text, latest):
    assert latest_time(text) == (latest and datetime.fromisoformat(f"{latest}+00:00").timestamp())


def test_a_kill_swallows_no_change_and_the_pass_resumes(again, scrapy, site):
    site.pages = {path: tagged(body) for path, body in tree(200).items()}
    again(seeds="/0")
    edited = [f"/{n}" for n in range(50, 200, 10)]
    site.pages |= {path: tagged("edited") for path in edited}
    options = {"seeds": "/0", "args": ["-o", "changes.jsonl"]}
    stalling = {"ITEM_PIPELINES": {"tests.project.parts.Stalling": 1}, "STALL": "/50"}
    scrapy.kill_at(150, "ChangeFilter", JOBDIR="job", **stalling, **options)
    site.forget()
    again(**options)
    lines = (scrapy.folder / "changes.jsonl").read_text().splitlines()
    assert {json.loads(line)["path"] for line in lines} == set(edited)
    assert len(site.paths) < 150

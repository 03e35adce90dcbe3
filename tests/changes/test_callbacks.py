"""Every downloaded page goes to the callback, whose items say what has changed."""

import os
import time
from datetime import date, timedelta
from functools import partial

import pytest

from scrapy_frontiers.changes.clocks import Clocks, without_then
from tests.server import html, tagged

KEYS = pytest.mark.parametrize("key", ["", "path"])


@pytest.fixture
def again(scrapy):
    return partial(scrapy, "ChangeFilter", "scripted", JOBDIR="job")


def prices(result):
    return sorted((item["path"], item["price"]) for item in result.items)


def test_a_price_that_no_reader_sees(again, site):
    def publish(price):
        site.pages = {
            "/next": f'<script id="__NEXT_DATA__">{{"price": {price}}}</script><p>Same',
            "/attribute": f'<p data-price="{price}">Same',
            "/two": f"<script>price = 1; price = {price}</script><p>Same",
            "/token": lambda hit: f"<script>nonce = {hit.time}; price = 1</script><p>Same",
        }
        site.pages["/"] = html(*site.pages)

    publish(5)
    again()
    publish(7)
    second = again()
    assert prices(second) == [("/attribute", "7"), ("/next", "7"), ("/two", "1"), ("/two", "7")]
    assert second.changes == {"changed": 3, "unchanged": 2}
    assert not again().items


@KEYS
def test_new_arguments_ask_for_no_304(again, site, key):
    site.pages = {"/": tagged(html("/a", "/b")), "/a": tagged("net 1 gross 2")}
    site.pages["/b"] = tagged("net 3 gross 3")
    again(field="net", FRONTIER_ITEM_KEY=key)
    assert prices(again(field="gross", FRONTIER_ITEM_KEY=key)) == [("/a", "2")]
    assert again(field="gross", FRONTIER_ITEM_KEY=key).stats["downloader/response_status_count/304"]


@KEYS
@pytest.mark.parametrize("stamp", ["unix", "object", "nested"])
def test_the_time_of_the_crawl_is_no_change(again, site, key, stamp):
    site.pages = {"/": html("/a", "/b"), "/a": "price 1", "/b": "price 1"}
    again(stamp=stamp, FRONTIER_ITEM_KEY=key)
    site.pages["/b"] = "price 2"
    assert prices(again(stamp=stamp, FRONTIER_ITEM_KEY=key)) == [("/b", "2")]


@KEYS
def test_a_time_that_the_page_shows_is_data(again, site, key):
    site.pages = {"/": lambda hit: f"<script>price = {int(hit.time * 1000)}</script>"}
    assert [len(again(FRONTIER_ITEM_KEY=key).items) for _ in range(2)] == [1, 1]


def test_the_day_of_the_crawl_is_a_clock_and_another_day_is_not():
    today, yesterday = date.today(), date.today() - timedelta(1)
    item = {"scraped": today, "published": str(yesterday - timedelta(5))}
    assert Clocks().without_now(item, b"") == {"published": item["published"]}
    earlier = item | {"scraped": str(yesterday)}
    assert without_then(earlier, time.time() - 86_400) == {"published": item["published"]}


@KEYS
def test_the_log_names_a_field_that_changes_on_every_page(again, site, key):
    site.pages = {f"/{n}": "price 1" for n in range(6)}
    site.pages["/"] = html(*site.pages)
    again(stamp="random", FRONTIER_ITEM_KEY=key)
    log = again(stamp="random", FRONTIER_ITEM_KEY=key).log
    assert "The item field 'at' has changed on 6 of 6 pages" in log
    assert log.count("add the field to FRONTIER_ITEM_IGNORE") == 1
    runs = [again(stamp="random", FRONTIER_ITEM_KEY=key, FRONTIER_ITEM_IGNORE="at") for _ in "12"]
    assert not runs[1].items


def test_a_selector_adds_no_noise(again, site):
    def page(hit):
        code = os.urandom(8).hex()
        return f'<main>price 1 <a href="/mail#{code}"><b data-coded="{code}">write</b></a></main>'

    site.pages = {"/": page}
    assert [len(again(FRONTIER_CHANGE_SELECTOR="main").items) for _ in range(2)] == [1, 0]


def test_a_callback_that_has_raised_once_loses_no_link(again, site):
    whole = tagged(html("/a", "/b"))
    site.pages = {"/": whole, "/a": "price 1", "/b": "price 1"}
    options = {"FRONTIER_ITEM_KEY": "path", "FRONTIER_UNLISTED": "remove"}
    again(**options)
    site.pages["/"] = tagged(html("/a", "http://[", "/b"))
    assert again(check=False, **options).stats["frontier/item_changes/removed"] == 0
    site.pages |= {"/": whole, "/b": "price 2"}
    assert prices(again(**options)) == [("/b", "2")]

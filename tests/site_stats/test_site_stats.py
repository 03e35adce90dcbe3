import time
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from email.utils import formatdate

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scrapy import Field, Item
from scrapy.http import HtmlResponse

from scrapy_frontiers.backends.memory.backend import MemoryBackend
from scrapy_frontiers.config import Config
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.site_stats.counts import Outcome
from scrapy_frontiers.site_stats.entries import Entry
from scrapy_frontiers.site_stats.hashes import HashSet, hash_of
from scrapy_frontiers.site_stats.identity import ItemIdentity
from scrapy_frontiers.site_stats.site_stats import SiteStats
from scrapy_frontiers.site_stats.storage import SiteStatsStorage, read_site_stats


def page(url="http://a.test/1", body="<p>x</p>"):
    return HtmlResponse(url, body=body, encoding="utf-8")


def entry(url, new_items=0):
    return Entry(page=Outcome(outline(url), url, new_items, new_items))


def patterns(site_stats):
    hosts = site_stats.hosts.values()
    return {str(p): (t.requests, t.new_items) for host in hosts for p, t in host.pattern_counts()}


@pytest.mark.parametrize(
    ("url", "pattern"),
    [
        ("http://A.test/Shop/item_12/", "a.test/shop/*"),
        ("http://a.test/2020/01/a-long-title-of-words.html", "a.test/N/N/*.html"),
        ("http://a.test/?p=x.git;a=commit;h=0f3a", "a.test/?a=commit&h=*&p=*"),
        ("http://a.test/q/1;2;3?ids=4;5", "a.test/q/*?ids=*"),
        ("http://u:secret@a.test/l?page=2&sort=price#top", "a.test/l?page=N&sort=price"),
    ],
)
def test_outlines(url, pattern):
    assert str(outline(url)) == pattern


def test_a_place_with_many_names_holds_data():
    site_stats = SiteStats()
    for name in (a + b for a in "abcdefgh" for b in "abcdefgh"):
        site_stats.apply(entry(f"http://a.test/w?id={name}", 1))
        site_stats.apply(entry(f"http://a.test/w?id={name}&do=edit"))
    assert patterns(site_stats) == {"a.test/w?id=*": (64, 64), "a.test/w?do=edit&id=*": (64, 0)}


def test_a_large_section_keeps_its_name_among_many_small_ones():
    site_stats = SiteStats()
    for n in range(60):
        site_stats.apply(entry(f"http://a.test/commit/{n}", 1))
    for name in (a + b for a in "abcdefgh" for b in "abcdefgh"):
        site_stats.apply(entry(f"http://a.test/{name}/1"))
    assert patterns(site_stats) == {"a.test/commit/N": (60, 60), "a.test/*/N": (64, 0)}


urls = st.builds("http://a.test/{}/{}?{}".format, *[st.text("ab1/=&;%é", max_size=4)] * 3)


@given(st.lists(st.tuples(urls, st.integers(0, 2), st.booleans()), max_size=150))
def test_no_request_is_lost_to_folding_and_storage_gives_the_same_ledger(pages):
    site_stats, backend = SiteStats(), MemoryBackend()
    storage = SiteStatsStorage(site_stats, backend)
    for url, items, is_saved in pages:
        site_stats.apply(change := entry(url, items))
        storage.write(change)
        storage.save(final=is_saved)
    assert sum(requests for requests, _ in patterns(site_stats).values()) == len(pages)
    assert patterns(read_site_stats(backend)) == patterns(site_stats)


def test_memory_is_bounded():
    site_stats = SiteStats()
    for n in range(40_000):
        site_stats.apply(entry(f"http://h{n}.test/"))
    assert (len(site_stats.hosts), site_stats.total.requests) == (15_000, 40_000)


def test_a_hash_set_forgets_next_to_nothing_while_it_has_room():
    hashes, values = HashSet(16), [hash_of(str(n)) for n in range(50_000)]
    assert all(map(hashes.add, values))
    assert sum(value not in hashes for value in values) < 20


@pytest.mark.parametrize("day", [3, 23])
@pytest.mark.parametrize(
    "stamp",
    [
        datetime.timestamp,
        lambda now: int(now.timestamp() * 1e9),
        lambda now: int(now.timestamp() * 1000),
        lambda now: now,
        lambda now: now.astimezone(timezone(timedelta(hours=5.5))).isoformat(),
        lambda now: now.strftime("%d.%m.%Y %H:%M:%S"),
        lambda now: now.strftime("%m/%d/%Y %H:%M:%S"),
        lambda now: formatdate(now.timestamp()),
    ],
)
def test_the_time_of_the_crawl_makes_no_item_new(monkeypatch, stamp, day):
    now = datetime(2025, 4, day, 9, 41, 7)
    monkeypatch.setattr(time, "time", now.timestamp)
    identity = ItemIdentity(Config())
    stamped, plain = {"name": "a", "at": stamp(now)}, {"name": "a"}
    assert identity.of(stamped, page(), is_alone=True) == identity.of(plain, page(), is_alone=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda n, url: {"url": url},
        lambda n, url: {"url": url, "status": 200, "at": time.time()},
        lambda n, url: {"url": url, "price": n % 7},
        lambda n, url: {"published": f"2020-01-01T10:{n:02}:00"},
        lambda n, url: {"nested": {"set": {n}, 1: object}},
    ],
)
def test_in_doubt_an_item_is_new(make):
    identity = ItemIdentity(Config())
    pages = [page(f"http://a.test/{n}", f"<title>{n}</title>") for n in range(30)]
    assert len({identity.of(make(n, p.url), p, is_alone=True) for n, p in enumerate(pages)}) == 30


class ScrapyItem(Item):
    sku, price = Field(), Field()


@dataclass
class DataItem:
    sku: int
    price: int


@attrs.define
class AttrsItem:
    sku: int
    price: int


@pytest.mark.parametrize("config", [Config(item_key=("sku",)), Config(item_ignore=("price",))])
def test_keys_and_ignored_fields_for_each_type_of_item(config):
    identity = ItemIdentity(config)
    items = [
        cls(sku=sku, price=price)
        for cls in (dict, ScrapyItem, DataItem, AttrsItem)
        for sku in (1, 2)
        for price in (3, 4)
    ]
    assert len({identity.of(item, page(), is_alone=True) for item in items}) == 8


@pytest.mark.parametrize("form", [lambda when: when, datetime.isoformat, datetime.timestamp])
@pytest.mark.parametrize("seconds", [0, 20])
def test_a_timetable_is_not_the_time_of_the_crawl(monkeypatch, form, seconds):
    start = datetime(2030, 1, 1, 6, 0, seconds, tzinfo=timezone.utc)
    monkeypatch.setattr(time, "time", lambda: start.timestamp() + 2)
    slots = [{"line": 7, "at": form(start + timedelta(minutes=15 * n))} for n in range(-20, 20)]
    identity = ItemIdentity(Config())
    assert len({identity.of(slot, page(), is_alone=False) for slot in slots}) == 40


@given(st.lists(st.tuples(urls, st.integers(0, 2)), min_size=1, max_size=120))
def test_a_rate_lies_between_the_least_and_the_most_that_a_page_brought(pages):
    site_stats = SiteStats()
    for url, items in pages:
        site_stats.apply(entry(url, items))
    host, counts = site_stats.hosts["a.test"], [items for _, items in pages]
    for url, _ in pages:
        rate = host.model.rate(site_stats.pattern_of(url), lambda node: node.items, counts[0])
        assert min(counts) - 1e-9 <= rate <= max(counts) + 1e-9

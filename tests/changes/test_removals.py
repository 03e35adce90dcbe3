"""An item is removed only if its own page says so, or a whole reading of its listing lacks it."""

import random
from urllib.parse import quote

import pytest

from scrapy_frontiers.changes.endings import Ending, ending_of
from scrapy_frontiers.changes.paging import is_next, listing_of
from tests.changes.test_days import Days
from tests.changes.test_item_changes import wares
from tests.server import html, redirect
from tests.sitemaps.test_sitemaps import sitemap


class Register:
    """Sixty rows on six pages. ``order`` may disturb them, for each page anew."""

    def __init__(self, site, has_records):
        self.skus, self.has_records = list(range(100, 160)), has_records
        self.order, self.extra, self.total = (lambda page: self.skus), (lambda page: []), False
        site.pages, site.fallback = {"/": self.listing}, lambda hit: wares({hit.path[3:]: 1})

    def listing(self, hit):
        page = int(hit.path.partition("=")[2] or 0)
        skus = self.order(page)
        rows = skus[10 * page : 10 * page + 10] + self.extra(page)
        pager = [f"/?page={page + 1}"] * (10 * page + 10 < len(skus))
        total = f"{len(skus)} results" * self.total
        if self.has_records:
            return html(*(f"/p/{sku}" for sku in rows), *pager, text=total)
        return html(*pager, text=total + wares(dict.fromkeys(rows, 1)))


@pytest.fixture
def day(scrapy, site):
    days = Days(scrapy, site, {"JOBDIR": "job"})
    days.options["FRONTIER_UNLISTED"] = "remove"
    return days


@pytest.fixture(params=["items", "records"])
def register(request, site):
    return Register(site, request.param == "records")


def test_tied_rows_that_move_between_pages(day, register):
    day()
    register.order = lambda page: sorted(
        register.skus, key=lambda sku: ((sku + 3) // 5, random.Random(f"{page} {sku}").random())
    )
    assert (day(), day()) == ([], [])
    assert "repeats rows" in day.result.log
    register.order = lambda page: register.skus
    register.skus.remove(133)
    assert day() == [("removed", "133")]


@pytest.mark.parametrize("has_total", [False, True])
def test_a_row_that_is_deleted_while_the_listing_is_read(day, register, has_total):
    def order(page):
        if page == 3 and 104 in register.skus:
            register.skus.remove(104)
        return register.skus

    register.total = has_total
    day()
    register.order = order
    assert day() == []
    assert day() == [("removed", "104")]


@pytest.mark.parametrize("extra", [lambda page: [100], lambda page: [110 + 10 * page][: 5 - page]])
def test_rows_that_are_repeated_every_day_delay_no_removal(day, site, register, extra):
    register.extra = extra
    day()
    register.skus.remove(155)
    assert day() == [("removed", "155")]
    assert len(site.hits) == 6 + 59 * register.has_records


def test_a_login_that_lapses_night_after_night(day, site, register):
    day()
    answers = site.pages["/"], site.fallback

    def lapsing(answer):
        return lambda hit: (
            redirect(f"/login?next={quote(hit.path)}") if len(site.hits) > 4 else answer(hit)
        )

    site.pages, site.fallback = {"/": lapsing(answers[0]), "/login": "Log in"}, lapsing(answers[1])
    assert [day(check=False) for _ in range(3)] == [[]] * 3


@pytest.mark.parametrize("keep", [0, 0.6])
def test_a_sitemap_that_is_cut_short_or_blank(day, site, keep):
    whole = sitemap(site, [f"/p/{n}" for n in range(10)])
    site.pages = {"/": html("/p/0", "/p/1"), "/sitemap.xml": whole}
    site.fallback = lambda hit: wares({hit.path[3:]: 1}) * hit.path.startswith("/p/")
    assert len(day(FRONTIER_SITEMAPS=True)) == 10
    site.pages["/sitemap.xml"] = whole[: int(keep * len(whole))]
    assert [day(FRONTIER_SITEMAPS=True) for _ in range(3)] == [[]] * 3
    site.pages["/sitemap.xml"] = sitemap(site, [f"/p/{n}" for n in range(9)])
    assert day(FRONTIER_SITEMAPS=True) == [("removed", "9")]


@pytest.mark.parametrize(
    ("body", "before", "ending"),
    [
        (b"<!DOCTYPE html><!-- <a> --><HTML><p>Hi</html>", Ending.NONE, Ending.HTML),
        (b"<html lang=en><p>Hi", Ending.NONE, Ending.NONE),
        (b"<html lang=en><p>Hi", Ending.HTML, Ending.MISSING),
        (b"<p>Hi", Ending.HTML, Ending.NONE),
        (b"Sold", Ending.HTML, Ending.NONE),
        (b" ", Ending.XML, Ending.MISSING),
        (b"<?xml version='1.0'?><urlset xmlns='a'/>", Ending.XML, Ending.XML),
        (b"<?xml version='1.0'?><offers><offer/>", Ending.NONE, Ending.MISSING),
        (b"<s:urlset></s:urlset><!-- cached -->", Ending.NONE, Ending.XML),
    ],
)
def test_end_tags(body, before, ending):
    assert ending_of(body, before) is ending


def test_which_pages_are_of_one_listing():
    def name(path):
        return listing_of(f"http://shop.test{path}")

    same = (
        "/c/",
        "/c?page=2",
        "/c/page/3/",
        "/c/index4.html",
        "/c?_next=9z",
        "/c?page%5Boffset%5D=5",
    )
    assert len(set(map(name, same))) == 1
    assert len(set(map(name, ("/c", "/c?sort=name", "/c?price=5", "/c/5", "/c?pagesize=5")))) == 5
    pairs = ("/c", "/c/2"), ("/c/2", "/c/3"), ("/c?ab=20", "/c?ab=40"), ("/c/2", "/c/7")
    assert [is_next(*pair) for pair in pairs] == [True, True, True, False]

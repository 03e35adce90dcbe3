"""A quick pass knows which fields its listings show, and is exact for those that are watched."""

import json

import pytest

from benchmarks.daily_shop import DailyShop
from tests.changes.test_days import ADDON, CHANGED, Days
from tests.server import Reply, html


class Shop:
    """Its cards have no price, but their script has. Each tenth product has two variants."""

    def __init__(self, site):
        self.prices = {n: [1000 + 37 * n] + [9000 + n] * (not n % 10) for n in range(100, 160)}
        self.stock, self.unlisted, self.per_page = {n: n % 7 for n in self.prices}, set(), 10
        self.home, self.related, self.card = ["/all?start=0"], lambda n: [], "li"
        self.views = 0
        site.fallback = self.answer

    def answer(self, hit):
        if hit.path == "/":
            return html(*self.home)
        if hit.path == "/index":
            return html(*(f"/p/{n}" for n in self.prices))
        if hit.path.startswith("/p/"):
            n = int(hit.path[3:])
            variants = zip("ab", self.prices[n], strict=False)
            text = " ".join(f"sku {n}{v} costs {p}, {self.stock[n]} left" for v, p in variants)
            return html(*self.related(n), text=text)
        start, listed = int(hit.path.partition("=")[2]), sorted(self.prices.keys() - self.unlisted)
        own, start = listed[start : start + self.per_page], start + self.per_page
        cards = (
            f'<{self.card}><a href="/p/{n}">Ware</a>{n * self.views}</{self.card}>' for n in own
        )
        data = json.dumps([{"id": n, "from": min(self.prices[n])} for n in own])
        pager = f'<a href="/all?start={start}">more</a>' * (start < len(listed))
        return f"<ul>{''.join(cards)}</ul>{pager}<script>state = {data}</script>"


@pytest.fixture
def shop(site):
    return Shop(site)


@pytest.fixture
def day(scrapy, site):
    days = Days(scrapy, site, {"JOBDIR": "job"})
    days.options |= CHANGED | {"FRONTIER_AUDIT": 0}
    days.spider = "variants"
    return days


def test_the_log_status_and_report_say_what_the_listings_show(day, scrapy, shop):
    day()
    assert "The listings show 'price' (for 90% of the records)." in day.result.log
    assert "only the audit sees 'stock'." in day.result.log
    assert scrapy.frontier("status", "--json", JOBDIR="job")["last_pass"]["shown"]["price"] == 0.9
    scrapy.frontier("report", "-o", "report.html", JOBDIR="job")
    assert "only the audit sees" in (scrapy.folder / "report.html").read_text()
    shop.prices[133][0] += 1
    assert (day(), day.records()) == ([("changed", "133a")], 1)


def test_the_plan_is_made_again_only_if_something_has_changed(day, scrapy, site):
    def expected():
        return scrapy.frontier("plan", "--json", JOBDIR="job")["hosts"][0]["items"]

    shop = site.serve(DailyShop(60))
    day("wares")
    for new, items in (1, 60), (9, 70):
        shop.next_day(changed=3, new=new)
        assert (len(day("wares")), expected()) == (3 + new, items)


def test_a_watched_field_is_exact(day, shop, job):
    day.options |= job if "JOBDIR" in job else job | {"JOBDIR": ""}
    day()
    shop.prices[120][1] += 1
    assert day() == []
    assert (day(FRONTIER_WATCH="price"), day.records()) == ([("changed", "120b")], 6)
    shop.stock[133] += 1
    assert (day(FRONTIER_WATCH="price,stock"), day.records()) == ([("changed", "133a")], 60)


def test_a_name_that_no_item_has_is_an_error(day, shop, site):
    assert len(day(FRONTIER_WATCH="Price", check=False)) == 66
    assert (day.result.status, "Did you mean 'price'" in day.result.errors[0]) == (1, True)
    assert day(FRONTIER_WATCH="Price", check=False) == site.hits == []
    assert "FRONTIER_WATCH names 'Price'" in day.result.errors[0]
    day(FRONTIER_WATCH="price", FRONTIER_REVISIT="none", check=False)
    assert "FRONTIER_WATCH needs" in day.result.errors[0]


@pytest.mark.parametrize("home", [["/index", "/all?start=0"], ["/index"]])
def test_the_listing_that_shows_most_is_chosen_before_the_cheapest(day, shop, site, home):
    shop.home = home
    day()
    if home == ["/index"]:  # a full pass finds the better one later
        shop.home = ["/index", "/all?start=0"]
        day(FRONTIER_REVISIT="all")
    shop.prices[133][0] += 1
    assert (day(), "/index" in site.paths) == ([("changed", "133a")], False)


def test_a_record_is_not_judged_while_its_listing_has_failed(day, shop, site):
    shop.home += ["/p/131", "/p/132", "/p/133", "/p/134"]
    day()
    shop.prices[133][0] += 1
    site.pages = {"/all?start=30": Reply(status=500)}
    assert day(RETRY_ENABLED=False) == [("changed", "133a")]
    assert "seems to have changed" not in day.result.log


def test_the_trap_guard_cuts_no_listing_of_the_plan(day, shop):
    day.options |= ADDON | {"FRONTIER_TRAP_PATIENCE": 3}
    day()
    shop.per_page, shop.prices[158][0] = 3, 1
    assert (day(), day.records()) == ([("changed", "158a")], 1)


def test_a_redesign_with_a_count_of_views_costs_a_few_tests(day, shop):
    shop.views = 1
    day()
    shop.views, shop.card, shop.prices[133][0] = 2, "article", 1
    assert day() == [("changed", "133a")]
    assert day.records() <= 8


def test_a_hidden_change_does_not_make_a_count_of_views_matter(day, shop, site):
    def first_record_differs(hit):
        if day.records() == 1 and hit.path.startswith("/p/"):
            shop.stock[int(hit.path[3:])] += 1
        return shop.answer(hit)

    shop.views = 1
    day()
    shop.views, site.fallback = 2, first_record_differs
    assert day(CONCURRENT_REQUESTS=1)
    assert day.records() == 17


@pytest.mark.parametrize("is_still_linked", [False, True])
def test_a_skipped_neighbours_old_link_keeps_no_record_alive(day, shop, is_still_linked):
    shop.related = lambda n: (
        [f"/p/{n + 1}"] * (n < 159 and (is_still_linked or n + 1 not in shop.unlisted))
    )
    day(FRONTIER_UNLISTED="remove")
    shop.unlisted = {145}
    assert day(FRONTIER_UNLISTED="remove") == [("removed", "145a")] * (not is_still_linked)
    assert day.records() == 1 + is_still_linked


def test_a_listings_first_page_under_several_urls_is_no_block(day, shop, site):
    shop.home = ["/all?start=0", "/all?start=00", "/all?start=000"]
    day.options |= ADDON | {"FRONTIER_REVISIT": "all"}
    day()
    shop.views = 1
    assert (day(), len(site.paths)) == ([], len(set(site.paths)))

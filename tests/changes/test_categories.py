"""Shops whose categories overlap, and whose cards say less or more than their products."""

import json

import pytest

from tests.changes.test_days import CHANGED, Days
from tests.server import Reply

OVERLAPPING = {"red": lambda n: n % 2, "big": lambda n: n % 3, "all": lambda n: True}


def offer(item):
    return f"<p data-offer='{json.dumps(item)}'>{item}</p>"


class Shop:
    def __init__(self, site):
        self.prices = {n: round(10.99 + 3 * (n - 100), 2) for n in range(100, 140)}
        self.categories, self.is_inline = {"all": lambda n: True}, False
        self.items = lambda n: [{"sku": str(n), "price": self.prices[n]}]
        self.card = lambda n: f"<b>{self.prices[n]:.2f} €</b>"
        site.fallback = self.answer

    def answer(self, hit):
        kind, _, name = hit.path[1:].partition("/")
        if kind == "p":
            is_there = int(name) in self.prices
            return "".join(map(offer, self.items(int(name)))) if is_there else Reply(status=404)
        if kind == "stock":
            return '{"stock": 3}'
        if not kind:
            return "".join(f'<a class="more" href="/c/{c}">{c}</a>' for c in self.categories)
        name, _, page = name.partition("?page=")
        listed, page = list(filter(self.categories[name], self.prices)), int(page or 1)
        rows = "".join(map(self.row, listed[10 * page - 10 : 10 * page]))
        pager = f'<a class="more" href="/c/{name}?page={page + 1}">more</a>'
        return f"<h1>{name}</h1><ul>{rows}</ul>{pager * (10 * page < len(listed))}"

    def row(self, n):
        linked = f'<li><a href="/p/{n}">Ware</a>{self.card(n)}</li>'
        return offer(self.items(n)[0]) if self.is_inline else linked

    def have_sizes(self, surcharges):
        self.items = lambda n: [
            {"sku": f"{n}{size}", "price": self.prices[n] + surcharges.get(f"{n}{size}", 0)}
            for size in "SML"
        ]


@pytest.fixture
def shop(site):
    return Shop(site)


@pytest.fixture
def day(scrapy, site):
    days = Days(scrapy, site, {"JOBDIR": "job"})
    days.spider = "categories"
    return days


@pytest.fixture
def watched(day):
    day.options |= CHANGED | {"FRONTIER_AUDIT": 0, "FRONTIER_WATCH": "price"}
    return day


@pytest.mark.parametrize("revisit", ["all", "changed"])
def test_a_record_keeps_its_category_until_it_leaves_it(day, shop, revisit):
    shop.categories = dict(OVERLAPPING)
    day.options["FRONTIER_REVISIT"] = revisit
    day()
    for n in 101, 103, 104:
        del shop.prices[n]
    assert day() == [("removed", "101"), ("removed", "103"), ("removed", "104")]
    assert revisit == "all" or day.records() < 8
    first = next(line["item"] for line in day.lines() if line["key"]["sku"] == "119")["category"]
    shop.categories[first] = lambda n: OVERLAPPING[first](n) and n != 119
    assert day() == [("changed", "119")]
    assert day(FRONTIER_REVISIT="all") == []


def test_the_later_pages_of_a_skipped_listing_keep_no_item_alive(day, shop):
    shop.categories, shop.is_inline = OVERLAPPING | {"big": lambda n: n % 9}, True
    day(**CHANGED)
    del shop.prices[137]
    assert day(**CHANGED) == [("removed", "137")]


@pytest.mark.parametrize("revisit", ["all", "changed"])
def test_an_item_of_two_pages_goes_with_its_first(day, shop, revisit):
    day.options |= {"FRONTIER_REVISIT": revisit, "stock": "yes"}
    day()
    del shop.prices[113]
    shop.categories["all"], shop.prices[125] = (lambda n: n != 125), 1
    assert day() == [("changed", "125"), ("removed", "113")]


def test_an_unlisted_record_that_cannot_be_asked_for_again_is_removed(day, site):
    skus = list("abcdef")
    site.pages = {"/": lambda hit: json.dumps(skus)}
    site.fallback = lambda hit: json.dumps({"sku": json.loads(hit.body)})
    day("posted records")
    skus.remove("c")
    assert day("posted records") == [("removed", "c")]


@pytest.mark.parametrize(
    ("card", "dearer"),
    [
        ("From {0:.2f} €", ()),
        ("{0:.2f} €", range(100, 105)),
        ("{0:.2f} € - {1:.2f} €", range(100, 140)),
    ],
)
def test_one_number_does_not_speak_for_several_sizes(watched, shop, card, dearer):
    shop.have_sizes(surcharges := {f"{n}L": 5 for n in dearer})
    shop.card = lambda n: f"<b>{card.format(shop.prices[n], shop.prices[n] + 5)}</b>"
    watched()
    surcharges["120M"] = 5
    assert watched() == [("changed", "120M")]


@pytest.mark.parametrize("dearer", [(), range(100, 105)])
def test_sizes_with_one_price_are_not_fetched(watched, shop, dearer):
    shop.have_sizes({f"{n}L": 5 for n in dearer})
    shop.card = lambda n: f"<b>{'Lowest: ' * (n in dearer)}{shop.prices[n]:.2f} €</b>"
    watched()
    assert (watched(), watched.records()) == ([], len(dearer))


@pytest.mark.parametrize("watch", ["", "price"])
def test_a_sale_where_a_noisy_badge_stood(watched, shop, watch):
    badges, plain = dict.fromkeys(shop.prices, "1 view"), shop.card
    shop.card = lambda n: f"{plain(n)}<i>{badges[n]}</i>"
    watched(FRONTIER_WATCH=watch)
    badges |= {n: f"{n} views" for n in badges}
    assert watched(FRONTIER_WATCH=watch) == []
    badges |= {n: f"{n + 1} view" for n in badges} | {135: "Now 2.22 €"}
    shop.items = lambda n: [{"sku": str(n), "price": 2.22 if n == 135 else shop.prices[n]}]
    assert watched(FRONTIER_WATCH=watch) == [("changed", "135")]


def test_a_new_format_hides_no_watched_price(watched, shop):
    watched()
    shop.card, shop.prices[133] = (lambda n: f"<b>{shop.prices[n]:.3f} €</b>"), 1099.9
    assert watched() == [("changed", "133")]


def test_a_watched_field_that_most_records_lack(watched, shop):
    sales, plain = {n: n / 20 for n in range(100, 140, 5)}, shop.card
    shop.items = lambda n: [{"sku": str(n), "sale": sales.get(n)}]
    shop.card = lambda n: plain(n) + (f"<ins>{sales[n]:.2f} €</ins>" if n in sales else "")
    watched(FRONTIER_WATCH="sale")
    sales[121] = 3.33
    assert (watched(FRONTIER_WATCH="sale"), watched.records()) == ([("changed", "121")], 1)


def test_a_price_is_seen_among_words(watched, shop):
    texts = "USD{}", "Price: ${}", "{} € inkl. MwSt."
    shop.items = lambda n: [{"sku": str(n), "price": texts[n % 3].format(shop.prices[n])}]
    watched()
    shop.prices[121] = 3.33
    assert (watched(), watched.records()) == ([("changed", "121")], 1)


def test_a_new_record_that_is_cut_short_waits(day, shop, site):
    site.fallback = lambda hit: f"<html>{shop.answer(hit)}" + "</html>" * (hit.path != "/p/140")
    day()
    shop.prices = {140: 1} | shop.prices
    assert (day(), day()) == ([], [("new", "140")])

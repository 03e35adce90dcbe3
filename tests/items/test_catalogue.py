"""scrapy frontier items, history and changes."""

import csv
import json
import time
from datetime import datetime, timezone

import pytest

from tests.changes.test_item_changes import FILE, KEYED, lines, wares
from tests.server import html, tagged


class Cents:
    def process_item(self, item, spider=None):
        return {"sku": item["sku"], "cents": 100 * int(item["price"])}


@pytest.fixture
def crawl(scrapy, site, job):
    def run(prices, order="ChangeFilter", **options):
        site.pages = {f"/{sku}": tagged(wares({sku: price})) for sku, price in prices.items()}
        site.pages["/"] = html(*site.pages)
        options = {"ITEM_PIPELINES": {f"{__name__}.Cents": 1}, **KEYED, **job, **options}
        return scrapy(order, "wares", **options)

    return run


def catalogue(scrapy, job):
    items = map(json.loads, scrapy.frontier("items", **job).splitlines())
    return sorted((item["sku"], item["cents"]) for item in items)


def test_the_catalogue_the_history_and_the_changes_of_three_days(scrapy, job, crawl):
    crawl({1: 5, 2: 6, 3: 7, 5: 1}, **FILE)
    monday, noon = lines(scrapy), datetime.now(timezone.utc).isoformat()
    crawl({1: 5, 3: 8, 4: 9, 5: 1}, **FILE)
    tuesday, night = lines(scrapy)[4:], datetime.now(timezone.utc).isoformat()
    crawl({1: 5, 2: 2, 3: 7, 4: 9, 5: 1}, **FILE)
    assert catalogue(scrapy, job) == [("1", 500), ("2", 200), ("3", 700), ("4", 900), ("5", 100)]

    rows = scrapy.frontier("history", "3", "--json", **job)
    assert [row["item"]["cents"] for row in rows] == [700, 800, 700]
    assert rows[0]["since"] < noon < rows[1]["since"] < night < rows[2]["since"]
    rows = scrapy.frontier("history", "sku=2", "--json", **job)
    assert [row["change"] for row in rows] == ["new", "removed", "new"]
    assert "no item with sku = 9" in scrapy.frontier("history", "9", status=1, **job)

    def changes(*period):
        return list(map(json.loads, scrapy.frontier("changes", *period, **job).splitlines()))

    assert changes() == lines(scrapy)
    assert changes("--until", noon) == monday
    assert changes("--since", noon, "--until", night) == tuesday
    (change,) = (each for each in tuesday if each["change"] == "changed")
    assert (change["before"]["price"], change["exported_before"]["cents"]) == ("7", 700)


@pytest.mark.once
def test_any_format_and_a_job_that_does_not_look_for_changes(scrapy, job, crawl):
    crawl({1: 5}, "AStar")
    for name in ("a.json", "a.xml", "a.csv"):
        assert scrapy.frontier("items", "-o", name, "--json", **job) == {"file": name, "items": 1}
    assert json.loads((scrapy.folder / "a.json").read_text()) == [{"sku": "1", "cents": 500}]
    assert "<cents>500</cents>" in (scrapy.folder / "a.xml").read_text()
    assert (scrapy.folder / "a.csv").read_text().split() == ["sku,cents", "1,500"]
    assert "docx" in scrapy.frontier("items", "-o", "a.docx", status=1, **job)


def test_the_catalogue_can_be_read_during_a_crawl(scrapy, site, job, crawl):
    crawl({1: 5, 2: 6})
    seen = []
    site.pages["/"] = lambda hit: seen.append(catalogue(scrapy, job)) or html("/1", "/2")
    scrapy("ChangeFilter", "wares", **KEYED, **job)
    assert seen == [[("1", 500), ("2", 600)]]


def test_old_changes_are_forgotten_but_not_the_items(scrapy, job, crawl):
    crawl({1: 5, 2: 6})
    time.sleep(2)
    crawl({1: 5, 2: 7}, FRONTIER_HISTORY_DAYS=2 / 86_400)
    assert "has forgotten the changes before" in scrapy.frontier("changes", **job)
    for sku, cents in ("1", [500]), ("2", [600, 700]):
        rows = scrapy.frontier("history", sku, "--json", **job)
        assert [row["item"]["cents"] for row in rows] == cents
        assert all(row["since"] for row in rows)


@pytest.mark.once
def test_text_from_pages_stays_text(scrapy, site):
    prices = {"a": "=cmd()", "b": "-3.5", "c": "\x9b2J\u202e"}
    site.pages = {"/": html(text=wares(prices))}
    scrapy("ChangeFilter", "wares", JOBDIR="job", **KEYED)
    scrapy.frontier("items", "-o", "a.csv", JOBDIR="job")
    with (scrapy.folder / "a.csv").open(encoding="utf-8") as file:
        cells = {row["sku"]: row["price"] for row in csv.DictReader(file)}
    assert (cells["a"], cells["b"]) == ("'=cmd()", "-3.5")
    assert not {"\x9b", "\u202e"} & set(scrapy.frontier("history", "c", JOBDIR="job"))


@pytest.mark.once
def test_a_job_without_a_key_and_a_doubtful_date_are_explained(scrapy, site):
    site.pages = {"/": html()}
    scrapy("AStar", JOBDIR="job")
    assert "FRONTIER_ITEM_KEY" in scrapy.frontier("items", status=1, JOBDIR="job")
    assert "two days" in scrapy.frontier("changes", "--since", "3/4/2026", status=1, JOBDIR="job")

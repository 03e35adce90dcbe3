"""A pass reports every change and invents none. EVOLVING_SITES sets how many seeds run."""

import json
import os
import re
import zlib

import pytest

from benchmarks.evolving_site import EVENTS, FAULTS, EvolvingSite
from tests.changes.test_days import ADDON, Days
from tests.server import Reply

#: The last three have found faults that no other test shows.
SEEDS = sorted({*range(int(os.environ.get("EVOLVING_SITES", "5"))), 72, 99, 286})


def serve(site, shop, *, has_tags):
    def answer(hit):
        page = shop.answer(hit.path)
        headers = {"Content-Type": f"{page.kind}; charset=utf-8", "Location": page.location}
        if has_tags and page.status == 200:
            headers["ETag"] = f'"{zlib.crc32(page.body.encode())}"'
            if hit.headers.get("If-None-Match") == headers["ETag"]:
                return Reply(status=304)
        return Reply(page.body, page.status, headers)

    site.fallback, shop.origin = answer, site.url("")


def cents(items):
    return {item["sku"]: round(100 * (item["price"] or 0)) for item in items}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_site_that_evolves_and_has_faults(scrapy, site, seed):
    shop = EvolvingSite(seed)
    dice, day = shop.dice, Days(scrapy, site, {"JOBDIR": "job"})
    serve(site, shop, has_tags=dice.random() < 0.4)
    arguments = {"has_records": "yes" * shop.has_records}
    day.options |= arguments | {"RETRY_ENABLED": False, "FRONTIER_ITEM_IGNORE": ""}
    day.options |= {"FRONTIER_UNLISTED": "remove"} if shop.keeps_pages else {}
    day.options |= ADDON | {"FRONTIER_BLOCK_WAIT": 0} if dice.random() < 0.4 else {}
    day("evolving")
    fault = FAULTS[seed // 5 % len(FAULTS)] if seed >= 5 else FAULTS[2 * seed]
    faults = dice.choice([["", fault, ""], [fault, dice.choice(FAULTS), ""]])
    for fault in faults:
        event = dice.choice(EVENTS)
        shop.next_day(event=event, fault=fault)
        known, before, at_dawn = cents(catalogue(day)), len(day.lines()), shop.prices()
        day("evolving", check=not fault)
        story = f"{shop.layout} {shop.pager} {shop.traits} {faults}, day {shop.day}: {event} "
        story += " ".join(re.findall("WARNING: .*", day.result.log))
        for line in day.lines()[before:]:
            sku, now = line["key"]["sku"], cents([line["item"]] if line["item"] else [])
            truth = shop.prices_on_pages() if now else shop.prices()
            assert now.get(sku) in (truth.get(sku), at_dawn.get(sku)), (line, story)
            assert now.get(sku) != known.get(sku), (line, story)
            known[sku] = now.get(sku)
        assert fault or cents(catalogue(day)) == shop.prices(), story
    scrapy.frontier("items", "-o", "items.jsonl", JOBDIR="job")
    stored = map(json.loads, (scrapy.folder / "items.jsonl").read_text().splitlines())
    assert cents(stored) == cents(scrapy(None, "evolving", **arguments).items)


def catalogue(day):
    return filter(None, {line["key"]["sku"]: line["item"] for line in day.lines()}.values())

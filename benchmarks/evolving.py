"""Requests on sites that evolve, against an expert's: python -m benchmarks.evolving

The expert reads one listing of each product. With quick passes it fetches the new and changed
records, and with a plan all of them. Each site has each kind of event on one of six days.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy.responsetypes import responsetypes

from benchmarks.apps import ADDON
from benchmarks.evolving_site import EVENTS, EvolvingSite
from benchmarks.evolving_spider import Evolving
from benchmarks.spider import SiteSpider, crawl, scheduler

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.http import Response

ORIGIN = "http://127.0.0.1"


def site_on(seed: int, size: int, day: int) -> tuple[EvolvingSite, str, int]:
    """With that day's event, and the number of records that are new or changed."""
    site, event, changed = EvolvingSite(seed, size, ("links", "json links")), "", 0
    site.per_page, site.keeps_pages = 24, False
    for event in site.dice.sample(EVENTS, len(EVENTS))[:day]:
        changed = site.next_day(size // 50, event)
    return site, event, changed


class Downloads:
    """The site answers in the crawl's own process."""

    lazy = False

    @classmethod
    def from_crawler(cls, crawler: Any) -> Downloads:
        self = cls()
        self.site = site_on(*crawler.settings["SITE_ON"])[0]
        return self

    async def download_request(self, request: Request) -> Response:
        body, status, kind, location = self.site.answer(request.url.removeprefix(ORIGIN))
        cls, headers = responsetypes.from_mimetype(kind), {"Location": location}
        return cls(request.url, status, headers, body.encode(), encoding="utf-8")

    async def close(self) -> None:
        pass


class Spider(Evolving, SiteSpider):
    has_records = "yes"
    start = SiteSpider.start


def nights(seed: int, size: int, mode: str) -> list[tuple[str, int, int]]:
    """For each later day, its event, our requests and the expert's."""
    results, known = [], {}
    with tempfile.TemporaryDirectory() as folder:
        settings = ADDON | {"DOWNLOAD_HANDLERS": {"http": f"{__spec__.name}.Downloads"}}
        if mode == "plan":
            settings |= {"FRONTIER_PLAN": f"{folder}/plan.json"}
        else:
            settings |= scheduler("ChangeFilter") | {"JOBDIR": folder, "FRONTIER_REVISIT": mode}
        for day in range(len(EVENTS) + 1):
            site, event, changed = site_on(seed, size, day)
            feed = Path(folder, f"{day}.jsonl")
            more = {"SITE_ON": [seed, size, day], "FEEDS": {str(feed): {"format": "jsonlines"}}}
            more |= {"FRONTIER_ITEM_KEY": "sku"}
            run = crawl(settings | more, f"{__spec__.name}.Spider", root=ORIGIN, first="/")
            items = map(json.loads, feed.read_text().splitlines())
            known = {} if mode == "plan" else known
            known |= {item["sku"]: round(100 * item["price"]) for item in items}
            if missed := site.prices().items() - known.items():
                print(f"seed {seed}, day {day}: {len(missed)} prices are missed")
            records = len(site.products) if mode == "plan" else changed
            results.append((event, len(run["paths"]), 1 + site.listing_pages() + records))
    return results[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=12)
    parser.add_argument("--products", type=int, default=500)
    parser.add_argument("--modes", nargs="+", default=["changed", "plan"])
    options = parser.parse_args()
    for mode in options.modes:
        ours, experts = Counter[str](), Counter[str]()
        with ThreadPoolExecutor(2) as pool:
            arguments = ((seed, options.products, mode) for seed in range(options.sites))
            for results in pool.map(lambda each: nights(*each), arguments):
                for event, requests, least in results:
                    ours.update({event: requests, "all": requests})
                    experts.update({event: least, "all": least})
        print(mode, {event: round(ours[event] / experts[event], 2) for event in sorted(ours)})


if __name__ == "__main__":
    main()

"""Spiders for ``ordinary_site``, written as for a real project. They know nothing of the guards."""

from __future__ import annotations

import json
import sys
import time
from datetime import datetime, timedelta, timezone
from typing import Any

import scrapy
from scrapy import signals
from scrapy.crawler import CrawlerProcess
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule
from scrapy.utils.defer import maybe_deferred_to_future

from benchmarks.ordinary_site import OrdinarySite
from benchmarks.server import serving
from benchmarks.spider import QUIET


class Shop(scrapy.Spider):
    name = "shop"
    root: str
    #: Whether an item also says where and when it was found.
    is_stamped = False

    async def start(self):
        self.began = datetime.now(timezone.utc).replace(second=0, microsecond=0)
        yield scrapy.Request(self.root + "/", dont_filter=True)

    def parse(self, response):
        yield from response.follow_all(css="a.page")
        yield from response.follow_all(css="a.record", callback=self.parse_record)
        yield from self.parse_services(response)

    def parse_services(self, response):
        for url in response.css("a.api::attr(href)").getall():
            yield self._ask(url, self.parse_api)
        for link in response.css("a.locator"):
            for code in range(int(link.css("::text").get())):
                yield self._ask(f"{link.attrib['href']}{code}", self.parse_stores)
        yield from response.follow_all(css="a.timetable", callback=self.parse_slot)

    def parse_api(self, response):
        page = response.json()
        yield from response.follow_all(page["records"], self.parse_record)
        if page["next"]:
            yield self._ask(page["next"], self.parse_api)

    async def parse_record(self, response):
        for data in response.css("script::text").getall():
            stamps = {"url": response.url, "seen": time.time()} if self.is_stamped else {}
            yield json.loads(data) | {"currency": "EUR"} | stamps
        for url in response.css("a.carried::attr(href)").getall():
            item = {"id": f"carried {url.partition('=')[2]}"}
            yield response.follow(url, self.parse_carried, meta={"item": item})
        for url in response.css("a.inline::attr(href)").getall():
            answer = await self._download(response.follow(url))
            yield {"id": f"inline {url.partition('=')[2]}", **answer.json()}
        for request in response.follow_all(css="a.stock", callback=self.parse_stock):
            yield request
        for request in Shop.parse(self, response):
            yield request

    def parse_stock(self, response):
        yield {"id": f"stock {response.url.partition('=')[2]}", **response.json()}

    def parse_carried(self, response):
        yield response.meta["item"] | response.json()

    def parse_stores(self, response):
        yield from ({"id": store} for store in response.json())

    def parse_slot(self, response):
        slot = response.json()
        yield {"line": 7, "leaves": self.began + timedelta(minutes=15 * slot["quarter"])}
        if slot["next"]:
            yield response.follow(slot["next"], self.parse_slot)

    def _ask(self, url, callback):
        """What follows a "#" is posted."""
        path, _, body = url.partition("#")
        return scrapy.Request(self.root + path, callback, "POST" if body else "GET", body=body)

    async def _download(self, request):
        engine = self.crawler.engine
        if scrapy.version_info >= (2, 14):
            return await engine.download_async(request)
        return await maybe_deferred_to_future(engine.download(request))


class RuledShop(Shop, CrawlSpider):
    name = "ruled"
    rules = (
        Rule(LinkExtractor(restrict_css="a.record"), "parse_record"),
        Rule(LinkExtractor(restrict_css="a.page")),
    )

    def parse_start_url(self, response):
        return self.parse_services(response)


def _crawl(seed: int, settings: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    site, found = OrdinarySite(seed, **options), set()

    def note(item: dict[str, Any]) -> None:
        quarter = "leaves" in item and (item["leaves"] - crawler.spider.began).seconds // 900
        found.add(item.get("id", f"slot {quarter}"))

    with serving(site) as root:
        process = CrawlerProcess(QUIET | {"FRONTIER_SEED": seed} | settings)
        crawler = process.create_crawler(RuledShop if seed % 3 == 0 else Shop)
        crawler.signals.connect(note, signals.item_scraped)
        process.crawl(crawler, root=root, is_stamped=seed % 2)
        process.start()
    stats = crawler.stats.get_stats()
    return {"lost": sorted(site.items - found), "extras": site.extras, "stats": stats}


if __name__ == "__main__":
    json.dump(_crawl(**json.load(sys.stdin)), sys.stdout, default=str)

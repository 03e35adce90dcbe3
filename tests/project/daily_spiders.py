"""Spiders and pipelines for shops that are crawled day after day."""

import json
import random
import re
import time
from datetime import datetime
from functools import cached_property

import scrapy
from scrapy.exceptions import DropItem
from scrapy.http import JsonRequest
from scrapy.utils.defer import maybe_deferred_to_future

from benchmarks import evolving_spider
from tests.project.spiders import Links, Wares, path_of

STAMPS = {
    "unix": time.time,
    "object": datetime.now,
    "nested": lambda: {"when": [time.strftime("%Y-%m-%d %H:%M:%S")], "by": "us"},
    "random": random.random,
}


class Evolving(evolving_spider.Evolving):
    pass


class Api(Links):
    """Makes each record's URL from its id, and takes the next page from a header."""

    name, seeds = "api", "/api"

    def parse(self, response):
        for row in response.json()["results"]:
            yield response.follow(f"/api/{row['id']}.json", self.parse_record)
        if link := response.headers.get("Link"):
            yield response.follow(link.decode()[1:].partition(">")[0])

    def parse_record(self, response):
        yield response.json()


class Chained(Links):
    """Begins each item in the listing, and carries it through two further pages."""

    name, seeds = "chained", "/list"

    def parse(self, response):
        for row in response.css("li"):
            item = {"listed": row.css("b::text").get()}
            yield response.follow(row.css("a")[0], self.parse_product, meta={"item": item})
        yield from response.follow_all(css="a[href*='page=']")

    def parse_product(self, response):
        item = response.meta["item"] | {"sku": response.css("::attr(data-sku)").get()}
        item["price"] = response.css("::attr(data-price)").get()
        yield response.follow(f"{response.url}/reviews", self.parse_reviews, meta={"item": item})

    def parse_reviews(self, response):
        yield response.meta["item"]


class Inline(Links):
    name = "inline"

    async def parse(self, response):
        if "product" in response.url:
            engine, request = self.crawler.engine, scrapy.Request(self.url("/price"))
            if hasattr(engine, "download_async"):
                price = await engine.download_async(request)
            else:
                price = await maybe_deferred_to_future(engine.download(request))
            yield {"path": "/product", "price": price.text}
        else:
            for output in super().parse(response):
                yield output


class Odd(Wares):
    """Values that JSON or MessagePack cannot hold as they are."""

    name = "odd"

    def parse(self, response):
        for output in super().parse(response):
            if isinstance(output, dict):
                output |= {
                    "stars": {5: 1, "all": 2},
                    "tags": {*"abcdef", 1},
                    "weight": float("nan"),
                }
                output |= {"maker": object(), "parent": output if output["sku"] == "loop" else None}
            yield output


class Exporting:
    """Makes a new item of each, and drops or chokes on those that a setting names."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.settings = crawler.settings
        return self

    def process_item(self, item, spider=None):
        if item["sku"] == self.settings["DROP"]:
            raise DropItem("no image today")
        if item["sku"] == self.settings["CHOKE"]:
            raise RuntimeError("expected")
        return {"id": f"#{item['sku']}", "cents": 100 * int(item["price"])}


class Scripted(Links):
    """Takes each number after ``field`` from the page's source. ``stamp`` adds a clock."""

    name, field, stamp = "scripted", "price", ""

    def parse(self, response):
        for value in re.findall(rf"{self.field}\W+(\w+)", response.text):
            item = {"path": path_of(response), "price": value}
            yield item | ({"at": STAMPS[self.stamp](), "crawl": self.began} if self.stamp else {})
        yield from response.follow_all(css="a")

    @cached_property
    def began(self):
        return datetime.now().isoformat()


class Variants(Links):
    """Each variant of a product is an item."""

    name = "variants"

    def parse(self, response):
        for sku, price, stock in re.findall(r"sku (\w+) costs (\d+), (\d+) left", response.text):
            yield {"sku": sku, "price": int(price) / 100, "stock": int(stock)}
        yield from response.follow_all(css="a")


class Categories(Links):
    """Each item has its category from the listing. With ``stock``, a last page adds to it."""

    name, stock = "categories", ""

    def parse(self, response):
        yield from self.offers(response)
        yield from response.follow_all(css="a.more")
        begun = {"category": response.css("h1::text").get()}
        yield from response.follow_all(css="li a", callback=self.product, cb_kwargs=begun)

    def product(self, response, category):
        for item in self.offers(response):
            item["category"] = category
            further = response.follow(f"/stock/{item['sku']}", self.finish, meta={"item": item})
            yield further if self.stock else item

    def finish(self, response):
        yield response.meta["item"] | response.json()

    def offers(self, response):
        return map(json.loads, response.css("::attr(data-offer)").getall())


class PostedRecords(Links):
    name = "posted records"

    def parse(self, response):
        for sku in response.json():
            yield JsonRequest(self.url("/product"), data=sku, callback=self.product)

    def product(self, response):
        yield response.json()

"""The spider of ``evolving_site``."""

from __future__ import annotations

import json
import re
from datetime import datetime
from typing import TYPE_CHECKING, Any

from scrapy import Request, Selector, Spider
from scrapy.http import JsonResponse, TextResponse, XmlResponse

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

Output = Request | dict[str, Any]


class Evolving(Spider):
    name = "evolving"
    has_records = ""

    async def start(self) -> AsyncIterator[Request]:
        yield Request(self.settings["SITE"] + "/", dont_filter=True)

    def parse(self, response: TextResponse) -> Iterator[Output]:
        if isinstance(response, XmlResponse):
            for url in response.xpath("//loc/text()").getall():
                yield Request(url, self.parse_product if "/p/" in url else self.parse)
        elif isinstance(response, JsonResponse):
            for row in response.json()["products"]:
                link = response.follow(f"/p/{row['slug']}", self.parse_product)
                yield link if self.has_records else _item(row["sku"], row["price"])
            yield from response.follow_all(response.json()["links"])
        else:
            if not self.has_records:
                yield from (_offer(response, offer) for offer in response.css("b"))
            yield from response.follow_all(css="a.product", callback=self.parse_product)
            yield from response.follow_all(css="a.more")

    def parse_product(self, response: TextResponse) -> Iterator[Output]:
        if isinstance(response, JsonResponse):
            yield _item(*map(response.json()["product"].get, ("sku", "price")))
        else:
            yield from (_offer(response, offer) for offer in response.css("main b"))
            yield from response.follow_all(css="a.product", callback=self.parse_product)


def _offer(response: TextResponse, offer: Selector) -> dict[str, Any]:
    sku = int(offer.attrib["data-sku"])
    price = offer.attrib.get("data-cents") or re.sub(r"\D", "", offer.css("::text").get(""))
    if state := response.css("#__NEXT_DATA__::text").get():
        data = json.loads(state)["props"]
        price = next(p["price"] for p in data.get("products", data.values()) if p["sku"] == sku)
    return _item(sku, int(price) if price else None)


def _item(sku: int, cents: int | None) -> dict[str, Any]:
    return {"sku": sku, "price": cents and cents / 100, "scraped": datetime.now().isoformat()}

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.http import Response


class ShopSpider(Spider):
    """Follows every link of the shop that shop_site.py serves, and scrapes its products."""

    name = "shop"
    custom_settings = {"DOWNLOAD_DELAY": 0, "CONCURRENT_REQUESTS_PER_DOMAIN": 8}  # it is local

    def __init__(self, url: str = "http://127.0.0.1:8000/", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start_urls = [url]
        self.allowed_domains = [urlsplit(url).hostname]

    def parse(self, response: Response) -> Iterator[dict[str, Any] | Request]:
        if price := response.css(".price::text").get():
            yield {"name": response.css("h1::text").get(), "price": price, "url": response.url}
        yield from response.follow_all(css="a")

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, Spider
from scrapy.http import Response

from example.spiders.shop import ShopSpider


class ContactsSpider(Spider):
    """Looks for an e-mail address on each of several generated shops."""

    name = "contacts"
    custom_settings = ShopSpider.custom_settings

    def __init__(self, urls: str = "http://127.0.0.1:8000/", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start_urls = urls.split(",")
        self.allowed_domains = [urlsplit(url).hostname for url in self.start_urls]

    def parse(self, response: Response) -> Iterator[dict[str, Any] | Request]:
        if email := response.css(".email::text").get():
            yield {"site": urlsplit(response.url).hostname, "email": email}
        yield from response.follow_all(css="a")

"""A web of many hosts that link to each other, all served by one port on loopback."""

from __future__ import annotations

import random
import re
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.resolver import CachingThreadedResolver
from twisted.internet.defer import Deferred, succeed

from benchmarks.spider import SiteSpider
from scrapy_frontiers.site_stats.site_stats import SiteStats

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from scrapy_frontiers.site_stats.entries import Entry

PAGES_READ = "pages of others"
#: Scrapy has renamed the setting.
ON_LOOPBACK = dict.fromkeys(["DNS_RESOLVER", "TWISTED_DNS_RESOLVER"], f"{__name__}.Loopback")


class Loopback(CachingThreadedResolver):
    def getHostByName(self, name: str, timeout: object = ()) -> Deferred[str]:
        return succeed("127.0.0.1")


def page(hosts: int, port: int, target: str) -> tuple[int, str, bytes]:
    """Of twenty links, two are new, sixteen are known, and two lead to other hosts."""
    host, number = map(int, re.findall(r"\d+", target))
    dice = random.Random(target)
    numbers = [2 * number + 1, 2 * number + 2]
    numbers += (int((number + 1) * dice.random() ** 3) for _ in range(16))
    links = [f"/{host}/{each}" for each in numbers]
    links += (url_of(dice.randrange(hosts), dice.randrange(number + 3), port) for _ in range(2))
    text = " ".join("".join(dice.choices("abcdefghiklmnop", k=6)) for _ in range(40))
    return 200, "text/html", (text + "".join(f"<a href={to}>page</a>" for to in links)).encode()


def url_of(host: int, number: int, port: int) -> str:
    return f"http://www.shop{host}.test:{port}/{host}/{number}"


class WebSpider(SiteSpider):
    """Starts on every host, and has an item for one page in ten."""

    allowed_domains = ["test"]
    hosts: int
    port: int

    async def start(self) -> AsyncIterator[Request]:
        self.start_clocks()
        for host in range(self.hosts):
            yield Request(url_of(host, 0, self.port))

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        if response.url.endswith("7"):
            yield {"url": response.url, "price": len(response.body)}
        yield from response.follow_all(css="a")

    def path_of(self, response: Response) -> str:
        return urlsplit(response.url).path


class ReadingMeter:
    """An extension, which notes in the stats when this worker reads each page of another."""

    PATH = f"{__name__}.ReadingMeter"

    def __init__(self, crawler: Crawler) -> None:
        times: list[float] = []
        crawler.stats.set_value(PAGES_READ, times)
        remember = SiteStats.remember

        def note(site_stats: SiteStats, entry: Entry) -> None:
            times.extend([time.time()] * (entry.page is not None))
            remember(site_stats, entry)

        SiteStats.remember = note

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> ReadingMeter:
        return cls(crawler)

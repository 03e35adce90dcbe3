"""A spider that follows every link of one site, and the way to run it in a fresh process."""

from __future__ import annotations

import json
import os
import re
import resource
import subprocess
import sys
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from scrapy import Request, Spider, signals
from scrapy.crawler import CrawlerProcess
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse, JsonResponse, Response
from scrapy.utils.misc import load_object

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

QUIET = {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
GUARDS = {
    "DOWNLOADER_MIDDLEWARES": {
        "scrapy_frontiers.ChecksumDedupMiddleware": 90,
        "scrapy_frontiers.SpiderTrapMiddleware": 95,
    }
}


def scheduler(name: str) -> dict[str, str]:
    return {} if name == "Scrapy" else {"SCHEDULER": f"scrapy_frontiers.{name}Scheduler"}


class SiteSpider(Spider):
    """Stops once ``needed`` of the ``targets`` are fetched, or after ``limit`` requests."""

    name = "site"
    allowed_domains = ["127.0.0.1"]
    root: str
    first: str
    #: Every request in the order of its response, also those that the spider never made.
    paths: list[str]
    targets: frozenset[str] = frozenset()
    yields_items = True
    #: A regular expression for further targets. Its first group is the record's identity.
    records = ""
    #: The fields of a record's item, as CSS selectors.
    fields: dict[str, str] = {}
    #: Whether every page yields an item.
    archives = False
    #: A Unix time, so that workers can start together.
    not_before = 0.0
    needed = limit = sys.maxsize

    async def start(self) -> AsyncIterator[Request]:
        self.start_clocks()
        yield Request(self.root + self.first, dont_filter=True)

    def start_clocks(self) -> None:
        self.targets = frozenset(self.targets)
        self._found: set[str] = set()
        self.found: dict[str, int] = {}
        time.sleep(max(self.not_before - time.time(), 0))
        self.began, self.began_cpu = time.perf_counter(), time.process_time()

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        if (path := self.path_of(response)) in self.targets:
            self._found.add(path)
            if self.yields_items:
                yield {"path": path}
        if record := self.records and re.search(self.records, path):
            self.found.setdefault(record[1], len(self.paths))
        if self.archives:
            yield {"url": response.url, "size": len(response.body), "fetched": time.time()}
        elif record:
            texts = {
                k: response.css(css).xpath("normalize-space()").get()
                for k, css in self.fields.items()
            }
            yield {"record": record[1], **texts}
        if len(self._found) >= self.needed or len(self.paths) >= self.limit:
            raise CloseSpider("enough")
        if isinstance(response, HtmlResponse):
            for href in response.css("a::attr(href)").getall():
                if not href.startswith(("mailto:", "javascript:")):
                    link = response.follow(href)
                    if link.url.startswith(self.root):
                        yield link
        elif isinstance(response, JsonResponse) and b'"next": "/' in response.body:
            yield response.follow(response.json()["next"])

    def path_of(self, response: Response) -> str:
        return unquote(response.url.removeprefix(self.root).partition("#")[0])


def share_one_core() -> None:
    """A core's speed drifts with the machine's other load. Processes that share one drift alike."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def in_fresh_process(module: str, order: dict[str, Any]) -> dict[str, Any]:
    """Run a module that reads its order from stdin and prints its result."""
    command = [sys.executable, "-m", module]
    done = subprocess.run(
        command, input=json.dumps(order), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def crawl(settings: dict[str, Any], spider: str = "", **arguments: Any) -> dict[str, Any]:
    order = {"settings": settings, "spider": spider, "arguments": arguments}
    return in_fresh_process(__spec__.name, order)


def _main() -> None:
    order = json.load(sys.stdin)
    process = CrawlerProcess(QUIET | order["settings"])
    crawler = process.create_crawler(load_object(order.get("spider") or SiteSpider))
    paths, times = [], []

    def note(response: Response) -> None:
        paths.append(crawler.spider.path_of(response))
        times.append(time.time())

    crawler.signals.connect(note, signals.response_downloaded)
    process.crawl(crawler, paths=paths, **order["arguments"])
    process.start()
    seconds, stats = time.perf_counter() - crawler.spider.began, crawler.stats.get_stats()
    cpu = time.process_time() - crawler.spider.began_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    json.dump(
        {"paths": paths, "times": times, "seconds": seconds, "cpu": cpu, "stats": stats}
        | {"found": list(crawler.spider.found.values()), "megabytes": peak / 1024},
        sys.stdout,
        default=str,
    )


if __name__ == "__main__":
    _main()

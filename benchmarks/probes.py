"""The measurements of benchmarks.scale. Each runs in a process of its own, and sends nothing."""

from __future__ import annotations

import asyncio
import json
import os
import resource
import sys
import time
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import CrawlerProcess
from scrapy.exceptions import CloseSpider
from scrapy.http import HtmlResponse, Response
from scrapy.utils.httpobj import urlparse_cached

from benchmarks.spider import QUIET
from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.sqlite.backend import SqliteBackend
from scrapy_frontiers.config import Config
from scrapy_frontiers.frontier.ranking import Ranker
from scrapy_frontiers.model.keys import key_of
from scrapy_frontiers.model.nodes import Node, PageRecord, State
from scrapy_frontiers.strategies.pagerank import PageRank

if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Iterator

LINKS_PER_PAGE = 50


def memory(field: str = "VmRSS") -> int:
    """In bytes, on Linux. VmHWM is the peak."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


class Fifo(BaseScheduler):
    """The least that a scheduler can do."""

    def __init__(self) -> None:
        self._queue: deque[Request] = deque()

    def has_pending_requests(self) -> bool:
        return bool(self._queue)

    def enqueue_request(self, request: Request) -> bool:
        self._queue.append(request)
        return True

    def next_request(self) -> Request | None:
        return self._queue.popleft() if self._queue else None


class Answering:
    """A download handler that answers at once."""

    lazy = False

    async def download_request(self, request: Request) -> Response:
        if request.meta.get("hangs"):
            await asyncio.sleep(3600)
        return HtmlResponse(request.url, body=b"<p>A page</p>")

    async def close(self) -> None:
        pass


class Filling(Spider):
    """Times the scheduler alone: it takes a page, gives it links, and finishes it.

    That includes all that the frontier does per page: ranking, learning and commits.
    """

    name = "filling"
    result: dict[str, Any]
    size: int
    #: Tells the URLs of this run from those of an earlier one.
    folder = "catalogue"

    async def start(self) -> AsyncIterator[Request]:
        self._scheduler = self.crawler.engine._slot.scheduler
        self._scheduler.enqueue_request(self._link(0, "https://shop.example/"))
        if (crawl := getattr(self._scheduler, "_crawl", None)) and crawl.frontier.backend.shared:
            crawl.features.worker.turn()
        before, self._stall = memory(), 0.0
        tenths = [self._visit(self.size, n * self.size // 10) for n in range(10)]
        self.result.update(
            new=sum(tenths) / 10,
            pending=len(self._scheduler),
            memory=(memory() - before) / self.size,
            new_call=self._calls,
            repeated=self._visit(min(self.size, 500_000), self.size, repeating=True),
            repeated_call=self._calls,
            peak=memory("VmHWM"),
            stall=self._stall,
        )
        raise CloseSpider
        yield

    def _visit(self, size: int, first: int, *, repeating: bool = False) -> float:
        """Seconds per link, for a tenth of ``size`` links."""
        scheduler, crawl, seconds = self._scheduler, getattr(self._scheduler, "_crawl", None), 0.0
        self._calls = 0.0
        for start in range(first + 1, first + size // 10 + 1, LINKS_PER_PAGE):
            began = time.perf_counter()
            page = scheduler.next_request()
            taken = time.perf_counter() - began
            numbers = range(start, start + LINKS_PER_PAGE)
            numbers = [first - n % 2000 for n in numbers] if repeating else numbers
            links = [self._link(number, page.url) for number in numbers]
            anchors = "".join(f'<li><a href="{link.url}">A fine product</a>' for link in links)
            response = HtmlResponse(page.url, body=f"<ul>{anchors}</ul>", encoding="utf-8")
            response.css("a")  # the spider has parsed it
            began = time.perf_counter()
            if crawl is not None:
                crawl.downloaded(page, response)
                crawl.hooks.parents.update(dict.fromkeys(links, page))
            called = time.perf_counter()
            for link in links:
                scheduler.enqueue_request(link)
            self._calls += (time.perf_counter() - called) / (size // 10)
            if crawl is not None:
                crawl.finished(page)
                if crawl.frontier.backend.shared:
                    crawl.features.worker.turn()
            taken += time.perf_counter() - began
            seconds, self._stall = seconds + taken, max(self._stall, taken)
        return seconds / (size // 10)

    def _link(self, number: int, referer: str) -> Request:
        url = f"https://shop{number % 100}.example/{self.folder}/item-{number}.html"
        request = Request(url, self.parse, headers={"Referer": referer}, meta={"depth": 3})
        urlparse_cached(request)  # as the offsite middleware has, by now
        return request

    def parse(self, response: Response) -> None:
        pass


class Injecting(Spider):
    """Queues requests for 1,000 hosts from outside any page, and then crawls them all.

    It counts processor time, and for the queueing also wall time. Both include the last flush.
    """

    name = "injecting"
    start_urls = ["https://index.example/"]
    result: dict[str, Any]
    size: int
    drains = True

    def parse(self, response: Response) -> None:
        urls = (f"https://shop{n % 1000}.example/catalogue/item-{n}.html" for n in range(self.size))
        requests = [Request(url, self.count) for url in urls]
        scheduler, began = self.crawler.engine._slot.scheduler, time.process_time()
        wall = time.perf_counter()
        for request in requests:
            scheduler.enqueue_request(request)
        if (crawl := getattr(scheduler, "_crawl", None)) is not None:
            crawl.features.job.checkpoints.checkpoint_soon(now=True)
            if crawl.frontier.backend.shared:
                crawl.features.worker.turn()
        self._began, self.result["pages"] = time.process_time(), 0
        self.result["enqueue"] = (self._began - began) / self.size
        self.result["wall"] = (time.perf_counter() - wall) / self.size
        if not self.drains:
            raise CloseSpider

    def count(self, response: Response) -> Iterator[dict[str, str]]:
        self.result["pages"] += 1
        self.result["page"] = (time.process_time() - self._began) / self.result["pages"]
        if self.result["pages"] % 10 == 0:
            yield {"page": response.url}


class Starting(Spider):
    """Times the start requests of one host, and the longest that they block the event loop."""

    name = "starting"
    result: dict[str, Any]
    size: int
    dont_filter: bool

    async def start(self) -> AsyncIterator[Request]:
        turns = [time.process_time()]

        def note_turn() -> None:
            turns.append(time.process_time())
            asyncio.get_running_loop().call_later(0.001, note_turn)

        note_turn()
        for number in range(self.size):
            url = f"https://shop.example/{number}"
            yield Request(url, meta={"hangs": True}, dont_filter=self.dont_filter)
        note_turn()
        json.dump({"seconds": turns[-1] - turns[0], "stall": np.diff(turns).max()}, sys.stdout)
        sys.stdout.flush()
        os._exit(0)


class Resuming(Spider):
    name = "resuming"
    result: dict[str, Any]
    began: float

    def parse(self, response: Response) -> None:
        self.result.setdefault("seconds", time.perf_counter() - self.began)
        raise CloseSpider


class ManyHosts(Spider):
    """A real crawl, of one page on each of many hosts. It counts processor time."""

    name = "hosts"
    start_urls = ["https://index.example/"]
    result: dict[str, Any]
    size: int

    def parse(self, response: Response) -> Iterator[Request]:
        self._began, self.result["pages"] = time.process_time(), 0
        self._memory = memory()
        for host in range(self.size):
            yield Request(f"https://host{host}.example/", self.count)

    def count(self, response: Response) -> None:
        self.result["pages"] += 1
        self.result["page"] = (time.process_time() - self._began) / self.result["pages"]
        if self.result["pages"] == self.size:
            self.result["memory"] = (memory("VmHWM") - self._memory) / self.size


_SPIDERS = Filling, Injecting, Starting, Resuming, ManyHosts


def _pagerank(folder: Path, size: int) -> dict[str, Any]:
    """One whole pass over a random graph, half of it fetched, paced as in a crawl."""
    backend = SqliteBackend(folder, RequestCodec(Spider("pagerank")))
    keys = np.array([key_of(b"%d" % n) for n in range(size)])
    dice, request = np.random.default_rng(0), Request("https://shop.example/")
    for number, key in enumerate(keys.tolist()):
        state = State.DONE if number % 2 else State.PENDING
        url = f"https://shop.example/{number}"
        backend.nodes.add(Node(key, key, url, "shop.example", state, values=(0.0,)), request)
        if state is State.DONE:
            links = keys[(dice.random(20) ** 3 * size).astype(int)]
            backend.graph.add(PageRecord(key, key, None, links.tobytes()))
    backend.commit()
    ranker = Ranker(PageRank(Config()), backend, Config())
    steps: list[float] = []
    while not steps or any(task.work for task in ranker._tasks):
        began = time.perf_counter()
        ranker.advance(PageRecord(0, 0, None, b""))
        if len(steps) % 25 == 0:
            backend.commit()
        steps.append(time.perf_counter() - began)
    return {"stall": max(steps), "seconds": sum(steps), "peak": memory("VmHWM")}


def _main() -> None:
    began, order = time.perf_counter(), json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_NOFILE, (order.pop("files"),) * 2)
    probe, settings = order.pop("probe"), order.pop("settings")
    result: dict[str, Any] = {}
    if probe == "pagerank":
        result = _pagerank(Path(settings["JOBDIR"]), order["size"])
    else:
        process = CrawlerProcess(QUIET | {"DOWNLOAD_HANDLERS": {"https": Answering}} | settings)
        (spider,) = (cls for cls in _SPIDERS if cls.name == probe)
        process.crawl(spider, result=result, began=began, **order)
        process.start()
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    _main()

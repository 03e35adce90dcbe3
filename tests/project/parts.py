"""What a project plugs into Scrapy: extensions, pipelines, filters, strategies and scorers."""

import asyncio
import json
import os
from pathlib import Path

from scrapy import signals
from scrapy.dupefilters import RFPDupeFilter
from scrapy.exceptions import DropItem
from scrapy.spidermiddlewares.base import BaseSpiderMiddleware
from scrapy.utils.request import fingerprint
from twisted.internet.task import deferLater

import scrapy_frontiers


async def sleep(seconds):
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        from twisted.internet import reactor

        await deferLater(reactor, seconds)
    else:
        await asyncio.sleep(seconds)


class Report:
    """Writes the items and the stats where the test finds them."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.crawler, self.items = crawler, []
        crawler.signals.connect(self.scraped, signals.item_scraped)
        if crawler.settings.getbool("COUNT_REQUESTS"):  # a listener turns the shortcut off
            crawler.signals.connect(self.scheduled, signals.request_scheduled)
            crawler.signals.connect(self.dropped, signals.request_dropped)
        crawler.signals.connect(self.gone, scrapy_frontiers.signals.page_gone)
        if crawler.settings.getbool("LISTEN"):
            crawler.signals.connect(self.changed, scrapy_frontiers.signals.item_changed)
            crawler.signals.connect(self.redirected, scrapy_frontiers.signals.page_redirected)
        crawler.signals.connect(self.stopped, signals.engine_stopped)
        return self

    def scraped(self, item):
        self.items.append(item)

    def scheduled(self):
        self.crawler.stats.inc_value("test/request_scheduled")

    def dropped(self):
        self.crawler.stats.inc_value("test/request_dropped")

    def gone(self, url):
        self.items.append({"gone": url})

    def changed(self, change, key, item, before, exported, exported_before, time):
        fields = {"item": item, "before": before, "exported": exported}
        fields |= {"exported_before": exported_before, "time": time}
        self.items.append({"change": change, "key": key, **fields})

    def redirected(self, url, target):
        self.items.append({"redirected": url, "target": target})

    def stopped(self):
        self.crawler.stats.set_value("test/scheduler", self.crawler.settings["SCHEDULER"])
        report = [self.items, self.crawler.stats.get_stats()]
        path = Path(self.crawler.settings["REPORT"])
        own = path.with_suffix(f".{os.getpid()}")  # the workers of one command share the name
        own.write_text(json.dumps(report, default=str))
        own.replace(path)


class DropOdd:
    def process_item(self, item, spider=None):
        if item["path"][-1] in "13579":
            raise DropItem("odd")
        return item


class DropRepeats:
    def __init__(self):
        self.seen = set()

    def process_item(self, item, spider=None):
        if item["path"] in self.seen:
            raise DropItem("seen")
        self.seen.add(item["path"])
        return item | {"number": len(self.seen)}


class SlowPipeline:
    async def process_item(self, item, spider=None):
        await sleep(1.5)
        return item


class Stalling:
    """Never lets the item of the page ``STALL`` through."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.path = crawler.settings["STALL"]
        return self

    async def process_item(self, item, spider=None):
        if item["path"] == self.path:
            await sleep(1000)
        return item


class Batching:
    """Holds items until the frontier's checkpoint."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.batch, self.is_broken = [], crawler.settings.getbool("BROKEN")
        self.seconds = crawler.settings.getfloat("FLUSH_SECONDS", 0.02)
        crawler.signals.connect(self.flush, scrapy_frontiers.signals.checkpoint)
        return self

    def process_item(self, item, spider=None):
        self.batch.append(item["path"])
        return item

    async def flush(self):
        if self.is_broken:
            raise OSError("the database is away")
        batch, self.batch = self.batch, []
        await sleep(self.seconds)
        self.write(batch)

    def close_spider(self, spider=None):
        if not self.is_broken:
            self.write(self.batch)

    def write(self, batch):
        with open("batches.txt", "a") as file:
            file.write("".join(f"{path}\n" for path in batch))


class QueryBlindFingerprinter:
    def fingerprint(self, request):
        return fingerprint(request.replace(url=request.url.partition("?")[0]))


class QueryBlindFilter(RFPDupeFilter):
    def request_seen(self, request):
        return super().request_seen(request.replace(url=request.url.partition("?")[0]))


class LenientFilter(RFPDupeFilter):
    def request_seen(self, request):
        return "again" not in request.url and super().request_seen(request)


class ShortUrlsFirst(scrapy_frontiers.Strategy):
    def offers(self, page):
        return [None if "skip" in link.url else -len(link.url) for link in page.links]


class BrokenStrategy(scrapy_frontiers.Strategy):
    def offers(self, page):
        raise RuntimeError("a bug")


class PriceScorer(scrapy_frontiers.Scorer):
    def score(self, text):
        return float("€" in text)


class SlowPriceScorer(PriceScorer):
    blocking = True


class BrokenScorer(scrapy_frontiers.Scorer):
    def score(self, text):
        raise RuntimeError("a bug")


class Picky:
    """Raises an error on the item whose sku is ``FAIL``, and drops the one that is ``DROP``."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.settings = crawler.settings
        return self

    def process_item(self, item, spider=None):
        if item["sku"] == self.settings["FAIL"]:
            raise OSError("The database is away")
        if item["sku"] == self.settings["DROP"]:
            raise DropItem("unwanted")
        return item


class LinkCounter(BaseSpiderMiddleware):
    def get_processed_request(self, request, response):
        self.crawler.stats.inc_value("test/links")
        return request

"""Make one group of patches under Scrapy's own scheduler, and write down all that happens."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from scrapy import Request, Spider, signals
from scrapy.core.scheduler import Scheduler
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.http import Response
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from scrapy_frontiers.engine import components, feeds, hooks
from scrapy_frontiers.engine.compatibility import HAS_COROUTINES
from scrapy_frontiers.engine.engine import Engine, call_later
from scrapy_frontiers.engine.shortcut import Shortcut
from scrapy_frontiers.engine.start import StartHooks
from tests.project.parts import sleep


def name(value):
    if isinstance(value, (Request, Response)):
        return urlsplit(value.url).path
    if isinstance(value, Failure):
        value = value.value
    if isinstance(value, BaseException):
        return type(value).__name__
    return value.get("name") if isinstance(value, dict) else value


def note(*parts):
    with open("events.jsonl", "a") as file:
        print(json.dumps(" ".join(str(name(part)) for part in parts)), file=file)


class Walker(Spider):
    """A page's text is a list of what its callback does."""

    name = "walker"
    allowed_domains = ["127.0.0.1"]
    seeds = "/"

    async def start(self):
        for path in self.seeds.split():
            note("start yields", path)
            yield self.request(path)

    def request(self, path):
        url = path if "//" in path else self.settings["SITE"] + path
        return Request(url, errback=self.failed)

    async def parse(self, response):
        note("callback", response)
        for step in response.text.split():
            if step == "raise":
                raise ValueError
            if step == "close":
                raise CloseSpider
            if step == "count":
                self.state["count"] = self.state.get("count", 0) + 1
            elif step == "inline":
                engine, request = self.crawler.engine, self.request("/inline")
                if HAS_COROUTINES:
                    await engine.download_async(request)
                else:
                    await maybe_deferred_to_future(engine.download(request))
            else:
                yield self.request(step) if "/" in step else {"name": step}

    def failed(self, failure):
        yield {"name": "errback"}


class Replacing:
    """A slow pipeline that returns a new object."""

    async def process_item(self, item, spider=None):
        await sleep(0.02)
        if item["name"] == "unwanted":
            raise DropItem
        return {"name": item["name"].upper()}


class FailingToClose:
    def process_item(self, item, spider=None):
        return item

    def close_spider(self, spider=None):
        raise OSError


class Witness:
    """``PATCHES`` names the method that makes them."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.crawler = crawler
        crawler.signals.connect(self.opened, signals.spider_opened)
        crawler.signals.connect(self.scraped, signals.item_scraped)
        crawler.signals.connect(self.erred, signals.spider_error)
        crawler.signals.connect(self.sent, signals.request_reached_downloader)
        crawler.signals.connect(self.engine_stopped, signals.engine_stopped)
        if crawler.settings["PATCHES"] == "requests":
            crawler.signals.connect(self.scheduled, signals.request_scheduled)
        return self

    def opened(self):
        getattr(self, f"patch_{self.crawler.settings['PATCHES']}")()

    def scheduled(self, request):
        note("scheduled", request)

    def sent(self, request):
        note("sent", request)

    def scraped(self, item):
        note("scraped", item)

    def erred(self, failure):
        note("spider_error", failure)

    def engine_stopped(self):
        note("engine_stopped")

    def patch_requests(self):
        def downloaded(request, result):
            note("downloaded", request, "as", result)
            return name(request) == "/hidden"

        def output(value, parent):
            note("output", value, "of", parent)
            if isinstance(value, Request):
                note("depth", value, value.meta.get("depth"))
            return None if name(value) in ("discarded", "/discarded") else value

        crawler = self.crawler
        hooks.watch_scheduler(crawler, lambda request: note("dequeued", request))
        hooks.watch_downloads(crawler, downloaded, lambda request: note("finished", request))
        hooks.watch_outputs(crawler, output)
        hooks.watch_pipelines(crawler, lambda item, result: note("pipelines", item, result))
        hooks.watch_pipelines_closing(crawler, lambda error: note("closing failed", error))
        hooks.watch_closing_callbacks(crawler, lambda error, response: note("closed", response))

    def patch_engine(self):
        async def starting():
            await sleep(0.05)
            note("starting")

        async def stopped():
            note("stopped")
            raise RuntimeError

        hooks.watch_engine(self.crawler, starting, stopped)

    def patch_signals(self):
        def hides_scheduler_empty():
            note("empty is hidden")
            return True

        self.crawler.signals.connect(self.empty, signals.scheduler_empty)
        hooks.watch_signals(self.crawler, hides_scheduler_empty)
        hooks.watch_scheduler(self.crawler, lambda request: note("dequeued", request))

    def empty(self):
        note("scheduler_empty")

    def patch_shortcut(self):
        def takes(link, parent):
            note("offered", link, "of", parent, "depth", link.meta.get("depth"))
            return name(link) == "/taken"

        Shortcut(self.crawler, takes)

    def patch_start(self):
        self.start_hooks = StartHooks(self.crawler.engine, self)

    def hold_start(self):
        if name(self.start_hooks.seed) != "/held":
            return None
        held = Deferred()
        held.addCallback(lambda _: note("released"))
        call_later(0.1, lambda: held.callback(None))
        return held

    def start_should_wait(self):
        note("asked by start")

    def start_ended(self):
        note("start ended")

    def patch_middlewares(self):
        robots = components.RobotsCache(self.crawler)

        def after_robots(request, spider=None):
            if name(request) != "/robots.txt":
                netloc = urlsplit(request.url).netloc
                note("delay", request, robots.delay(netloc, request))
                if name(request) == "/forget":
                    robots.forget(netloc, is_sound=False)

        def last(request, spider=None):
            note("last", request, "has agent", "User-Agent" in request.headers)

        robots.add_check(after_robots)
        components.check_last(self.crawler, last)
        note("limit", components.pass_deep_links(self.crawler, lambda link: note("deep", link)))

    def patch_slots(self):
        self.engine = Engine(self.crawler)
        self.crawler.signals.connect(self.read_slot, signals.request_reached_downloader)

    def read_slot(self, request):
        key = self.engine.slot_key(request)
        limits = self.engine.slot_limits(key)
        note("limits", key, limits.concurrency, limits.delay, limits.jitter)
        slot = self.crawler.engine.downloader.slots[key]
        if name(request) == "/":  # a new slot counts its first delay from the machine's start
            slot.lastseen -= 2 * limits.delay
        else:
            slot.lastseen -= limits.delay / 2  # as if the shortest delay had passed
            note("waits", self.engine.slot_wait(key) > 0)
            self.engine.skip_slot_delay(key)
            note("waits", self.engine.slot_wait(key) > 0)

    def patch_feeds(self):
        handler = feeds.take_item_handler(feeds.feed_exporter(self.crawler))

        def hand_on(item, spider):
            return None if item["name"] == "odd" else handler(item, spider)

        self.hand_on = hand_on
        self.crawler.signals.connect(hand_on, signals.item_scraped)

    def patch_pipelines(self):
        for pipeline in components.pipelines(self.crawler):
            note("found", type(pipeline).__name__)
            components.watch_pipeline(self.crawler, pipeline, lambda item: note("given", item))


class Early(Scheduler):
    """Makes the patches that must come before ``spider_opened``, as the frontier does."""

    def open(self, spider):
        if exporter := feeds.feed_exporter(self.crawler):
            for feed in feeds.take_feeds(exporter):
                note("taken", Path(feed.path(feed.uri(time=0, batch=2))).name)
        components.keep_spider_state_in(self.crawler, Path("elsewhere"))
        return super().open(spider)

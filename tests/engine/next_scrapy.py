"""A stand-in for Scrapy 2.20, made from its release notes. As an add-on, it changes this Scrapy."""

import scrapy
from scrapy.core.engine import ExecutionEngine
from scrapy.core.scheduler import Scheduler
from scrapy.core.scraper import Scraper
from scrapy.downloadermiddlewares import retry
from scrapy.extensions.feedexport import FeedExporter, FeedSlot

from scrapy_frontiers.engine.compatibility import NEWEST_TESTED
from scrapy_frontiers.engine.engine import sleep

ONCE = "skip_dupefilter_once"


class Version:
    def update_settings(self, settings):
        scrapy.version_info = NEWEST_TESTED[0], NEWEST_TESTED[1] + 1, 0
        scrapy.__version__ = ".".join(map(str, scrapy.version_info))


class Changes(Version):
    def update_settings(self, settings):
        super().update_settings(settings)
        make_feeds_coroutines()
        skip_the_filter_once()
        hide_spider_errors()


def make_feeds_coroutines():
    def later(method):
        async def call(self):
            await sleep(0)
            method(self)

        return call

    async def item_scraped(self, item, spider):
        for slot in self.slots:
            if slot.filter.accepts(item):
                await slot.start_exporting()
                slot.exporter.export_item(item)
                slot.itemcount += 1

    async def close_slot(self, slot, spider):
        await slot.start_exporting()
        await slot.finish_exporting()
        slot.start_exporting = slot.finish_exporting = lambda: None
        await close(self, slot, spider)

    def open_spider(self, spider):
        for options in self.feeds.values():
            options["overwrite"] = options.get("mode") == "overwrite"
        open_feeds(self, spider)

    close, open_feeds = FeedExporter._close_slot, FeedExporter.open_spider
    FeedSlot.start_exporting = later(FeedSlot.start_exporting)
    FeedSlot.finish_exporting = later(FeedSlot.finish_exporting)
    FeedExporter.item_scraped, FeedExporter._close_slot = item_scraped, close_slot
    FeedExporter.open_spider = open_spider


def skip_the_filter_once():
    def get_retry_request(request, **options):
        if (again := get_retry(request, **options)) is not None:
            again.dont_filter, again.meta[ONCE] = request.dont_filter, True
        return again

    def enqueue_request(self, request):
        if not request.meta.pop(ONCE, False):
            return enqueue(self, request)
        if not self._dqpush(request):
            self._mqpush(request)
        return True

    def schedule_request(self, request):
        assert self._slot.scheduler.supports_skip_dupefilter_once
        schedule(self, request)

    get_retry, enqueue = retry.get_retry_request, Scheduler.enqueue_request
    schedule = ExecutionEngine._schedule_request
    retry.get_retry_request, Scheduler.enqueue_request = get_retry_request, enqueue_request
    ExecutionEngine._schedule_request = schedule_request
    Scheduler.supports_skip_dupefilter_once = True


def hide_spider_errors():
    """Scrapy no longer calls ``handle_spider_error``, so replacing it has no effect."""
    method = Scraper.handle_spider_error
    Scraper.handle_spider_error = property(method.__get__, lambda self, replacement: None)


class Retrying(scrapy.Spider):
    """It retries a page from its callback, and passes its meta on to links."""

    name = "retrying"

    async def start(self):
        yield scrapy.Request(self.settings["SITE"] + "/")

    def parse(self, response):
        if "Later" in response.text:
            yield retry.get_retry_request(response.request, spider=self)
            return
        if "enough" in response.text:
            raise scrapy.exceptions.CloseSpider("enough")
        yield {"path": response.url.removeprefix(self.settings["SITE"])}
        yield from response.follow_all(css="a", meta=response.meta)

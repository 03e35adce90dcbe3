"""Spiders that do what is allowed, but easy for a scheduler to get wrong."""

import itertools
import os
import time
from pathlib import Path

import scrapy

from scrapy_frontiers.engine.engine import sleep
from tests.project.spiders import Links, path_of


class Bulky(Links):
    """Its items are larger than a file's buffer."""

    name = "bulky"

    def item(self, response):
        return {"path": path_of(response), "text": "x" * 9000}


class Unexportable(Links):
    name = "unexportable"

    def item(self, response):
        return {"path": path_of(response)} | ({"odd": object()} if b"odd" in response.body else {})


class Callbacks(scrapy.Spider):
    """It has no parse."""

    name = "callbacks"

    async def start(self):
        yield scrapy.Request(self.settings["SITE"] + "/0", self.page)

    def page(self, response):
        yield {"path": path_of(response)}
        yield from response.follow_all(css="a", callback=self.page)


class WrongParse(Callbacks):
    name = "wrong_parse"

    def parse(self, response):
        pass


class Lazy(Links):
    """The recipe in Scrapy's documentation."""

    name = "lazy"
    count = 300

    async def start(self):
        for number in range(int(self.count)):
            if self.crawler.engine.needs_backout():
                await self.crawler.signals.wait_for(scrapy.signals.scheduler_empty)
            stats = self.crawler.stats
            stats.max_value("test/ahead", number - stats.get_value("response_received_count", 0))
            yield scrapy.Request(self.url(f"/{number}"))


class EndlessStart(Links):
    name = "endless_start"

    async def start(self):
        for number in itertools.count():
            yield scrapy.Request(self.url(f"/{number}"))


class Paging(Links):
    """A link to the next page costs no depth."""

    name = "paging"

    def parse(self, response):
        depth = response.meta.get("depth", 0)
        yield {"path": path_of(response)}
        for href in response.css("a::attr(href)").getall():
            response.meta["depth"] = depth - ("next" in href)
            yield response.follow(href)


class Fanning(Links):
    name = "fanning"

    def parse(self, response):
        if path_of(response) == "/":
            for number in range(7400):
                yield response.follow(f"/{number}", dont_filter=True)


class Punctual(Links):
    name = "punctual"

    def follow(self, response, href):
        self.when = getattr(self, "when", time.time() + 0.2)
        return response.follow(href, meta={"frontier_not_before": self.when})


class Slotted(Links):
    name = "slotted"

    def follow(self, response, href):
        return response.follow(href, meta={"download_slot": href})


class Tabs(Links):
    """It closes what the downloader has opened for it."""

    name = "tabs"

    def parse(self, response):
        response.meta["tab"].close()
        yield from super().parse(response)


class Busy(Links):
    """Its callback takes ``seconds``. The page ``deadly`` kills the first worker that reads it."""

    name, seconds, deadly = "busy", 0, ""

    def parse(self, response):
        if path_of(response) == self.deadly and not Path("killed").exists():
            Path("killed").touch()
            os._exit(1)
        time.sleep(float(self.seconds))
        yield from super().parse(response)

    def item(self, response):
        return super().item(response) | {"worker": os.getpid()}


class Lingering(Links):
    """The start page's callback goes on for a second after its last link."""

    name, items = "lingering", "/p/"

    async def parse(self, response):
        for output in super().parse(response):
            yield output
        if path_of(response) == "/":
            await sleep(1)

    def item(self, response):
        return {"url": response.url}

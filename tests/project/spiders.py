"""Ordinary spiders. Only the ones that try a meta key know of the frontier."""

import os
import re
import signal
import time
import uuid
from datetime import datetime
from types import MethodType
from urllib.parse import unquote, urlsplit

import scrapy
from scrapy.http import JsonRequest, JsonResponse, TextResponse
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

from scrapy_frontiers import signals
from tests.project.parts import sleep


def path_of(message):
    return unquote(urlsplit(message.url)._replace(scheme="", netloc="").geturl())


class Links(scrapy.Spider):
    """Follows every link, and yields an item where the path matches ``items``."""

    name = "links"
    seeds = "/"
    items = ""
    filter_seeds = ""

    def url(self, path):
        return path if "://" in path else self.settings["SITE"] + path

    async def start(self):
        for seed in self.seeds.split(","):
            yield scrapy.Request(self.url(seed), dont_filter=not self.filter_seeds)

    def parse(self, response):
        if re.search(self.items, path_of(response)):
            yield self.item(response)
        if isinstance(response, TextResponse) and response.selector.type == "html":
            for href in response.css("a::attr(href)").getall():
                yield self.follow(response, href)

    def item(self, response):
        return {"path": path_of(response)}

    def follow(self, response, href):
        return response.follow(href, priority=5 if "urgent" in href else 0)


class Announcing(Links):
    name = "announcing"

    async def start(self):
        for _ in range(2):
            yield {"path": "start"}
        async for request in super().start():
            yield request


class Lambdas(Links):
    name = "lambdas"

    def follow(self, response, href):
        if href[-1] in "123":
            return response.follow(href, lambda response: self.parse(response))
        return response.follow(href)


class Pooled(Links):
    """Its requests take turns at a few download slots, whatever their hosts."""

    name = "pooled"
    sent = 0

    def follow(self, response, href):
        self.sent += 1
        return response.follow(href, meta={"download_slot": f"proxy{self.sent % 3}"})


class Wordy(Links):
    """Items large enough to tear, with line breaks in them and their keys in varying order."""

    name = "wordy"

    def item(self, response):
        path = path_of(response)
        self.state.setdefault("paths", set()).add(path)
        fields = [("path", path), ("text", 'a "line",\n' * 60)]
        return dict(fields[:: 1 if len(path) % 2 else -1])

    def closed(self, reason):
        self.crawler.stats.set_value("test/state", len(self.state.get("paths", ())))


class Renamed(Links):
    name = "renamed"
    callback = "old"

    def follow(self, response, href):
        return response.follow(href, getattr(self, self.callback) if href == "/3" else None)

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        setattr(self, self.callback, MethodType(lambda _, response: self.parse(response), self))


class Rules(CrawlSpider):
    name = "rules"
    rules = (Rule(LinkExtractor(), callback="parse_page", follow=True),)

    async def start(self):
        yield scrapy.Request(self.settings["SITE"] + "/", dont_filter=True)

    def parse_page(self, response):
        yield {"path": path_of(response)}


class Sitemap(SitemapSpider):
    name = "sitemap"
    path = "/sitemap.xml"

    async def start(self):
        self.sitemap_urls = [self.settings["SITE"] + self.path]
        async for request in super().start():
            yield request

    def parse(self, response):
        yield {"path": path_of(response)}


class Everything(Links):
    """Each kind of request and callback that Scrapy has."""

    name = "everything"
    allowed_domains = ["127.0.0.1"]

    async def start(self):
        yield {"kind": "from start"}
        for _ in range(2):
            yield scrapy.Request(self.url("/twice"), self.note, dont_filter=True)
        yield scrapy.Request(self.url("/"), self.fan_out, dont_filter=True)

    def fan_out(self, response):
        yield from self.parse(response)
        for word in ("a", "b", "a"):
            yield scrapy.FormRequest(self.url("/echo"), self.note, formdata={"word": word})
            yield JsonRequest(self.url("/echo"), self.note, data={"word": word})
        for _ in range(100):
            yield scrapy.Request(self.url("/same"), self.note, dont_filter=True)
        yield response.follow("/lambda", lambda response: [{"kind": "lambda"}])
        yield response.follow("/async", self.slowly, cb_kwargs={"link": response.css("a")[0]})
        yield response.follow("/missing", errback=self.recover)
        yield response.follow("/raises", self.explode)
        yield response.follow("/inject", self.inject)
        yield response.follow("/media", self.media)
        yield scrapy.Request(self.url("/offsite").replace("127.0.0.1", "localhost"))
        yield scrapy.Request("data:,hello", self.note, meta={"allow_offsite": True})

    def note(self, response):
        yield {"kind": "note", "at": path_of(response), "body": response.body.decode()}

    async def slowly(self, response, link):
        yield response.follow("/before-sleep")
        await sleep(0.05)
        yield {"kind": "async", "link": link.attrib["href"]}
        yield response.follow("/after-sleep")

    def recover(self, failure):
        yield {"kind": "errback", "at": path_of(failure.request)}
        yield scrapy.Request(self.url("/from-errback"))

    def explode(self, response):
        yield response.follow("/before-error")
        raise RuntimeError("expected \ud800")

    def inject(self, response):
        self.crawler.engine.crawl(scrapy.Request(self.url("/injected")))

    def media(self, response):
        yield {"file_urls": [self.url("/binary"), self.url("/file")]}


class Login(Links):
    name = "login"

    async def start(self):
        yield scrapy.Request(self.url("/login"), self.sign_in, dont_filter=True)

    def sign_in(self, response):
        yield scrapy.FormRequest(self.url("/session"), formdata={"password": "hunter2"})


class Later(Links):
    name = "later"
    wait = 1.0

    def follow(self, response, href):
        meta = {"frontier_not_before": time.time() + float(self.wait)} if "later" in href else {}
        return response.follow(href, meta=meta)


class Rewarding(Links):
    name = "rewarding"

    def parse(self, response):
        response.meta["frontier_reward"] = float("gold" in response.url)
        yield from super().parse(response)

    def follow(self, response, href):
        return response.follow(href, meta=response.meta)


class Dawdling(Links):
    name = "dawdling"

    async def parse(self, response):
        for output in super().parse(response):
            yield output
        if path_of(response) == "/":
            await sleep(2)
            yield {"ended": time.time()}


class Passing(Links):
    """Passes on what the link's fragment asks for."""

    name = "passing"

    def follow(self, response, href):
        options = {
            "unfiltered": {"dont_filter": True},
            "callback": {"callback": self.other},
            "argument": {"cb_kwargs": {"colour": "red"}},
            "allowed": {"meta": {"frontier_allow_duplicate": True, "frontier_allow_trap": True}},
        }
        path, _, wish = href.partition("#")
        return response.follow(path, **options.get(wish, {}))

    def parse(self, response, colour=None):
        yield from super().parse(response)
        if isinstance(response, JsonResponse) and response.json().get("next"):
            yield response.follow(response.json()["next"])

    def other(self, response):
        return self.parse(response)


class Prices(Links):
    """Hands each link's text to the page that it leads to."""

    name = "prices"
    via = "cb_kwargs"

    def parse(self, response):
        for link in response.css("a"):
            name = "price" if self.via == "cb_kwargs" else "download_price"
            price = {name: {link.css("::text").get(), "in", "a set"}}
            if "listing" in link.attrib["href"]:
                yield response.follow(link)
            else:
                yield response.follow(link, self.detail, **{self.via: price})

    def detail(self, response, price=None):
        if "broken" in response.text:
            raise RuntimeError("expected")
        yield {"path": path_of(response), "price": min(price or response.meta["download_price"])}


class Posting(Links):
    name = "posting"

    def follow(self, response, href):
        method = "POST" if "post" in href else "GET"
        return response.follow(href, method=method, meta={"frontier_force": "forced" in href})


class Deadly(Links):
    name = "deadly"

    def parse(self, response):
        if path_of(response) == "/poison":
            os.kill(os.getpid(), signal.SIGKILL)
        if path_of(response) == "/slow":
            time.sleep(4)
        yield from super().parse(response)


class Hesitant(Links):
    name = "hesitant"

    async def start(self):
        async for seed in super().start():
            yield seed
            await sleep(0.5)


class Anxious(Links):
    name = "anxious"

    async def start(self):
        async for seed in super().start():
            yield seed.replace(errback=lambda failure: None)


class Persistent(Links):
    name = "persistent"

    def follow(self, response, href):
        return response.follow(href, errback=self.once_more)

    def once_more(self, failure):
        yield failure.request.replace(dont_filter=True, errback=None)


class Priorities(Links):
    name = "priorities"

    def parse(self, response):
        seen = {*self.crawler.stats.get_value("test/priorities", []), response.request.priority}
        self.crawler.stats.set_value("test/priorities", sorted(seen))
        yield from super().parse(response)


class Stamped(Links):
    """An item for each bold text, with fields that differ every time."""

    name = "stamped"
    items = "^$"

    def parse(self, response):
        for name in response.css("b::text").getall():
            seen, run = datetime.now().isoformat(), str(uuid.uuid4())
            yield {"name": name, "source": response.url, "seen": seen, "run": run}
        yield from super().parse(response)


class Urls(Links):
    name = "urls"

    def item(self, response):
        return {"url": response.url}


class Retiring(Urls):
    name = "retiring"

    def item(self, response):
        if "localhost" in response.url and self.by == "meta":
            response.meta["frontier_retire_host"] = True
        elif "localhost" in response.url and self.by == "signal":
            self.crawler.signals.send_catch_log(signals.retire_host, host=response.url)
        return super().item(response)


class Wares(Links):
    name = "wares"
    items = "^$"

    def parse(self, response):
        for ware in response.css("[data-sku]"):
            yield {
                "sku": ware.attrib["data-sku"],
                "price": ware.attrib["data-price"],
                "at": time.time(),
            }
        yield from super().parse(response)


class Details(Links):
    name = "details"

    def parse_details(self, response):
        yield {"details": path_of(response)}

"""Spiders that meet a refusal, and react as real ones do."""

import scrapy
from scrapy.exceptions import CloseSpider

from scrapy_frontiers import signals
from tests.project.spiders import Links, path_of


class Headlines(Links):
    """An item for each page with a title. It tells of each block."""

    name = "headlines"
    reaction = ""

    async def start(self):
        self.crawler.signals.connect(self.blocked, signals.host_blocked)
        async for seed in super().start():
            yield seed

    def blocked(self, host, url):
        self.crawler.stats.set_value("test/blocked", [host, url])

    def parse(self, response):
        if b"Unusual traffic" in response.body:
            self.crawler.stats.inc_value("test/notices")
            if self.reaction == "retry":
                yield response.request.replace(dont_filter=True)
                return
            if self.reaction == "close":
                raise CloseSpider("blocked")
        elif title := response.css("title::text").get():
            yield {"path": path_of(response), "title": title}
        yield from response.follow_all(css="a")


class Wary(Headlines):
    name = "wary"

    def response_is_ban(self, request, response):
        return b"Unusual traffic" in response.body


class Tokens(Links):
    """Pages through an API, and asks again with a new token when its own has expired."""

    name = "tokens"
    handle_httpstatus_list = [401]

    async def start(self):
        yield self.page(0, token=0)

    def page(self, number, token):
        arguments = {"number": number, "token": token}
        return scrapy.Request(
            self.url(f"/api/{number}"),
            headers={"Token": str(token)},
            cb_kwargs=arguments,
            dont_filter=True,
        )

    def parse(self, response, number, token):
        if response.status == 401:
            yield self.page(number, token + 1)
            return
        yield self.item(response)
        if number < 29:
            yield self.page(number + 1, token)

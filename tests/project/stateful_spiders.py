"""Spiders with cookie jars, logins and tokens. The first is for ``StatefulShop``."""

import json

import scrapy
from scrapy.http import JsonRequest

from tests.project.spiders import Links


class Shopper(scrapy.Spider):
    name = "shopper"
    traits = api_token = ""

    async def start(self):
        for currency in ("EUR", "GBP") if "jars" in self.traits else ("EUR",):
            meta = {"cookiejar": ("shop", currency)} if "jars" in self.traits else {}
            url = f"{self.settings['SITE']}/start?currency={currency}"
            yield scrapy.Request(url, headers=self.headers, meta=meta, dont_filter=True)

    @property
    def headers(self):
        return {"X-Api-Key": self.api_token} if "token" in self.traits else {}

    def parse(self, response):
        jar = {"cookiejar": response.meta["cookiejar"]} if "jars" in self.traits else {}
        # Each jar asks for the same URLs, and a login leads back to one that has been asked for.
        options = {"headers": self.headers, "meta": jar, "dont_filter": bool(jar)}
        if form := response.css("form"):
            fields = {each.attrib["name"]: each.attrib["value"] for each in form.css("input")}
            if form.attrib["id"] == "login":
                fields["password"] = "amber-otter-lamp"
                options |= {"priority": 10, "dont_filter": True}
            url = response.urljoin(form.attrib["action"])
            days = range(27) if form.attrib["id"] == "archive" else ()
            for more in [{"day": str(day)} for day in days] or [{}]:
                yield scrapy.FormRequest(url, formdata=fields | more, **options)
        yield from map(json.loads, response.css("pre::text").getall())
        yield from response.follow_all(css="a", **options)


class Bearer(Links):
    name = "bearer"

    @property
    def headers(self):
        return {"Authorization": f"Bearer {self.token}", "X-Day": self.token[3:6]}

    async def start(self):
        yield scrapy.Request(self.url("/"), headers=self.headers, dont_filter=True)

    def follow(self, response, href):
        return response.follow(href, headers=self.headers)


class Secretive(Links):
    name = "secretive"

    async def start(self):
        yield JsonRequest(
            self.url("/0"),
            data={"password": "hunter2"},
            headers={"Authorization": "Bearer hunter2"},
            cookies={"visitor": self.session},
        )

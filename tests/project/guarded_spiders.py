"""Spiders whose items depend on more than the page, which a guard must heed."""

from urllib.parse import urlsplit

from tests.project.spiders import Links


class Counting(Links):
    name = "counting"
    views = 0

    def item(self, response):
        self.views += 1
        return {"title": response.css("title::text").get(), "views": self.views}


class Stock(Links):
    """What it makes of a page depends on more than the page."""

    name = "stock"
    via = "meta"

    def follow(self, response, href):
        meta = {self.via: {"sku": href[-1]}} if self.via.endswith("meta") else {}
        return response.follow(href, self.parse_stock, meta=meta)

    def parse_stock(self, response):
        if self.via == "link":
            yield response.follow(f"/made-up/{response.url[-1]}", self.parse_made_up)
        elif self.via == "url":
            yield {"sku": response.url[-1]}
        else:
            yield response.meta.get(self.via, {"sku": response.url})

    def parse_made_up(self, response):
        yield {"sku": response.url[-1]}


class Colours(Links):
    """Takes a part of each item from the URL."""

    name = "colours"

    def item(self, response):
        return {"title": response.css("title::text").get(), "colour": urlsplit(response.url).query}

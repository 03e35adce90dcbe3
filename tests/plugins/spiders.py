import scrapy
from web_poet import WebPage, field

from tests.project.spiders import Links, path_of


class Browsing(Links):
    name = "browsing"

    def follow(self, response, href):
        meta = {"playwright": True, "playwright_include_page": True}
        return response.follow(href, self.product, meta=meta)

    async def product(self, response):
        await response.meta["playwright_page"].close()
        yield {"path": path_of(response)}


class ProductPage(WebPage[dict]):
    @field
    def path(self):
        return "/" + str(self.url).rpartition("/")[2]


class Poetic(scrapy.Spider):
    name = "poetic"

    async def start(self):
        yield scrapy.Request(self.settings["SITE"] + "/0")

    async def parse(self, response, page: ProductPage):
        yield await page.to_item()
        for request in response.follow_all(css="a"):
            yield request

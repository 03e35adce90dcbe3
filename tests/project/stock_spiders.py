"""Each of Scrapy's spider classes, written as its documentation shows."""

import scrapy
from scrapy.linkextractors import LinkExtractor
from scrapy.loader import ItemLoader
from scrapy.spiders import CrawlSpider, CSVFeedSpider, Rule, SitemapSpider, XMLFeedSpider

from tests.project.spiders import path_of


class Entry(scrapy.Item):
    name = scrapy.Field()
    path = scrapy.Field()


class Stock:
    """``start_urls`` and ``sitemap_urls`` need the server's port."""

    first = "/"

    async def start(self):
        self.start_urls = self.sitemap_urls = [self.settings["SITE"] + self.first]
        async for request in super().start():
            yield request

    def parse_entry(self, response, entry=None):
        name = entry["name"] if entry else response.meta.get("link_text")
        yield {"path": path_of(response), "name": name}


class Crawling(Stock, CrawlSpider):
    name = "stock_crawl"
    rules = (Rule(LinkExtractor(), "parse_entry"),)


class Mapping(Stock, SitemapSpider):
    name, first = "stock_sitemap", "/sitemap.xml"
    sitemap_rules = [("/entry/", "parse_entry")]


class XmlFeed(Stock, XMLFeedSpider):
    name, first = "stock_xml", "/feed.xml"

    def parse_node(self, response, node):
        loader = ItemLoader(Entry(), node)
        loader.add_xpath("name", "title/text()")
        link = node.xpath("link/text()").get()
        yield response.follow(link, self.parse_entry, cb_kwargs={"entry": loader.load_item()})


class CsvFeed(Stock, CSVFeedSpider):
    name, first = "stock_csv", "/feed.csv"

    def parse_row(self, response, row):
        yield response.follow(row["link"], self.parse_entry, cb_kwargs={"entry": row})

"""Scrapy's own spider classes, on each store and night after night."""

import pytest

from tests.fleet.test_fleet import start_together
from tests.server import Reply, html, redirect

SPIDERS = ["stock_crawl", "stock_sitemap", "stock_xml", "stock_csv"]
XML = {"Content-Type": "application/xml"}


def publish(site, count, seconds=0.0):
    paths = [f"/entry/{n}" for n in range(count)]
    urls = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in paths)
    items = "".join(f"<item><title>{path}</title><link>{path}</link></item>" for path in paths)
    rows = "".join(f"{path},{path}\n" for path in paths)
    site.pages = {
        "/": html(*((path, f"About {path}") for path in paths)),
        "/sitemap.xml": Reply(f"<urlset>{urls}</urlset>", headers=XML),
        "/feed.xml": Reply(f"<rss>{items}</rss>", headers=XML),
        "/feed.csv": Reply(f"name,link\n{rows}", headers={"Content-Type": "text/csv"}),
    }
    site.fallback = Reply(html(), seconds=seconds)
    return sorted(paths)


@pytest.mark.parametrize("spider", SPIDERS)
def test_the_items_are_scrapys_and_each_request_is_stored(scrapy, site, anywhere, spider):
    paths = publish(site, 20)
    stock, ours = scrapy(None, spider), scrapy("AStar", spider, **anywhere)
    assert (sorted(ours.items, key=str), ours.paths) == (sorted(stock.items, key=str), paths)
    assert "cannot be stored" not in ours.log


def test_a_crawl_spider_is_shared(scrapy, site, redis):
    paths = publish(site, 60, seconds=0.05)
    workers = start_together(scrapy, redis, 2, "BreadthFirst", "stock_crawl", CONCURRENT_REQUESTS=2)
    first, second = (scrapy.wait(worker).paths for worker in workers)
    assert (sorted(first + second), min(len(first), len(second)) > 5) == (paths, True)


def test_a_request_that_cannot_be_shared_says_so(scrapy, site, redis):
    site.pages = {"/": html("/1"), "/1": html()}
    assert "will not be shared" in scrapy("AStar", "lambdas", **redis.settings).log


@pytest.mark.parametrize("first", ["/feed.xml", "/moved"])
def test_a_finished_job_finds_a_feeds_new_entries(scrapy, site, job, first):
    for count, new in [(3, [0, 1, 2]), (5, [3, 4]), (5, [])]:
        publish(site, count)
        site.pages["/moved"] = redirect("/feed.xml", 301)
        site.forget()
        result = scrapy("AStar", "stock_xml", first=first, **job)
        assert (result.paths, site.paths.count("/feed.xml")) == ([f"/entry/{n}" for n in new], 1)


def test_a_worker_that_joins_late_does_not_start_the_round_again(scrapy, site, redis):
    publish(site, 3)
    options = {"FRONTIER_KEEP_OPEN": True, **redis.settings}
    early = scrapy.start("AStar", "stock_xml", **options)
    scrapy.until(early, lambda: site.hits)
    scrapy.until(early, lambda: scrapy.frontier("status", "--json", **options)["done"] == 4)
    scrapy("AStar", "stock_xml", **redis.settings)
    assert site.paths.count("/feed.xml") == 1

import pytest

from tests.crawling import LATE_FAILURE
from tests.server import Reply, html


def test_a_lazy_start_is_not_drained(scrapy, site, anywhere):
    site.fallback = Reply("text", seconds=0.02)
    result = scrapy("AStar", "lazy", count=200, CONCURRENT_REQUESTS_PER_DOMAIN=4, **anywhere)
    assert len(result.paths) == 200
    assert result.stats["test/ahead"] <= 2 * 16


@pytest.mark.parametrize("limit", [{"FRONTIER_MAX_PAGES_PER_HOST": 5}, {"FRONTIER_MAX_PAGES": 5}])
def test_a_lazy_start_does_not_wait_for_requests_that_will_never_go(scrapy, site, anywhere, limit):
    site.fallback = "text"
    assert len(scrapy("AStar", "lazy", count=60, **limit, **anywhere).paths) == 5


@pytest.mark.parametrize("order", ["BreadthFirst", "DepthFirst", "OPIC", "AdaptiveAStar"])
@pytest.mark.slow
def test_start_requests_and_links_take_turns(scrapy, site, order, anywhere):
    site.fallback = lambda hit: Reply(html(f"{hit.path}x", f"{hit.path}y"), seconds=0.01)
    seeds = ",".join(f"/{n}" for n in range(300))
    scrapy(order, seeds=seeds, FRONTIER_MAX_PAGES=150, CONCURRENT_REQUESTS=2, **anywhere)
    assert 50 <= sum(path[-1].isdigit() for path in site.paths) <= 100


def test_an_error_in_the_fingerprinter_shuts_down_only_on_a_start_request(scrapy, site):
    site.pages = {"/": html("/bad", "/good"), "/good": "text"}
    options = {"REQUEST_FINGERPRINTER_CLASS": "tests.project.faults.FailingFingerprinter"}
    assert scrapy("AStar", check=False, **options).paths == ["/", "/good"]
    if LATE_FAILURE:  # Scrapy 2.13 does not catch it
        stopped = scrapy("AStar", seeds="/bad,/", check=False, **options)
        assert stopped.stats["finish_reason"] == "shutdown"


def test_downloads_go_on_and_the_spider_closes_while_an_endless_start_is_read(scrapy, site):
    site.fallback = "text"
    options = {"CONCURRENT_REQUESTS": 8, "CLOSESPIDER_PAGECOUNT": 150}
    assert len(scrapy("AStar", "endless_start", **options).paths) >= 150

"""A worker loses its leases, and is given a page again while its first visit is still under way."""

import json
import signal
import threading

import pytest

from tests.driving import Driver, open_redis
from tests.fleet.test_fleet import delivered
from tests.server import Reply, html

pytestmark = pytest.mark.once


@pytest.fixture
def visit_twice(scrapy, site, redis):
    """Both requests for / are answered once the second has come, each after its own delay."""

    def run(order, spider, body, seconds, **options):
        has_both = threading.Event()

        def answer(hit):
            if hit.number == 2:
                has_both.set()
            has_both.wait(20)
            return Reply(body, seconds=seconds[hit.number - 1])

        site.pages["/"] = answer
        options |= {"FRONTIER_LEASE": 600, "CONCURRENT_REQUESTS_PER_DOMAIN": 4, **redis.settings}
        worker = scrapy.start(order, spider, args=["-o", "items.jsonl"], **options)
        scrapy.until(worker, lambda: site.hits)
        worker.send_signal(signal.SIGSTOP)
        workers = f"{{{spider}:frontier}}:workers"
        redis.client.zadd(workers, dict.fromkeys(redis.client.zrange(workers, 0, -1), 0))
        Driver(open_redis(redis, f"{spider}:frontier")).backend.close()  # dismisses the dead
        worker.send_signal(signal.SIGCONT)
        result = scrapy.wait(worker)
        assert (result.status, result.errors, site.paths[:2]) == (0, [], ["/", "/"])
        return result

    return run


@pytest.mark.parametrize("order", ["BreadthFirst", "ChangeFilter"])
def test_the_item_reaches_the_feed_and_the_catalogue_once(visit_twice, scrapy, redis, order):
    result = visit_twice(order, "dawdling", "text", (0, 0.3), FRONTIER_ITEM_KEY="path")
    assert (scrapy.folder / "items.jsonl").read_text().count('"path"') == 1
    assert json.loads(scrapy.frontier("items", **redis.settings)) == {"path": "/"}
    assert "not unique" not in result.log


@pytest.mark.parametrize("order", ["BreadthFirst", "ChangeFilter"])
def test_a_pipeline_that_drops_repeats_lets_one_through(visit_twice, scrapy, redis, order):
    pipelines = {"tests.project.parts.DropRepeats": 0}
    options = {"ITEM_PIPELINES": pipelines, "FRONTIER_ITEM_KEY": "path"}
    visit_twice(order, "links", "text", (0, 0.5), **options)
    outputs = (
        (scrapy.folder / "items.jsonl").read_text(),
        scrapy.frontier("items", **redis.settings),
    )
    assert list(map(json.loads, outputs)) == [{"path": "/", "number": 1}] * 2


def test_a_page_that_waits_for_its_links_still_finishes(visit_twice, scrapy, site, redis):
    site.pages = {"/1": Reply("text", seconds=1)}
    visit_twice("BreadthFirst", "lambdas", html("/1"), (0.5, 0))
    status = scrapy.frontier("status", "--json", **redis.settings)
    assert (delivered(scrapy), status["done"], status["pending"]) == (["/", "/1"], 2, 0)


def test_the_projects_own_filter_does_not_hide_the_links(visit_twice, scrapy, site):
    site.pages = {"/1": "text"}
    own = "tests.project.parts.QueryBlindFilter"
    visit_twice("BreadthFirst", "links", html("/1"), (0, 0.5), DUPEFILTER_CLASS=own)
    assert delivered(scrapy) == ["/", "/1"]

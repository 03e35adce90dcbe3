"""FRONTIER_CONTINUOUS, in real crawls and on a simulated clock."""

import heapq
import itertools
import math
import random
import signal
import statistics
from collections import Counter

import networkx as nx
import pytest

from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.changes.history import History, likeliest_rate
from scrapy_frontiers.changes.policy import Policy
from scrapy_frontiers.config import Config
from scrapy_frontiers.model.nodes import REVISIT
from scrapy_frontiers.strategies.opic import Opic
from tests.crawling import ALGORITHMS
from tests.server import Reply, html, in_turn, tagged
from tests.walking import Walk

FAST = {
    "FRONTIER_CONTINUOUS": True,
    "FRONTIER_PAGES_PER_HOUR": 40 * 3600,
    "FRONTIER_MIN_REVISIT_INTERVAL": 0.05,
}


def run_until(scrapy, condition, order, spider="links", **options):
    process = scrapy.start(order, spider, **FAST | options)
    scrapy.until(process, condition)
    process.send_signal(signal.SIGINT)
    result = scrapy.wait(process)
    assert (result.stats["finish_reason"], result.errors) == ("shutdown", []), result.log
    return result


@pytest.mark.parametrize("order", [*ALGORITHMS, "ChangeFilter"])
@pytest.mark.once
def test_every_scheduler_finds_a_link_that_appears_later(scrapy, site, order):
    site.pages = {"/": html("/news"), "/news": in_turn("none", "none", html("/story"))}
    site.pages["/story"] = tagged("text")
    result = run_until(scrapy, lambda: site.paths.count("/story") >= 2, order)
    assert result.paths == ["/", "/news", "/news", "/story"]


@pytest.mark.once
def test_the_budget_goes_to_pages_that_change_and_starves_none(scrapy, site):
    site.pages = {f"/{n}": tagged("still") for n in range(20)}
    site.pages["/busy"] = lambda hit: str(hit.time)
    site.pages["/"] = html(*site.pages)
    result = scrapy(
        "BreadthFirst", FRONTIER_MAX_PAGES=170, **FAST | {"FRONTIER_PAGES_PER_HOUR": 72000}
    )
    visits = Counter(site.paths)
    assert (result.stats["finish_reason"], len(site.hits)) == ("frontier_max_pages", 170)
    assert site.hits[-1].time - site.hits[0].time > 170 / 20 - 0.6
    assert visits["/busy"] > 1.5 * statistics.mean(visits[f"/{n}"] for n in range(20))
    assert min(visits.values()) >= 3


def test_revisits_and_discovery_take_turns(scrapy, site):
    site.fallback = lambda hit: html(*(f"{hit.path}{n}" for n in range(3)))
    limits = {"FRONTIER_MAX_REVISIT_INTERVAL": 0.1, "FRONTIER_MAX_PAGES": 160}
    result = scrapy("BreadthFirst", **FAST, **limits)
    assert 0.3 < sum(hit.number > 1 for hit in site.hits[60:]) / 100 < 0.7
    assert "too low to revisit" in result.log


@pytest.mark.once
def test_intervals_hold_across_a_restart(scrapy, site):
    site.pages = {"/": html("/a"), "/a": lambda hit: str(hit.number)}
    scrapy("OPIC", JOBDIR="job")
    site.hits.clear()
    for visits in (2, 3):
        run_until(
            scrapy,
            lambda visits=visits: site.paths.count("/a") >= visits,
            "OPIC",
            JOBDIR="job",
            FRONTIER_MIN_REVISIT_INTERVAL=2,
        )
    times = [hit.time for hit in site.hits if hit.path == "/a"]
    assert all(later - earlier >= 2 for earlier, later in itertools.pairwise(times))


def test_new_arguments_and_pages_that_are_gone(scrapy, site):
    site.pages = {
        "/": in_turn(*(html(("/a", price), ("/b", "2")) for price in "1117")),
        "/a": tagged("text"),
        "/b": in_turn("text", Reply(status=404)),
    }

    def has_been_read_again():
        return sum(hit.path == "/a" and "If-None-Match" not in hit.headers for hit in site.hits) > 1

    options = {"FRONTIER_MIN_REVISIT_INTERVAL": 0.6}  # several ticks, so that the pages can drift
    result = run_until(scrapy, has_been_read_again, "AStar", "prices", **options)
    assert [item["price"] for item in result.items if item.get("path") == "/a"] == ["1", "7"]
    assert (site.paths.count("/b") <= site.paths.count("/") + 1, result.changes["gone"]) == (
        True,
        1,
    )


def test_new_prices_reach_pages_that_are_queued_or_in_flight(scrapy, site):
    paths = [f"/{n}" for n in range(6)]
    site.pages = {"/": in_turn(*(html(*((path, price) for path in paths)) for price in "1117"))}
    dice = random.Random(0)  # in lockstep, one page could be in flight at each visit of "/"
    site.fallback = lambda hit: Reply("text", seconds=dice.uniform(0.02, 0.3))
    options = {"FRONTIER_MAX_REVISIT_INTERVAL": 0.05, "CONCURRENT_REQUESTS_PER_DOMAIN": 3}
    result = run_until(scrapy, lambda: len(site.hits) > 130, "BreadthFirst", "prices", **options)
    assert {item["path"] for item in result.items if item["price"] == "7"} == set(paths)


@pytest.mark.parametrize("rate", [0.2, 1, 3])
def test_the_estimator_finds_a_poisson_rate_from_uneven_visits(rate):
    dice = random.Random(0)
    intervals = [dice.uniform(0.1, 2) for _ in range(5000)]
    changes = [(1, length) for length in intervals if dice.expovariate(rate) < length]
    quiet = sum(intervals) - sum(length for _, length in changes)
    assert likeliest_rate(changes, quiet) == pytest.approx(rate, rel=0.06)


def test_the_policy_keeps_its_budget_and_follows_importance():
    config = Config(pages_per_hour=3600 * 10, min_revisit_interval=1, max_revisit_interval=100)
    policy, dice, visits = Policy(config, MemoryMetadata()), random.Random(0), Counter()
    kinds = list(itertools.product((0.002, 0.1), (1, 4)))
    histories = [History(importance=kinds[n % 4][1]) for n in range(100)]
    queue = [(n / 10, n) for n in range(100)]
    while queue[0][0] < 1000:
        now, page = heapq.heappop(queue)
        history, gap = histories[page], now - histories[page].visited
        has_changed = dice.random() > math.exp(-kinds[page % 4][0] * gap)
        history.observe(gap, policy.usual_interval, has_changed=has_changed)
        history.visited = now
        interval = policy.interval(history)
        assert 1 <= interval <= 100
        heapq.heappush(queue, (now + interval, page))
        visits[kinds[page % 4]] += 1
    assert visits.total() == pytest.approx(10_000, rel=0.05)
    assert visits[0.1, 4] > visits[0.1, 1] > visits[0.002, 1] < visits[0.002, 4]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.once
def test_opic_converges_over_revisits_and_follows_new_links(seed):
    graph = nx.gnp_random_graph(30, 0.1, seed, directed=True)
    nx.add_path(graph, range(30))
    walk = Walk(graph, Opic, FRONTIER_CONTINUOUS=True, FRONTIER_PAGES_PER_HOUR=1e300)
    list(walk())
    graph.remove_edges_from([(n, m) for n, m in graph.edges if m % 2 and m != n + 1])
    for sweep in range(400):
        walk.frontier.requeue(walk.all_nodes(), REVISIT)
        list(walk(is_repeat=sweep > 0))
    nodes = walk.all_nodes()
    assert sum(node.values[0] + node.values[2] for node in nodes) == pytest.approx(1)
    assert {page.key: set(page.link_keys) for page in next(walk.backend.graph.scan())} == {
        page: set(graph[page]) for page in graph
    }
    virtual = [edge for page in graph for edge in ((page, "virtual"), ("virtual", page))]
    expected = nx.pagerank(nx.DiGraph([*graph.edges, *virtual]), alpha=1, max_iter=1000)
    found = {node.key: node.values[0] + node.values[1] for node in nodes}
    total, share = sum(found.values()), 1 - expected["virtual"]
    assert sum(abs(found[page] / total - expected[page] / share) for page in graph) < 0.02

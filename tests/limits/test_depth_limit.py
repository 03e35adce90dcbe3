"""Every page within DEPTH_LIMIT by its shortest way is fetched, once, and no other."""

import networkx as nx
import pytest

from tests.server import html, redirect


def maze(site, seed, limit=4):
    graph = nx.gnp_random_graph(150, 3 / 150, seed=seed, directed=True)
    graph.add_edges_from((0, n) for n in (1, 2, 3))
    graph.remove_edges_from(list(graph.in_edges(0)))
    site.pages = {f"/{n}": html(*(f"/{m}" for m in graph[n])) for n in graph}
    return sorted(f"/{n}" for n in nx.single_source_shortest_path_length(graph, 0, limit))


@pytest.mark.parametrize("spider", ["links", "lambdas"])
def test_depth_first(scrapy, site, anywhere, spider):
    within = maze(site, 1)
    options = {"seeds": "/0", "DEPTH_LIMIT": 4, "CONCURRENT_REQUESTS": 1}
    result = scrapy("DepthFirst", spider, **options, **anywhere)
    assert result.paths == sorted(site.paths) == within
    assert result.stats["frontier/released/depth_limit"] > 0
    assert result.stats["request_depth_max"] == 4


@pytest.mark.parametrize("order", ["AdaptiveAStar", "OPIC", "DepthFirstPriorityQueue"])
def test_other_orders(scrapy, site, order):
    within = maze(site, 2)
    assert scrapy(order, seeds="/0", DEPTH_LIMIT=4).paths == within


@pytest.mark.parametrize("spider", ["links", "lambdas"])
def test_across_resumes(scrapy, site, job, spider):
    within = maze(site, 3)
    for budget in (15, 15, 0):
        scrapy("DepthFirst", spider, seeds="/0", DEPTH_LIMIT=4, FRONTIER_MAX_PAGES=budget, **job)
    assert sorted(set(site.paths)) == within


def test_in_a_fleet(scrapy, site, redis):
    within = maze(site, 4, limit=5)
    options = {"seeds": "/0", "DEPTH_LIMIT": 5, "CONCURRENT_REQUESTS": 2, **redis.settings}
    with site.held_back():
        workers = [scrapy.start("DepthFirst", **options) for _ in range(2)]
        scrapy.until(workers[0], lambda: redis.client.zcard("{links:frontier}:workers") == 2)
    assert sorted(path for worker in workers for path in scrapy.wait(worker).paths) == within


def test_redirects_and_a_spiders_own_changes_to_the_depth(scrapy, site):
    site.pages = {
        "/": html("/a", "/moved"),
        "/a": html("/list"),
        "/moved": redirect("/list"),
        "/list": html("/next1"),
        "/next1": html("/next2"),
        "/next2": html("/item"),
        "/item": html("/too-far"),
    }
    scrapy("DepthFirst", "paging", DEPTH_LIMIT=2, CONCURRENT_REQUESTS=1)
    assert sorted(site.paths) == sorted(site.pages)


def test_the_change_filter_keeps_the_same_pages(scrapy, site):
    within = maze(site, 5)
    options = {"seeds": "/0", "DEPTH_LIMIT": 4, "JOBDIR": "job"}
    assert scrapy("ChangeFilter", **options).paths == within
    site.pages = {path: body.replace("<p>", "<p>new") for path, body in site.pages.items()}
    assert scrapy("ChangeFilter", **options).paths == within

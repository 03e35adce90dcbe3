"""The order of requests in the server's log."""

import random

import networkx as nx
import pytest

from tests.server import Reply, html

SERIAL = {"CONCURRENT_REQUESTS": 1, "filter_seeds": "yes"}


def serve_random_graph(site, seed, size=40):
    graph = nx.gnp_random_graph(size, 3 / size, seed=seed, directed=True)
    graph.add_edges_from((0, n) for n in random.Random(seed).sample(range(1, size), 3))
    site.pages = {f"/{n}": html(*(f"/{m}" for m in graph[n])) for n in graph}
    return graph


@pytest.mark.parametrize("mode", [{}, {"JOBDIR": "job"}], ids=["memory", "sqlite"])
@pytest.mark.parametrize("kind", ["", "PriorityQueue"])
def test_traversals_match_networkx(scrapy, site, kind, mode):
    graph = serve_random_graph(site, seed=len(kind) + len(mode))
    scrapy(f"BreadthFirst{kind}", seeds="/0", **SERIAL, **mode)
    assert site.paths == ["/0", *(f"/{n}" for _, n in nx.bfs_edges(graph, 0))]

    site.forget()
    scrapy(f"DepthFirst{kind}", seeds="/0", **SERIAL, **{k: v + "2" for k, v in mode.items()})
    assert site.paths == [f"/{n}" for n in nx.dfs_preorder_nodes(graph, 0)]


@pytest.mark.parametrize("order", ["OPIC", "PageRank", "OPICPriorityQueue"])
def test_a_link_found_again_moves_up(scrapy, site, order):
    site.pages = {"/": html("/a", "/b", "/c", "/popular"), "/a": html("/popular")}
    site.fallback = html()
    scrapy(order, **SERIAL)
    assert site.paths == ["/", "/a", "/popular", "/b", "/c"]


def test_large_sites_first(scrapy, site):
    large = [site.url(f"/large{n}", "localhost") for n in range(4)]
    site.pages = {"/": html("/small0", "/small1", *large)}
    site.fallback = html()
    scrapy("LargeSitesFirst", **SERIAL)
    assert site.paths[1:5] == ["/large0", "/large1", "/small0", "/large2"]


@pytest.mark.parametrize("order", ["BestFirst", "SharkSearch", "AStar", "AdaptiveAStar"])
def test_the_best_of_100_links_wins_though_it_is_last(scrapy, site, order):
    site.pages = {"/": html(*((f"/{n}", "other") for n in range(99)), ("/best", "Nesting birds"))}
    site.fallback = html()
    scrapy(order, FRONTIER_TOPIC="bird nest", FRONTIER_MAX_PAGES=2)
    assert site.paths == ["/", "/best"]


@pytest.mark.parametrize("order", ["AStar", "AStarPriorityQueue"])
def test_with_a_delay_a_new_best_link_goes_next_or_second(scrapy, site, order):
    site.pages = {"/": html(*(f"/{n}" for n in range(30))), "/3": html(("/best", "birds"))}
    site.fallback = html()
    scrapy(order, FRONTIER_TOPIC="birds", DOWNLOAD_DELAY=0.2, FRONTIER_MAX_PAGES=9)
    assert site.paths.index("/best") - site.paths.index("/3") <= 2


def test_a_users_priority_outranks_the_strategy(scrapy, site):
    site.pages = {"/": html(("/best", "birds"), "/urgent")}
    site.fallback = html()
    scrapy("BestFirst", FRONTIER_TOPIC="birds", **SERIAL)
    assert site.paths == ["/", "/urgent", "/best"]


def test_a_retry_keeps_its_place(scrapy, site):
    site.pages = {
        "/": html("/a", "/b"),
        "/a": lambda hit: Reply(status=200 + 300 * (hit.number < 2)),
    }
    site.fallback = html()
    scrapy("BreadthFirst", **SERIAL)
    assert site.paths == ["/", "/a", "/a", "/b"]


@pytest.mark.parametrize(("order", "rule"), [("FishSearch", "fish"), ("SharkSearch", "shark")])
def test_a_barren_branch_dies_and_a_relevant_page_revives_it(scrapy, site, order, rule):
    site.pages = {f"/{n}": html(f"/{n + 1}", text="birds" if n == 2 else "cars") for n in range(12)}
    result = scrapy(
        order, seeds="/0", FRONTIER_TOPIC="birds", **{f"FRONTIER_{rule.upper()}_DEPTH": 2}
    )
    assert site.paths == [f"/{n}" for n in range(6)]
    assert result.stats[f"frontier/dropped/{rule}_depth"] == 1


def test_links_do_not_wait_for_a_slow_callback(scrapy, site):
    site.pages = {"/": html("/a"), "/a": html("/b"), "/b": html()}
    result = scrapy("AStar", "dawdling")
    (ended,) = [item["ended"] for item in result.items if "ended" in item]
    assert site.hits[-1].path == "/b"
    assert site.hits[-1].time < ended


def test_links_do_not_wait_for_a_slow_pipeline(scrapy, site):
    site.pages = {f"/{n}": html(f"/{n + 1}") for n in range(4)}
    site.pages["/4"] = html()
    scrapy("OPIC", seeds="/0", ITEM_PIPELINES={"tests.project.parts.SlowPipeline": 1})
    assert len(site.hits) == 5
    assert site.hits[-1].time - site.hits[0].time < 3  # four waits would take 6 s


def test_a_users_strategy(scrapy, site):
    site.pages = {"/": html("/longest", "/s", "/skip", "/long")}
    site.fallback = html()
    result = scrapy("Frontier", FRONTIER_STRATEGY="tests.project.parts.ShortUrlsFirst", **SERIAL)
    assert site.paths == ["/", "/s", "/long", "/longest"]
    assert result.stats["frontier/dropped/strategy"] == 1


@pytest.mark.parametrize("scorer", ["PriceScorer", "SlowPriceScorer"])
def test_a_users_scorer(scrapy, site, scorer):
    site.pages = {"/": html("/a", "/b", ("/cheap", "5 €"))}
    site.fallback = html()
    scrapy("BestFirst", FRONTIER_SCORER=f"tests.project.parts.{scorer}", **SERIAL)
    assert site.paths == ["/", "/cheap", "/a", "/b"]


@pytest.mark.parametrize(
    ("order", "setting", "part"),
    [
        ("Frontier", "FRONTIER_STRATEGY", "BrokenStrategy"),
        ("AStar", "FRONTIER_SCORER", "BrokenScorer"),
    ],
)
def test_a_bug_in_a_users_class_is_reported_once_and_loses_nothing(
    scrapy, site, order, setting, part
):
    site.pages = {"/": html("/a"), "/a": html("/b"), "/b": html()}
    result = scrapy(order, check=False, **{setting: f"tests.project.parts.{part}"})
    assert result.paths == ["/", "/a", "/b"]
    assert len(result.errors) == 1
    assert part in result.errors[0]
    assert result.stats["frontier/errors"] >= 3

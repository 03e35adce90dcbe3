"""The algorithms against networkx and their own invariants, on seeded random graphs."""

import random
from contextlib import closing

import networkx as nx
import pytest

from scrapy_frontiers.frontier.hosts import Hosts, SlotLimits
from scrapy_frontiers.strategies.astar import COST, AStar
from scrapy_frontiers.strategies.opic import Opic
from scrapy_frontiers.strategies.pagerank import PageRank, pagerank
from scrapy_frontiers.strategies.traversal import BreadthFirst, DepthFirst
from tests.driving import open_sqlite
from tests.walking import Walk

pytestmark = [pytest.mark.once, pytest.mark.parametrize("seed", range(6))]


@pytest.fixture(params=["memory", "sqlite"])
def backend(request, tmp_path):
    """test_fleet.py shows that Redis gives the same orders as these."""
    if request.param == "memory":
        yield None
    else:
        with closing(open_sqlite(tmp_path)) as opened:
            yield opened


def random_graph(seed, size=80):
    dice = random.Random(seed)
    graph = nx.gnp_random_graph(size, 3 / size, seed=seed, directed=True)
    graph.add_edges_from([(0, 1), (0, 2), (1, 1)])
    graph.remove_nodes_from(set(graph) - nx.descendants(graph, 0) - {0})
    nx.set_node_attributes(graph, {n: dice.random() for n in graph}, "relevance")
    return graph


def test_breadth_first_order_distance_and_parent(seed, backend):
    graph = random_graph(seed)
    nodes = list(Walk(graph, BreadthFirst, backend)())
    assert [(node.parent, node.key) for node in nodes[1:]] == list(nx.bfs_edges(graph, 0))
    assert {node.key: node.depth for node in nodes} == nx.shortest_path_length(graph, 0)


def test_depth_first_order(seed, backend):
    graph = random_graph(seed)
    order = [node.key for node in Walk(graph, DepthFirst, backend)()]
    assert order == list(nx.dfs_preorder_nodes(graph, 0))


def test_a_star_without_a_heuristic_is_dijkstra(seed, backend):
    graph = random_graph(seed)
    walk = Walk(graph, AStar, backend, FRONTIER_ASTAR_WEIGHT=0, FRONTIER_TOPIC="any")
    costs = {node.key: node.values[COST] for node in walk()}
    expected = nx.single_source_dijkstra_path_length(
        graph, 0, weight=lambda source, *_: 0.1 + 1 - graph.nodes[source]["relevance"]
    )
    assert costs == pytest.approx(expected)
    assert list(costs.values()) == sorted(costs.values())


def test_pagerank_values(seed, backend):
    graph = random_graph(seed)
    walk = Walk(graph, PageRank, backend)
    assert len(list(walk())) == len(graph)
    steps = pagerank(walk.frontier.ranker, 0.85)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    keys, ranks = end.value.value
    shares = dict(zip(keys.tolist(), ranks / ranks.sum(), strict=True))
    assert shares == pytest.approx(nx.pagerank(graph, tol=1e-12, max_iter=500), rel=1e-4)


@pytest.mark.parametrize("concurrency", [1, 8])
def test_opic_conserves_cash_though_links_are_admitted_early(seed, backend, concurrency):
    dice = random.Random(seed)
    walk = Walk(random_graph(seed), Opic, backend, seeds=(0, 1, 2))

    def sometimes_admit(visit):
        if dice.random() < 0.3:
            walk.frontier.admission.rank(visit, *visit.take_page(final=False), final=False)

    for _ in walk(concurrency, sometimes_admit):
        total = sum(
            cash + virtual for cash, _, virtual in (node.values for node in walk.all_nodes())
        )
        assert total == pytest.approx(3)
    assert len(walk.all_nodes()) == len(walk.graph)


def test_the_best_ready_host_agrees_with_a_scan(seed):
    dice = random.Random(seed)
    ranks = {name: (dice.random(),) for name in map(str, range(20))}
    limits = {name: SlotLimits(dice.randint(1, 3), dice.choice([0, 2, 5])) for name in ranks}
    hosts = Hosts(ranks.get, set(ranks))
    for name in ranks:
        hosts.limit(name, limits[name])
    active, free_at = [], dict.fromkeys(ranks, 0)
    for now in range(400):
        if active and dice.random() < 0.7:
            hosts.release(active.pop(dice.randrange(len(active))), 0.1)
        ready = [n for n in ranks if free_at[n] <= now and active.count(n) < limits[n].concurrency]
        best = hosts.best(now)
        assert best == min(((ranks[name], name) for name in ready), default=None)
        if best:
            name = best[1]
            hosts.take(name)
            hosts.start(name, now, taken=True)
            active.append(name)
            free_at[name], ranks[name] = now + limits[name].delay, (dice.random(),)

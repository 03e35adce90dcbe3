"""Drive a frontier over a networkx graph, to look at its insides."""

from collections import deque

from scrapy import Request

from scrapy_frontiers.model.visits import Filtering
from tests.driving import Driver


class Walk(Driver):
    """The graph's nodes are integers, which serve as keys. They may have a relevance."""

    def __init__(self, graph, strategy, backend=None, seeds=(0,), **settings):
        super().__init__(backend, strategy, **settings)
        self.graph = graph
        for seed in seeds:
            self.frontier.admission.add_root(
                self.request(seed), seed, Filtering.BY_STORE, is_seed=True
            )

    def request(self, key):
        return Request(f"http://site{self.graph.nodes[key].get('path', f'/{key}')}")

    def __call__(self, concurrency=1, before_finish=lambda visit: None, is_repeat=False):
        """Yield each node as it finishes."""
        frontier, flying = self.frontier, deque()
        while True:
            self.commit()
            while len(flying) < concurrency and (visit := self.lease()):
                flying.append(visit)
            if not flying:
                return
            visit = flying.popleft()
            visit.is_repeat = is_repeat
            for key in () if is_repeat else self.graph[visit.node.key]:
                frontier.admission.discover(visit, self.request(key), key, Filtering.BY_STORE)
                before_finish(visit)
            relevance = self.graph.nodes[visit.node.key].get("relevance", 0.0)
            visit.items = int(relevance == 1)
            page, links = visit.take_page(final=True)
            page.relevance = relevance
            frontier.finish(visit, page, links)
            yield visit.node

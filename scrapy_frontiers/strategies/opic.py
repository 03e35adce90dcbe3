"""On-line page importance computation (Abiteboul, Preda and Cobena)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.nodes import Node, PageRecord, State
from scrapy_frontiers.strategies.algorithm import Algorithm, Graph, PeriodicTask

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from scrapy_frontiers.model.pages import Page, Values
    from scrapy_frontiers.strategies.base import Offer


class Opic(Algorithm):
    """The values are a page's cash, its history, and what it paid the virtual page.

    The number of seeds is not known in advance, so each brings 1 rather than
    1/n. That scales all cash alike and leaves the order as it is.
    """

    merges = ("add", "add", "add")
    value_names = ("cash", "history", "paid to the virtual page")
    seeds_first = False
    credits_fetched = True
    reads_links = False

    def seed(self) -> Offer:
        return 1.0, 0.0, 0.0

    def offers(self, page: Page) -> Iterable[Offer]:
        return [(_share(page), 0.0, 0.0)] * len(page.links)

    def own_offer(self, page: Page) -> Offer:
        cash = page.values[0]
        return -cash, cash, _share(page)

    def importance(self, values: Values, page: PageRecord | None) -> float:
        return values[0] + values[1]

    def periodic_tasks(self) -> Sequence[PeriodicTask]:
        # In a single crawl, equal shares for all pages would not change the order.
        task = PeriodicTask(_visit_virtual_page, at_least_every=50, spans_shards=True)
        return [task] if self.config.continuous else []


def _visit_virtual_page(graph: Graph) -> Iterator[int]:
    """Share its cash among all pages. Each is debited what it gets, so a kill loses none."""
    total = pages = 0.0
    for nodes in graph.all_nodes():
        total += sum(node.values[2] for node in nodes if node.values)
        pages += sum(map(_takes_part, nodes))
        yield len(nodes) // 2
    share = total / max(pages, 1)
    for nodes in graph.all_nodes():
        paid = list(filter(_takes_part, nodes))
        for node in paid:
            cash, history, virtual = node.values
            node.values = cash + share, history, virtual - share
        graph.rescore(paid)
        yield len(nodes) + 10


def _takes_part(node: Node) -> bool:
    return bool(node.values) and node.state not in {State.DROPPED, State.FAILED}


def _share(page: Page) -> float:
    return page.values[0] / (len(page.links) + 1)

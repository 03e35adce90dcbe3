"""The orderings that need only the shape of the graph: by breadth, depth or host."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from scrapy_frontiers.strategies.algorithm import Algorithm

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.model.pages import Page, Values
    from scrapy_frontiers.strategies.base import Offer


class BreadthFirst(Algorithm):
    """The value is the distance from a seed. Ties go to the link found first."""

    merges = ("min",)
    value_names = ("links from a start page",)
    reads_links = False
    is_structural = True

    def offers(self, page: Page) -> Iterable[Offer]:
        return [(page.values[0] + 1,)] * len(page.links)

    def score(self, values: Values) -> float:
        return -values[0]


class ChangeFilter(BreadthFirst):
    """The change filter's order in the jobs that releases up to 0.4.0 have begun."""

    revisits = True


class LargeSitesFirst(BreadthFirst):
    largest_host_first = True


class DepthFirst(Algorithm):
    """The whole part of the value is the depth; the fraction puts left before right.

    Pending links of one depth all belong to one page of the current path, so
    deepest first is the order of a stack. A link found again moves to its top.
    """

    value_names = ("depth, and place from the left",)
    seeds_first = False
    reads_links = False
    is_structural = True

    def offers(self, page: Page) -> Iterable[Offer]:
        leftmost = math.floor(page.values[0]) + 1.5
        return [(leftmost - link.index * 2**-27,) for link in page.links]

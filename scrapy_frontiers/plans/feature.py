"""``FRONTIER_PLAN``: follow a plan, audit it, and write the next one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.plans.following import PlanFollowing
from scrapy_frontiers.plans.link_arguments import LinkArguments
from scrapy_frontiers.plans.reviewing import PlanReview, Weigh

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy import Request

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit


class Plans(Feature):
    """The change filter always makes a plan, for a later quick pass."""

    def __init__(self, context: Context) -> None:
        self.following = PlanFollowing(context)
        self._review = PlanReview(context, self.following)

    def start(self) -> None:
        self.following.read_plan()

    def queued(self, node: Node, request: Request) -> None:
        self.following.note_queued(node.url)

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return self.following, self._review, LinkArguments(self.following.context)

    def tick(self) -> None:
        self.following.follow_leader()

    def review(self, weigh: Weigh) -> bool:
        return self._review.go_on(weigh)

    def write_file(self) -> None:
        self._review.write_file()

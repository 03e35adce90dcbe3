"""The entry to all limits: on URLs, depth, hosts, requests, harvest and coverage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers import clock
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.limits.coverage import Coverage
from scrapy_frontiers.limits.depth_limit import DepthLimit, PageDepth
from scrapy_frontiers.limits.filtering import UrlFiltering
from scrapy_frontiers.limits.harvest import Harvest
from scrapy_frontiers.limits.host_budgets import HostBudgets
from scrapy_frontiers.limits.request_budget import RequestBudget
from scrapy_frontiers.model.hooks import Feature, PageHandler

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from scrapy import Request

    from scrapy_frontiers.guards.feature import Guards
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit


class Limits(CrawlPart, Feature):
    def __init__(self, context: Context, guards: Guards) -> None:
        super().__init__(context)
        config, self._budget = self.config, self.frontier.dispatcher.budget
        self.coverage = Coverage(context, guards.sample_first)
        self._depth = DepthLimit(context)
        has_budget = config.max_requests or config.max_requests_per_run
        self._requests = RequestBudget(context) if has_budget else None
        # Without a job, no command can change the filter.
        self._filtering = UrlFiltering(context) if self.frontier.backend.durable else None
        handlers = (
            self._filtering,
            Harvest(context) if config.min_harvest else None,
            self._requests,
            HostBudgets(context),
            self.coverage if config.coverage else None,
        )
        self._handlers: list[PageHandler] = [handler for handler in handlers if handler]

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        if self._depth.limit:
            self._depth.note_root(node, request)

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return [*self._handlers, PageDepth(self._depth)] if self._depth.limit else self._handlers

    def read_denials(self) -> None:
        if self._filtering:
            self._filtering.read_denials()

    def tick(self) -> None:
        self.coverage.advance()

    def checkpoint(self, *, final: bool) -> None:
        if self._requests:
            self._requests.return_unused(final=final)

    def forget_depths(self, nodes: Sequence[Node]) -> None:
        """A new pass may find other ways to these pages."""
        if self._depth.limit:
            self._depth.forget(nodes)

    def release_by_depth(self) -> bool:
        return bool(self._depth.limit) and self._depth.check_again()

    def stop_if_spent(self) -> None:
        # An endless start() keeps the spider from ever being idle.
        reason = self._budget.spent
        if reason and len(self.frontier) and not self.frontier.has_work(clock.now()):
            self.context.stop(reason)

    def stop_if_spent_when_idle(self, *, has_more: bool) -> None:
        """``has_more`` says that a feature would add requests to the empty queue."""
        if (reason := self._budget.spent) and (len(self.frontier) or has_more):
            self.context.stop(reason)

    def finish_reason(self) -> str | None:
        if not len(self.frontier):
            return None
        if self.config.max_pages_per_host:
            return "frontier_max_pages_per_host"
        if self.config.max_items_per_host:
            return "frontier_max_items_per_host"
        return "frontier_hosts_retired"

"""The frontier's side of the guards, which are downloader middlewares."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.model import events
from scrapy_frontiers.model.hooks import Feature, PageHandler

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.guards.traps.holding import FrontierHolding
    from scrapy_frontiers.guards.traps.steering import Steering
    from scrapy_frontiers.model.visits import Visit


class Guards(CrawlPart, Feature):
    """Scrapy has built the guards before the scheduler, so they are told of it by a signal."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._holding: FrontierHolding | None = None
        self._handlers: tuple[PageHandler, ...] = ()
        context.crawler.signals.send_catch_log(events.frontier_opened, guards=self)

    def add_trap_guard(self, holding: FrontierHolding, steering: Steering) -> None:
        self._holding, self._handlers = holding, (holding, steering)
        self.frontier.ranker.demotions = steering.demotions

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return self._handlers

    def audit(self) -> bool:
        """Queue the next samples of what is set aside. Return whether there were any."""
        return self._holding is not None and self._holding.audit()

    def sample_first(self) -> list[int]:
        """The crawl may end early. Put samples at the front of the queue, and return their keys."""
        return [] if self._holding is None else self._holding.sample_first()

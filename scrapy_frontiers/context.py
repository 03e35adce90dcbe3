"""What an extension is given: the parts of the crawl, and the means to stop it."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from scrapy.exceptions import DontCloseSpider

from scrapy_frontiers.engine.engine import is_run_by_a_command
from scrapy_frontiers.errors import FrontierError

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Callable

    from scrapy import Request, Spider
    from scrapy.crawler import Crawler

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.engine.engine import Engine
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.frontier.scoring_queue import ScoringQueue
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.relevance.assessor import Assessor
    from scrapy_frontiers.site_stats.tracker import Tracker

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

#: The finish reason after an error.
ERROR = "frontier_error"


@dataclass(eq=False)
class Context:
    crawler: Crawler
    spider: Spider
    engine: Engine
    config: Config
    frontier: Frontier
    assessor: Assessor
    scoring: ScoringQueue
    tracker: Tracker
    page_key: Callable[[Request], int]
    #: Stats not yet published. Scrapy's collector is too slow to call for each link.
    stats: Counter[str]
    #: False under Scrapy's own scheduler, where the frontier is only its priority queue.
    is_scheduler: bool
    #: The requests that the engine holds, and by ``id`` their responses or failures.
    visits: dict[Request, Visit] = field(default_factory=dict)
    visits_by_result: dict[int, Visit] = field(default_factory=dict)
    #: It gives the exit status 1.
    error: Exception | None = None
    #: Items that a pipeline or a feed raised an error on.
    lost_items: int = 0
    #: The finish reason, once ``stop`` has been called.
    stop_reason: str | None = None
    is_closed: bool = False

    @property
    def revisits(self) -> bool:
        """Whether the crawl looks at known pages again, for changes."""
        return self.config.continuous or self.makes_passes

    @property
    def makes_passes(self) -> bool:
        return self.frontier.ranker.strategy.revisits and not self.config.continuous

    @property
    def remedy(self) -> str:
        if self.frontier.backend.durable:
            return "Mend the cause, then run the same command to resume."
        return "Mend the cause, and crawl again. With JOBDIR, a crawl goes on where it stopped."

    def lose_item(self, response: object, error: BaseException | None) -> None:
        self.lose_item_of(self.visits_by_result.get(id(response)), error)

    def lose_item_of(self, visit: Visit | None, error: BaseException | None) -> None:
        """The crawl goes on, but the item's page has failed."""
        self.lost_items += 1
        assert self.crawler.stats is not None
        self.crawler.stats.inc_value("frontier/lost_items")  # a feed may lose one at the very end
        if visit is not None:
            visit.items -= 1
            visit.fail(f"an item was lost: {type(error).__name__}: {error}")

    def stop(self, reason: str) -> None:
        """End the run when the requests in flight have finished. Nothing else may end it early."""
        if self.stop_reason is None:
            self.stop_reason = reason
            self.engine.close(reason)

    def fail(self, error: Exception) -> None:
        """Stop without storing anything more: the last checkpoint is the last sure state."""
        if self.error is None:
            self.error = error
            trace = None if isinstance(error, FrontierError) else error
            logger.error("The frontier has stopped the crawl. %s", error, exc_info=trace)
            self.stop(ERROR)

    def fail_late(self, error: FrontierError) -> None:
        """The crawl has closed. Give ``scrapy crawl`` the exit status 1."""
        logger.error("%s", error)
        # Scrapy raises nothing in such a case, and a script that runs crawls may rely on that.
        if is_run_by_a_command():
            self.error = self.error or error


class CrawlPart:
    """A feature, or a helper of one, with the crawl at hand."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.config = context.config
        self.frontier = context.frontier


class _HasContext(Protocol):
    context: Context


C = TypeVar("C", bound=_HasContext)


def guarded(method: Callable[Concatenate[C, P], T]) -> Callable[Concatenate[C, P], T | None]:
    """Stop the crawl if the method raises. The engine and timers would swallow the error."""

    @wraps(method)
    def call(owner: C, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        context = owner.context
        if context.error is not None or context.is_closed:
            return None
        try:
            return method(owner, *args, **kwargs)
        except DontCloseSpider:
            raise
        except Exception as error:
            context.fail(error)
            return None

    return call

"""Exact budgets of downloads, whoever asks for them: for the job, and for each run."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from scrapy.exceptions import IgnoreRequest
from scrapy.utils.httpobj import urlparse_cached

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.components import check_last
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.model.hooks import PageHandler

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy import Request, Spider

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)

_IDLE = 2.0  # seconds without a request, after which other workers may have this one's share


class RequestBudget(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._spent = "FRONTIER_MAX_REQUESTS"
        self._has_warned = False
        self._last_spent = 0.0
        #: Pages whose callback or pipeline may have been refused a download, such as an image.
        self._cut_short: set[Node] = set()
        check_last(self.context.crawler, self._spend)

    def return_unused(self, *, final: bool) -> None:
        if final or time.monotonic() - self._last_spent > _IDLE:
            self.frontier.backend.return_requests()

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        visit.is_cut_short = visit.node in self._cut_short

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        if visit.node in self._cut_short and self.frontier.backend.durable:
            self.frontier.run_again(visit.node.key)

    def _spend(self, request: Request, spider: Spider | None = None) -> Request | None:
        context, url = self.context, urlparse_cached(request)
        if url.scheme in ("data", "file"):
            return None
        is_allowed = attempt(self._is_allowed, otherwise=None)
        if is_allowed:
            context.stats["frontier/requests"] += 1
            return None
        if is_allowed is not None:  # or else the request only waits for the store
            context.stop(self._spent.lower())
        if context.crawler.settings.getbool("DOWNLOADER_STATS"):  # it has been counted already
            context.stats["downloader/request_count"] -= 1
            context.stats[f"downloader/request_method_count/{request.method}"] -= 1
        if (visit := context.visits.get(request)) is not None:
            visit.is_postponed = True
            return request
        if url.path != "/robots.txt" and context.visits_by_result:
            if not self._cut_short:
                logger.warning(
                    "%s has no room for %s, so an item may be incomplete. "
                    "With a job, the pages in progress run again when the budget is raised.",
                    *(self._spent, request.url),
                )
            self._cut_short.update(visit.node for visit in context.visits_by_result.values())
        raise IgnoreRequest(f"{self._spent} is spent")

    def _is_allowed(self) -> bool:
        backend, self._last_spent = self.frontier.backend, time.monotonic()
        in_all, per_run = self.config.max_requests, self.config.max_requests_per_run
        if per_run and not backend.spend_request_of_run(per_run):
            self._spent = "FRONTIER_MAX_REQUESTS_PER_RUN"
            return False
        if not in_all or backend.spend_request(in_all):
            return True
        if backend.durable and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "FRONTIER_MAX_REQUESTS=%d is spent. It counts all runs of the job, so no later run "
                "will fetch anything until it is raised. For a budget that each run gets afresh, "
                "set FRONTIER_MAX_REQUESTS_PER_RUN instead.",
                in_all,
            )
        return False

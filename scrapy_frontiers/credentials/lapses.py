"""In a continuous crawl, run the start chain again when its login has lapsed."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from scrapy_frontiers import clock
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import (
    FIRST,
    IN_FLIGHT,
    REVISIT,
    UNSTORED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_MOST_START_REQUESTS = 1000
#: A login that has brought no page is not tried again for so many seconds.
_REST = 60.0


class Lapses(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._chain = self.frontier.chain
        self._start_requests: list[tuple[Node, Request]] = []
        #: The origins and paths of the chain's pages.
        self._steps: set[tuple[str, str]] = set()
        #: The pages that were turned away: those to be queued, and those that have been.
        self._turned_away: set[int] = set()
        self._tried: set[int] = set()
        self._is_due, self._next_login = False, 0.0

    def note_start_request(self, node: Node, request: Request) -> None:
        if len(self._start_requests) < _MOST_START_REQUESTS:
            self._start_requests.append((replace(node), request.copy()))

    def shows_lapse(self, visit: Visit, result: object) -> bool:
        """If so, the page is asked for again after a new login."""
        node = visit.node
        if node.depth < self.config.start_chain:
            self._steps.add(split(node.url)[:2])
            return False
        if not self._is_turned_away(visit.request, result):
            if isinstance(result, Response):
                self._tried.discard(node.key)
                self._next_login = 0.0
            return False
        may_log_in = self._is_due or clock.now() >= self._next_login
        if node.key in self._tried or node.flags & UNSTORED or not may_log_in:
            return False
        if not self._is_due:
            logger.info(
                "%s shows that the login has lapsed, so the start chain runs again.", node.url
            )
        self._turned_away.add(node.key)
        self._is_due = self._chain.is_waiting = True
        return True

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        if (node := visit.node).key in self._turned_away:
            self._turned_away.remove(node.key)
            self._tried.add(node.key)
            self.frontier.requeue([node], FIRST | REVISIT if visit.is_revisit else FIRST)

    def tick(self) -> None:
        """A request in flight might spoil the cookies of the login."""
        frontier = self.frontier
        if not self._is_due or frontier.in_flight:
            return
        earlier = frontier.nodes.get([node.key for node, _ in self._start_requests])
        self._is_due = self._chain.is_waiting = False
        if any(node.state in IN_FLIGHT for node in earlier.values()):  # a login is under way
            self._tried.clear()
        else:
            self._chain.repeat()
            self._next_login = clock.now() + _REST
            for first, request in self._start_requests:
                node = replace(first, state=State.PENDING, values=frontier.ranker.seed)
                frontier.admission.queue(node, request.copy(), earlier.get(node.key), is_rerun=True)
        frontier.dispatcher.note_change()
        self.context.engine.wake()

    def _is_turned_away(self, request: Request, result: object) -> bool:
        if isinstance(result, Request):
            return meta.is_redirect(request, result) and split(result.url)[:2] in self._steps
        if not isinstance(result, Response):
            return False
        may_be_form = isinstance(result, HtmlResponse) and b"password" in result.body
        return result.status in (401, 403) or bool(may_be_form and result.css("[type=password]"))

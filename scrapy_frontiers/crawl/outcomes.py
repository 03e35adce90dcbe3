"""Note on each visit how its download, its callback and its items fared."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_frontiers.engine.hooks import watch_closing_callbacks
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.answers import Answer, answer_of
from scrapy_frontiers.model.drops import GuardDrop, Reason
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.relevance.responses import document_of

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import Visit


class Outcomes:
    def __init__(self, context: Context) -> None:
        self._budget = context.frontier.dispatcher.budget
        self._results: dict[Visit, object] = {}
        self._by_result = context.visits_by_result
        context.crawler.signals.connect(self._item_dropped, signals.item_dropped)
        context.crawler.signals.connect(self._spider_error, signals.spider_error)
        watch_closing_callbacks(context.crawler, self._closed_spider)

    def note(self, visit: Visit, result: object) -> None:
        if isinstance(result, Request):
            visit.fail(f"replaced by {result.url}, which was not scheduled")
            return
        self._results[visit] = result
        self._by_result[id(result)] = visit
        if isinstance(result, (Response, Failure)):
            visit.answer = answer_of(result)
        if isinstance(result, Response):
            visit.document, visit.sets_cookie = document_of(result), b"Set-Cookie" in result.headers
            if result.status >= 400:
                visit.fail(f"HTTP status {result.status}")
        elif isinstance(result, Failure):
            self._note_failure(visit, result)

    def refund(self, visit: Visit) -> None:
        """The request was never sent."""
        if visit.is_refundable:
            self._budget.charge(visit.node.host, -1)

    def end(self, visit: Visit) -> None:
        result = self._results.pop(visit, None)
        self._by_result.pop(id(result), None)
        visit.reward = meta.reward(getattr(result, "request", None) or visit.request)

    def _note_failure(self, visit: Visit, failure: Failure) -> None:
        error, message = failure.value, _describe(failure)
        visit.fail(message)
        if isinstance(error, GuardDrop):
            # A duplicate is finished for good. A link that the trap guard dropped may be queued
            # again.
            visit.outcome = State.DONE if error.drop.is_fetched else State.DROPPED
            visit.reason = Reason(error.drop, message)
        if isinstance(error, IgnoreRequest) and visit.started is None:
            self.refund(visit)

    def _item_dropped(self, response: object) -> None:
        if (visit := self._by_result.get(id(response))) is not None:
            visit.items -= 1

    def _spider_error(self, failure: Failure, response: object) -> None:
        if (visit := self._by_result.get(id(response))) is not None:
            visit.fail(_describe(failure))

    def _closed_spider(self, error: CloseSpider, response: object) -> None:
        """The callback did not run to its end.

        A spider usually closes itself because it is blocked.
        """
        if (visit := self._by_result.get(id(response))) is not None:
            visit.fail(f"CloseSpider: {error.reason}")
            if not visit.items:
                visit.answer = Answer.REFUSED


def _describe(failure: Failure) -> str:
    return f"{type(failure.value).__name__}: {failure.getErrorMessage()}"

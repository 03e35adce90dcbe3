"""Keep a suspect from finishing, and then let it finish, fail, or be asked for again."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Protocol

from scrapy_frontiers.blocks.safety import logs_out
from scrapy_frontiers.blocks.signatures import Kind
from scrapy_frontiers.model.answers import REFUSED, Answer
from scrapy_frontiers.model.nodes import FINISHED

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable

    from scrapy import Request

    from scrapy_frontiers.blocks.refused_pages import RefusedPages
    from scrapy_frontiers.blocks.suspicion import Suspect
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import Visit

#: The most times that one page is asked for again. A server that answers only the probes would
#: otherwise keep the crawl going for ever.
_MOST_TRIES = 5


class Submit(Protocol):
    def __call__(self, visit: Visit, *, final: bool) -> None: ...


class HeldResponses:
    def __init__(self, context: Context, submit: Submit, refused: RefusedPages) -> None:
        self._context, self._frontier, self._submit = context, context.frontier, submit
        self._tries: Counter[int] = Counter()
        self._refused = refused
        #: By key, the requests that go back to the queue once their page has finished.
        self._to_queue: dict[int, Request] = {}

    def hold(self, suspect: Suspect, visit: Visit) -> None:
        """Its links go on at once, since other pages may wait for them."""
        suspect.held = visit
        self._frontier.withhold(+1)
        if visit.unranked:
            self._submit(visit, final=False)

    def clear(self, suspects: Iterable[Suspect]) -> None:
        for visit in filter(None, map(self._take, suspects)):
            self._submit(visit, final=True)

    def refuse(self, suspects: Iterable[Suspect], *, keeps_place: bool) -> None:
        """They fail. With ``keeps_place``, a job has them in its queue for the next run."""
        for suspect in suspects:
            self._context.stats["frontier/refused"] += 1
            if keeps_place and self._frontier.backend.durable and self._may_ask_again(suspect):
                self._queue_again(suspect)
            elif suspect.held is not None and not keeps_place:
                self._refused.note_host(suspect.node.host)
            if (visit := self._take(suspect)) is not None:
                visit.fail(f"{REFUSED}{suspect.signature}")
                visit.answer = Answer.REFUSED
                self._submit(visit, final=True)

    def ask_again(self, suspects: Collection[Suspect]) -> None:
        redirects = {each.node.key for each in suspects if each.signature.kind is Kind.REDIRECT}
        for suspect in suspects:
            # The block's own page, to which it sent another request, is of no further use.
            if suspect.node.parent in redirects or not self._may_ask_again(suspect):
                self.refuse([suspect], keeps_place=False)
                continue
            self._context.stats["frontier/refused"] += 1
            if (visit := self._take(suspect)) is None:
                self._queue_again(suspect)
            else:
                for handler in visit.handlers:
                    handler.abandoned(visit)
                self._frontier.retry(visit, _afresh(visit.request))
                self._frontier.env.admitted(stored=True)
        self._frontier.dispatcher.note_change()
        self._context.engine.wake()

    def queue_if_due(self, key: int) -> None:
        """Queue a page that was found to be refused after it had finished, as a redirect is."""
        if key in self._to_queue:
            node = self._frontier.nodes.find(key)
            if node is not None and node.state in FINISHED:
                self._frontier.skipped.keep_request(node, _afresh(self._to_queue.pop(key)))
                self._frontier.skipped.release(node)

    def queue_all_due(self) -> None:
        for key in list(self._to_queue):
            self.queue_if_due(key)

    def _may_ask_again(self, suspect: Suspect) -> bool:
        self._tries[suspect.node.key] += 1
        is_wanted = not (suspect.is_retried or logs_out(suspect.request.url))
        return is_wanted and self._tries[suspect.node.key] <= _MOST_TRIES

    def _queue_again(self, suspect: Suspect) -> None:
        self._to_queue[suspect.node.key] = suspect.request
        if suspect.held is None:
            self.queue_if_due(suspect.node.key)

    def _take(self, suspect: Suspect) -> Visit | None:
        visit, suspect.held = suspect.held, None
        if visit is not None:
            self._frontier.withhold(-1)
        return visit


def _afresh(request: Request) -> Request:
    """A copy of the request whose count of retries begins again."""
    meta = {key: value for key, value in request.meta.items() if key != "retry_times"}
    return request.replace(meta=meta)

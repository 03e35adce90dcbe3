"""Score pages, in a thread if the scorer is slow, and pass them to the frontier in order."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit
    from scrapy_frontiers.relevance.assessor import Assessor

_MAX_WAITING_LINKS = 200


class _Entry(NamedTuple):
    visit: Visit
    page: Page
    links: list[DiscoveredLink]
    is_final: bool
    scoring: Future[None] | None
    size: int


class ScoringQueue:
    def __init__(self, assessor: Assessor, frontier: Frontier) -> None:
        self._assessor = assessor
        self._frontier = frontier
        self._thread = ThreadPoolExecutor(1, "frontier-scorer") if assessor.blocking else None
        self._queue: deque[_Entry] = deque()
        self._links = 0
        #: While set, no page is passed on.
        self.is_paused = False

    def __bool__(self) -> bool:
        return bool(self._queue)

    @property
    def is_full(self) -> bool:
        """Whether the next request should wait, because the best link may be in here."""
        return self._links > _MAX_WAITING_LINKS

    def submit(self, visit: Visit, *, final: bool) -> None:
        """The whole page or, if it is slow, the links that it has yielded so far."""
        page, links = visit.take_page(final=final)
        scoring = None
        if self._thread is None:
            self._assessor.assess(page)
        else:
            self._assessor.read(page)
            scoring = self._thread.submit(self._assessor.assess, page)
        size = 10 + sum(link.is_open for link in links) if scoring or self.is_paused else 0
        self._links += size
        self._queue.append(_Entry(visit, page, links, final, scoring, size))
        if self._frontier.backend.shared:
            self._frontier.prefetch(visit, links)

    def drain(self, *, wait: bool = False) -> None:
        while self._queue and not self.is_paused:
            visit, page, links, is_final, scoring, size = self._queue[0]
            if scoring is not None:
                if not (wait or scoring.done()):
                    return
                scoring.result()
            self._queue.popleft()
            self._links -= size
            if is_final:
                self._frontier.finish(visit, page, links)
            else:
                with self._frontier.backend.yielded_by(visit.node):
                    self._frontier.admission.rank(visit, page, links, final=False)

    def close(self) -> None:
        if self._thread is not None:
            self._thread.shutdown(cancel_futures=True)

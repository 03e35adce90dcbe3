"""The entry to cookies, tokens and logins."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy.utils.python import global_object_name

from scrapy_frontiers import clock
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.credentials.cookies import Cookies
from scrapy_frontiers.credentials.lapses import Lapses
from scrapy_frontiers.credentials.retracing import remember_sources, retrace
from scrapy_frontiers.credentials.tokens import MissingSecret, Tokens, without_secrets
from scrapy_frontiers.engine.cookies import cookie_jars, unreadable_cookie_middlewares
from scrapy_frontiers.errors import UnrestorableError
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.hooks import Action, Decision, Feature, PageHandler
from scrapy_frontiers.model.nodes import CHAIN, REVISIT, UNSTORED, Node, PageRecord, State
from scrapy_frontiers.model.private import Place, private_values

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy import Request

    from scrapy_frontiers.frontier.backend import Nodes
    from scrapy_frontiers.jobs.feature import Job
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)

#: For so many seconds, a resumed job's queue waits for start requests that may bring new tokens.
_PATIENCE = 5.0


class Credentials(CrawlPart, Feature, PageHandler):
    def __init__(self, context: Context, job: Job | None) -> None:
        super().__init__(context)
        self._job, self._chain = job, self.frontier.chain
        jars = cookie_jars(context.crawler) if job else None
        self._cookies = Cookies(context, jars) if jars is not None else None
        self._tokens = Tokens(self.frontier.metadata, self._renewed)
        has_login = self.config.continuous and self.config.start_chain
        self._lapses = Lapses(context) if has_login else None
        self._awaited: set[int] = set()
        self._awaited_until = 0.0
        self._has_warned = False

    def start(self, *, is_new_pass: bool) -> None:
        metadata, job = self.frontier.metadata, self._job
        if is_new_pass and metadata.shared(""):  # the last one was killed as it ended
            metadata.forget_shared()
            self.frontier.backend.commit()
        if job and job.round.is_sequel and not (self.context.revisits or metadata.shared("")):
            retrace(self.frontier)
        self._tokens.start()
        if self._cookies:
            self._cookies.start()
        self._awaited, self._awaited_until = self._tokens.start_requests(), clock.now() + _PATIENCE
        self._chain.is_waiting = bool(self._awaited)
        for middleware in unreadable_cookie_middlewares(self.context.crawler) if job else ():
            logger.warning(
                "The job cannot read the cookies of %s, so it neither keeps nor shares them. To "
                "log in again on each resume and each worker, set FRONTIER_START_CHAIN.",
                global_object_name(type(middleware)),
            )

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        if not is_seed:
            return
        self._tokens.note(request.url, private_values(request), node.key, None, is_repeat=True)
        if self._lapses:
            self._lapses.note_start_request(node, request)
        if self._awaited == {node.key}:
            self.start_requests_ended()
        self._awaited.discard(node.key)

    def start_requests_ended(self) -> None:
        if self._awaited:
            self._awaited, self._chain.is_waiting = set(), False
            self.frontier.dispatcher.note_change()
            self.context.engine.wake()

    def visit(self, visit: Visit) -> Iterator[PageHandler]:
        node = visit.node
        yield from filter(None, (self._cookies, self._lapses))
        if self.context.revisits or node.flags & CHAIN:
            yield self
        if node.key in self._chain.repeated and self._job and self._job.round.is_sequel:
            yield _OnlyForCredentials()
        if private_values(visit.request):
            yield from self._refresh(visit)

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if found := private_values(request):
            visit.has_private_link = True
            is_repeat = bool(visit.node.flags & CHAIN)
            self._tokens.note(request.url, found, link.key, visit.node.key, is_repeat=is_repeat)

    def shows_lapse(self, visit: Visit, result: object) -> bool:
        return self._lapses is not None and self._lapses.shows_lapse(visit, result)

    def admitting_early(self, visit: Visit) -> None:
        """Another worker may take the page's links before the page is done."""
        if self._cookies:
            self._cookies.store_for(visit)

    def tick(self) -> None:
        if clock.now() > self._awaited_until:
            self.start_requests_ended()
        if self._lapses:
            self._lapses.tick()

    def checkpoint(self, *, final: bool) -> None:
        if self._cookies:
            self._cookies.checkpoint(final=final)

    def forget(self) -> bool:
        """The round has ended. Return whether the job has held any credentials."""
        frontier = self.frontier
        if not frontier.metadata.shared(""):
            return False
        for nodes in frontier.nodes.scan(set(State)) if self._tokens.has_secrets else ():
            for node in (each for each in nodes if not each.flags & UNSTORED):
                with suppress(UnrestorableError):
                    request = frontier.nodes.request(node)
                    if (public := without_secrets(request)) is not request:
                        frontier.nodes.set_request(node, public)
            if frontier.backend.shared:  # keeps the batch small
                frontier.backend.commit()
        of_cookies = self._cookies.sources() if self._cookies else set()
        remember_sources(frontier, of_cookies | self._tokens.sources())
        frontier.metadata.forget_shared()
        return True

    def _refresh(self, visit: Visit) -> Iterator[PageHandler]:
        node = visit.node
        try:
            request = self._tokens.refresh(visit.request, is_old=bool(node.flags & REVISIT))
        except MissingSecret as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning("%s is not asked for: %s. No more will be shown.", node.url, error)
            visit.fail(str(error))
            yield _Unsendable()
            return
        if not node.flags & REVISIT:
            self._tokens.note(request.url, private_values(request), node.key, node.parent)
        visit.request = request
        is_kept = self._job and not (self.config.continuous or node.flags & UNSTORED)
        if is_kept and (public := without_secrets(request)) is not request:
            yield _Removing(self.frontier.nodes, public)

    def _renewed(self, place: Place, old: str, new: str) -> None:
        if place.part == "cookie" and self._cookies:
            self._cookies.renew(place.name, old, new)


class _Removing(PageHandler):
    """Takes the secrets out of a stored request once that is done."""

    def __init__(self, nodes: Nodes, public: Request) -> None:
        self._nodes, self._public = nodes, public

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        is_over = visit.outcome is State.DONE or visit.answer is Answer.GONE
        if is_over and not (visit.has_unstored_link or visit.is_cut_short):
            self._nodes.set_request(visit.node, self._public)


class _Unsendable(PageHandler):
    def skip(self, visit: Visit) -> Decision:
        return Decision(Action.IGNORE, "no credentials")


class _OnlyForCredentials(PageHandler):
    """The round before has had the page's items."""

    def item(self, visit: Visit, item: object) -> bool:
        return False

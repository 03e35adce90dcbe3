"""Give the URLs of sitemaps and of ``scrapy frontier add`` the spider's own kind of request."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.hooks import Action, Decision, PageHandler
from scrapy_frontiers.model.nodes import (
    ADDED,
    EXEMPT,
    INFERRED,
    REDIRECTED,
    UNFILTERED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.patterns.globs import kind_of
from scrapy_frontiers.sitemaps.examples import ExampleRequests, Obstacle

if TYPE_CHECKING:
    from scrapy.http.request import CallbackT

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 10


class Inference(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._examples = ExampleRequests(context.spider)
        self._has_read_job = not self.frontier.backend.durable
        #: Whether each new link is noted as an example. Until that is needed, the job's stored
        #: requests serve.
        self.is_watching = self.config.sitemaps
        self._inferred: set[Node] = set()
        self._warned: set[object] = set()

    @property
    def examples(self) -> ExampleRequests:
        if not self._has_read_job:
            self._examples.read_job(self.frontier.nodes)
            self._has_read_job = self.is_watching = True
        return self._examples

    def expect_more(self) -> None:
        """Other workers have made requests since the job was read."""
        self._has_read_job &= not self.frontier.backend.shared

    def users_callback(self, visit: Visit) -> CallbackT | None:
        return None if visit.node in self._inferred else visit.request.callback

    def note_root(self, node: Node, request: Request) -> None:
        if self.is_watching and not (node.flags & ADDED or meta.SITEMAP in request.meta):
            self._examples.note(request.url, request)
            if node.flags & UNFILTERED:
                self._examples.unfiltered.add(node.page)

    def note_redirect(self, node: Node, request: Request) -> None:
        if self.is_watching and node.flags & REDIRECTED and not node.flags & ADDED:
            self._examples.note(request.url, request, is_redirect=True)

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if link.flags & UNFILTERED:
            self._examples.unfiltered.add(link.page_key)
        if link.is_open:
            self._examples.note(request.url, request)

    def complete(self, visit: Visit) -> PageHandler | None:
        """Give a bare URL the spider's request. Return a handler if its page needs one."""
        node, bare = visit.node, visit.request
        if not node.flags & (ADDED | INFERRED) or bare.callback or bare.meta:
            return None
        found = attempt(lambda: self.examples.request_for(node.url), otherwise=None)
        if isinstance(found, Request):
            visit.request = found
            self._inferred.add(node)
            return _InferredPage(self.frontier, self._inferred)
        if found is None:
            visit.fail("the store was away when its callback was to be chosen")
            return _SkippedPage(Decision(Action.IGNORE, "no callback"))
        if not node.flags & ADDED:
            return _SkippedPage(Decision.hold(Drop.UNLINKED))
        if found is not Obstacle.UNLIKE and self._is_news((kind_of(node.url), found)):
            logger.warning(
                "Added URLs such as %s go to the default callback, since %s. To choose one, give "
                "scrapy frontier add the option --callback.",
                *(node.url, found.value),
            )
        return None

    def _is_news(self, subject: object) -> bool:
        is_new = subject not in self._warned and len(self._warned) < _MOST_WARNINGS
        if is_new:
            self._warned.add(subject)
        return is_new


class _InferredPage(PageHandler):
    def __init__(self, frontier: Frontier, in_progress: set[Node]) -> None:
        self._nodes, self._in_progress = frontier.nodes, in_progress

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        """The spider's own request would be the same, so it need not run after this one."""
        node = visit.node
        self._in_progress.remove(node)
        if node.flags & ADDED and node.state is State.DONE:
            node.flags = (node.flags & ~ADDED) | INFERRED | EXEMPT
            self._nodes.move(node, node.state, node.score)


class _SkippedPage(PageHandler):
    def __init__(self, decision: Decision) -> None:
        self._decision = decision

    def skip(self, visit: Visit) -> Decision:
        return self._decision

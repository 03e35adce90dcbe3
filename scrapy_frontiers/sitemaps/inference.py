"""Give the URLs of sitemaps and of ``scrapy frontier add`` the spider's own kind of request."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.frontier.extension import Extension
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop, Reason, drop_of
from scrapy_frontiers.model.nodes import (
    ADDED,
    EXEMPT,
    INFERRED,
    REDIRECTED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.patterns.globs import kind_of
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.sitemaps.examples import ExampleRequests, Obstacle
from scrapy_frontiers.strategies.algorithm import Graph, PeriodicTask

if TYPE_CHECKING:
    from scrapy.http.request import CallbackT

    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 10


class Inference(CrawlExtension):
    """A sitemap's URL waits as a dropped node, so that a link of the spider's can replace it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._examples = ExampleRequests(context.spider)
        self._has_read_job = not self.frontier.backend.durable
        #: Whether each new link is noted as an example. Until that is needed, the job's stored
        #: requests serve.
        self._is_watching = self.config.sitemaps
        self.may_have_unlinked = self.config.sitemaps
        self._inferred: set[Node] = set()
        self._obstacles: dict[tuple[str, Obstacle], tuple[int, str]] = {}
        self._warned: set[object] = set()
        if self.config.sitemaps:
            self.frontier.ranker.add_task(PeriodicTask(self._queue_records))

    async def start(self) -> None:
        self.may_have_unlinked |= any(
            counts.dropped.get(Drop.UNLINKED.value)
            for _, counts in self.context.tracker.site_stats.pattern_counts()
        )

    @property
    def examples(self) -> ExampleRequests:
        if not self._has_read_job:
            self._examples.read_job(self.frontier.nodes)
            self._has_read_job = self._is_watching = True
        return self._examples

    def users_callback(self, visit: Visit) -> CallbackT | None:
        return None if visit.node in self._inferred else visit.request.callback

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        if self._is_watching and not (node.flags & ADDED or meta.SITEMAP in request.meta):
            self._examples.note(request.url, request)

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if self._is_watching and link.is_open:
            self._examples.note(request.url, request)

    def admitted(self, node: Node, request: Request) -> None:
        if self._is_watching and node.flags & (REDIRECTED | ADDED) == REDIRECTED:
            self._examples.note(request.url, request, is_redirect=True)

    def before_request(self, visit: Visit) -> bool:
        node, bare = visit.node, visit.request
        if not node.flags & (ADDED | INFERRED) or bare.callback or bare.meta:
            return True
        try:
            request = self.examples.request_for(node.url)
        except UnavailableError:
            visit.fail("the store was away when its callback was to be chosen")
            return False
        if isinstance(request, Request):
            visit.request = request
            self._inferred.add(node)
        elif not node.flags & ADDED:
            visit.outcome, visit.reason = State.DROPPED, Reason(Drop.UNLINKED)
            self.context.tracker.change_drops(outline(node.url), Drop.UNLINKED, +1, node.url[:500])
            return False
        elif request is not Obstacle.UNLIKE and self._is_news((kind_of(node.url), request)):
            logger.warning(
                "Added URLs such as %s go to the default callback, since %s. To choose one, give "
                "scrapy frontier add the option --callback.",
                *(node.url, request.value),
            )
        return True

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        """The spider's own request would be the same, so it need not run after this one."""
        if (node := visit.node) in self._inferred:
            self._inferred.remove(node)
            if node.flags & ADDED and node.state is State.DONE:
                node.flags = node.flags & ~ADDED | INFERRED | EXEMPT
                self.frontier.nodes.move(node, node.state, node.score)

    def refill(self) -> bool:
        if not self.may_have_unlinked or self.frontier.dispatcher.budget.spent:
            return False
        self._has_read_job &= not self.frontier.backend.shared  # other workers have asked for more
        counts, examples, queued = Counter[tuple[str, Obstacle]](), {}, 0
        try:
            for node in (node for nodes in self._unlinked() for node in nodes):
                if isinstance(request := self.examples.request_for(node.url), Request):
                    queued += self._queue(node)
                else:
                    counts[
                        group := (
                            str(self.context.tracker.site_stats.pattern_of(node.url)),
                            request,
                        )
                    ] += 1
                    examples[group] = node.url
        except UnavailableError:
            return True
        self._obstacles = {group: (count, examples[group]) for group, count in counts.most_common()}
        return queued > 0

    def close(self, reason: str) -> None:
        doubts = [row for row in self._obstacles.items() if row[0][1] is not Obstacle.UNLIKE]
        for (pattern, obstacle), (count, example) in doubts[:_MOST_WARNINGS]:
            logger.warning(
                "A sitemap lists %d more URLs like %s, such as %s. They are not fetched, since %s.",
                *(count, pattern, example, obstacle.value),
            )
        if unlike := sum(
            n for (_, why), (n, _) in self._obstacles.items() if why is Obstacle.UNLIKE
        ):
            logger.info(
                "%d URLs of sitemaps are not fetched, since %s.", unlike, Obstacle.UNLIKE.value
            )

    def _queue_records(self, graph: Graph) -> Iterator[int]:
        """Those of a pattern that has brought items need not wait until the queue is empty."""
        site_stats = self.context.tracker.site_stats
        for nodes in self._unlinked():
            for node in nodes:
                pattern = site_stats.pattern_of(node.url)
                is_record = site_stats.host(pattern.host).model[pattern].items > 0
                if is_record and isinstance(self.examples.request_for(node.url), Request):
                    self._queue(node)
            yield len(nodes) + 100

    def _unlinked(self) -> Iterator[list[Node]]:
        is_skipped = self.frontier.extensions.any
        for nodes in self.frontier.nodes.scan({State.DROPPED}):
            yield [
                node
                for node in nodes
                if drop_of(node) is Drop.UNLINKED
                and (
                    node.flags & EXEMPT
                    or not is_skipped(Extension.skips, node.url, is_from_items=False)
                )
            ]

    def _queue(self, node: Node) -> bool:
        self.context.stats["frontier/sitemaps/queued"] += 1
        return self.frontier.admission.release(node)

    def _is_news(self, subject: object) -> bool:
        is_new = subject not in self._warned and len(self._warned) < _MOST_WARNINGS
        if is_new:
            self._warned.add(subject)
        return is_new

"""The URLs that only a sitemap lists. Each is held, so that the spider's link can replace it."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.nodes import (
    ADDED,
    EXEMPT,
    INFERRED,
    Node,
    State,
)
from scrapy_frontiers.patterns.outlines import outline
from scrapy_frontiers.sitemaps.examples import Obstacle
from scrapy_frontiers.strategies.algorithm import Graph, PeriodicTask

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.plans.feature import Plans
    from scrapy_frontiers.sitemaps.inference import Inference


from scrapy_frontiers.model.nodes import UNSEEN, UNSTORED

logger = logging.getLogger(__name__)

_MOST_WARNINGS = 10


class UnlinkedUrls(CrawlPart):
    def __init__(self, context: Context, inference: Inference, plans: Plans | None) -> None:
        super().__init__(context)
        self._inference, self._plans = inference, plans
        self._site_stats = context.tracker.site_stats
        self._may_have_any, self._has_more = self.config.sitemaps, False
        self._of_plan: list[str] = []
        #: By pattern and obstacle, how many URLs are not fetched, and one of them.
        self._left_out: dict[tuple[str, Obstacle], tuple[int, str]] = {}
        if self.config.sitemaps:
            self.frontier.ranker.add_task(PeriodicTask(self._queue_records))

    def look_in_job(self) -> None:
        rows = self._site_stats.pattern_counts()
        following = self._plans.following if self._plans else None
        self._of_plan = sorted(following.plan.urls) if following and following.is_followed else []
        self._inference.is_watching |= bool(self._of_plan)
        self._may_have_any |= any(counts.dropped.get(Drop.UNLINKED.value) for _, counts in rows)

    def add(self, url: str, key: int, sitemap: Node | None, earlier: Node | None) -> None:
        frontier = self.frontier
        if not _is_free(earlier) or frontier.filter.rule_against(url):
            return
        flags = INFERRED | EXEMPT if sitemap and sitemap.flags & ADDED else INFERRED
        node = Node(key, key, url, flags=flags, depth=1, parent=sitemap.key if sitemap else None)
        if earlier is not None:
            node.history = earlier.history
            frontier.nodes.remove(earlier)
        frontier.skipped.hold(node, Request(url), Drop.UNLINKED)
        self.context.tracker.change_drops(outline(url), Drop.UNLINKED, +1, url[:500])
        self._may_have_any = True

    def queue_the_rest(self) -> bool:
        """Those that the spider might have asked for with ``dont_filter`` go last of all."""
        return self._has_more and self.queue_all(is_last=True)

    def queue_all(self, *, is_last: bool = False) -> bool:
        """Queue those for which the spider's request is known. Return whether there were any."""
        self._has_more = False
        if self._of_plan and self._add_those_of_plan():
            return True
        if not self._may_have_any or self.frontier.dispatcher.budget.spent:
            return False
        self._inference.expect_more()
        sizes, examples, queued = Counter[tuple[str, Obstacle]](), {}, 0
        for node in (node for nodes in self._scan() for node in nodes):
            if node.page in self._inference.examples.unfiltered:
                self.frontier.env.replaced(node, None)
                self.frontier.nodes.remove(node)
            elif not is_last and self._inference.examples.may_be_repeated(node.url):
                self._has_more = True
            elif isinstance(found := self._inference.examples.request_for(node.url), Request):
                queued += self._queue(node)
            else:
                group = str(self._site_stats.pattern_of(node.url)), found
                sizes[group] += 1
                examples[group] = node.url
        self._left_out = {group: (size, examples[group]) for group, size in sizes.most_common()}
        return queued > 0

    def report(self) -> None:
        unlike, warnings = 0, 0
        for (pattern, obstacle), (count, example) in self._left_out.items():
            if obstacle is Obstacle.UNLIKE:
                unlike += count
            elif (warnings := warnings + 1) <= _MOST_WARNINGS:
                logger.warning(
                    "A sitemap or the plan lists %d more URLs like %s, such as %s. They are not "
                    "fetched, since %s.",
                    *(count, pattern, example, obstacle.value),
                )
        if unlike:
            logger.info(
                "%d URLs of sitemaps are not fetched, since %s.", unlike, Obstacle.UNLIKE.value
            )

    def _add_those_of_plan(self) -> bool:
        """Return whether any is in the queue now, since the job has its request."""
        urls, self._of_plan, released = self._of_plan, [], 0
        for url in urls:
            node = self.frontier.nodes.find(key := self.context.page_key(Request(url)))
            if node is not None and node.state in UNSEEN and not _is_free(node):
                released += self.frontier.skipped.release(node)
            else:
                self.add(url, key, None, node)
        return released > 0

    def _queue_records(self, graph: Graph) -> Iterator[int]:
        """Those of a pattern that has brought items need not wait until the queue is empty."""
        for nodes in self._scan():
            for node in nodes:
                pattern = self._site_stats.pattern_of(node.url)
                is_record = self._site_stats.host(pattern.host).model[pattern].items > 0
                examples = self._inference.examples
                is_due = is_record and not examples.may_be_repeated(node.url)
                if is_due and isinstance(examples.request_for(node.url), Request):
                    self._queue(node)
            yield len(nodes) + 100

    def _scan(self) -> Iterator[list[Node]]:
        for nodes in self.frontier.skipped.scan({Drop.UNLINKED}):
            yield [node for node in nodes if node.flags & EXEMPT or not self._is_skipped(node)]

    def _is_skipped(self, node: Node) -> bool:
        return self._plans is not None and self._plans.following.skips(
            node.url, is_from_items=False
        )

    def _queue(self, node: Node) -> bool:
        self.context.stats["frontier/sitemaps/queued"] += 1
        return self.frontier.skipped.release(node)


def _is_free(node: Node | None) -> bool:
    """Whether the job has no request for the URL, as after it has forgotten the page."""
    return node is None or (
        node.state is State.DROPPED and not node.reason and bool(node.flags & UNSTORED)
    )

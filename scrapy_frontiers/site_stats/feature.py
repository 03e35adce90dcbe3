"""Enter each page in the site's statistics, in the page's own transaction."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.answers import REFUSED, Answer
from scrapy_frontiers.model.drops import Reason, drop_of
from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.model.nodes import (
    ADDED,
    CONFIRMED,
    INFERRED,
    RERUN,
    REVISIT,
    SAMPLE,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.patterns.outlines import Pattern, outline
from scrapy_frontiers.site_stats.page_notes import NOTES, PageNote
from scrapy_frontiers.site_stats.storage import SiteStatsStorage
from scrapy_frontiers.site_stats.tracker import COUNTED_EACH_TIME, Step, Tracker, outline_of

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Iterable

    from scrapy import Request

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.visits import Visit

_NO_NOTE = PageNote()


class Statistics(Feature, PageHandler):
    def __init__(self, frontier: Frontier, tracker: Tracker, stats: Counter[str]) -> None:
        self._frontier, self._tracker, self._stats = frontier, tracker, stats
        self._storage: SiteStatsStorage | None = None
        if frontier.backend.durable:
            self._storage = SiteStatsStorage(tracker.site_stats, frontier.backend)
            tracker.keep_in(self._storage)

    def queued(self, node: Node, request: Request) -> None:
        self._tracker.note_pending(_pattern_of(node, request), +1)

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return (self,)

    def tick(self) -> None:
        if self._storage is not None:
            self._storage.keep_up(is_leader=self._frontier.ranker.is_leader)

    def checkpoint(self, *, final: bool) -> None:
        self._tracker.flush()
        if self._storage is not None:
            self._storage.save(final=final)

    def downloaded(self, visit: Visit, result: object) -> bool:
        self._tracker.note_response(visit.request, result)
        return True

    def admitting_early(self, visit: Visit) -> None:
        """The page's links are queued before it has finished."""
        if not (visit.items or visit.is_revisit):
            self._tracker.note_early_links(visit.request, len(visit.unranked))

    def count_items(self, visit: Visit) -> None:
        """The callback and the pipelines are through, and the page is about to be scored."""
        links = [*visit.queued, *(link.url for link in visit.unranked)]
        self._tracker.observe(visit.request).links = links
        outcome = self._tracker.end_callback(visit.request)
        visit.repeated_items = 0 if visit.is_revisit else outcome.items - outcome.new_items
        self._stats["frontier/items/new"] += outcome.new_items
        self._stats["frontier/items/repeated"] += outcome.items - outcome.new_items

    def abandoned(self, visit: Visit) -> None:
        self._tracker.forget(visit.request)

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        tracker, request, config = self._tracker, visit.request, self._frontier.config
        observation = tracker.observe(request)
        observation.links, outcome = visit.queued, observation.outcome
        outcome.is_relevant = record is not None and record.is_relevant(config.relevance_threshold)
        outcome.is_answer = visit.answer is not Answer.REFUSED
        self._leave_queue(visit)
        # Items that the change filter has kept back are still the page's.
        if record is not None and (self._storage or config.plan) and not visit.has_same_items:
            if observation.note != _NO_NOTE:
                NOTES.set(self._frontier.metadata, visit.node.key, observation.note)
            elif visit.is_revisit:
                NOTES.delete(self._frontier.metadata, visit.node.key)
        is_sent = visit.started is not None or visit.outcome is State.DONE
        if is_sent and visit.outcome is not State.DROPPED and not visit.is_revisit:
            tracker.finish(request, _step_of(visit.node), self._find)
        else:
            tracker.forget(request)

    def _leave_queue(self, visit: Visit) -> None:
        """Take the request out of the counts of pending ones.

        One that had failed or been dropped was counted as that instead.
        """
        node, pattern = visit.node, _pattern_of(visit.node, visit.request)
        if visit.reason and visit.reason.message.startswith(REFUSED):
            self._tracker.note_refused(pattern, +1)
        if node.reason:
            _take_back(self._tracker, node, pattern)
        elif not node.flags & (REVISIT | RERUN | CONFIRMED):
            self._tracker.note_pending(pattern, -1)

    def _find(self, key: int) -> Step | None:
        node = self._frontier.nodes.find(key)
        return None if node is None else _step_of(node)


def uncount(tracker: Tracker, node: Node, request: Request | None) -> None:
    """A node that is not queued leaves the job, or gives way to another."""
    if drop_of(node) in COUNTED_EACH_TIME or _was_refused(node):
        _take_back(tracker, node, _pattern_of(node, request))


def _take_back(tracker: Tracker, node: Node, pattern: Pattern) -> None:
    """Undo the count of the node's earlier refusal or drop."""
    if _was_refused(node):
        tracker.note_refused(pattern, -1)
    elif drop := Reason.unpack(node.reason).drop:
        tracker.change_drops(pattern, drop, -1)


def _was_refused(node: Node) -> bool:
    return (node.reason or "").startswith(REFUSED)


def _pattern_of(node: Node, request: Request | None) -> Pattern:
    """As it was counted when it joined the queue, or was dropped."""
    if request is None or node.flags & (INFERRED | ADDED):
        return outline(node.url)
    return outline_of(request)


def _step_of(node: Node) -> Step:
    return Step(node.key, node.url, node.parent, bool(node.flags & SAMPLE))

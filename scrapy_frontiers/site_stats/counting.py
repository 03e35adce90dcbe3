"""Enter each page in the site's statistics, in the page's own transaction."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.model.answers import REFUSED, Answer
from scrapy_frontiers.model.drops import Drop, Reason, drop_of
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
from scrapy_frontiers.site_stats.page_notes import PageNote, write_note
from scrapy_frontiers.site_stats.storage import SiteStatsStorage
from scrapy_frontiers.site_stats.tracker import Step, outline_of

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit


_COUNTED_EACH_TIME = {drop for drop in Drop if drop.is_audited} | {Drop.PLAN, Drop.UNLINKED}


class Counting(CrawlExtension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tracker = context.tracker
        #: By the key of a page in progress, the URLs of its new links.
        self._links: defaultdict[int, list[str]] = defaultdict(list)
        self._storage: SiteStatsStorage | None = None
        if self.frontier.backend.durable:
            self._storage = SiteStatsStorage(self._tracker.site_stats, self.frontier.metadata)
            self._tracker.keep_in(self._storage)

    def admitted(self, node: Node, request: Request) -> None:
        self._tracker.note_pending(_pattern_of(node, request), +1)
        if node.parent is not None:
            self._links[node.parent].append(node.url)

    def replaced(self, node: Node, request: Request | None) -> None:
        if drop_of(node) in _COUNTED_EACH_TIME or str(node.reason).startswith(REFUSED):
            self._take_back(node, _pattern_of(node, request))

    def forgotten(self, node: Node) -> None:
        write_note(self.frontier.metadata, node.key, None)

    def downloaded(self, visit: Visit, result: object) -> bool:
        self._tracker.note_response(visit.request, result)
        return True

    def page_ended(self, visit: Visit) -> None:
        links = [*self._links.get(visit.node.key, ()), *(link.url for link in visit.unranked)]
        self._tracker.observe(visit.request).links = links
        outcome = self._tracker.end_callback(visit.request)
        visit.repeated_items = 0 if _is_revisit(visit) else outcome.items - outcome.new_items
        self.context.stats["frontier/items/new"] += outcome.new_items
        self.context.stats["frontier/items/repeated"] += outcome.items - outcome.new_items

    def abandoned(self, visit: Visit) -> None:
        self._tracker.forget(visit.request)

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        tracker, request = self._tracker, visit.request
        observation, threshold = tracker.observe(request), self.config.relevance_threshold
        observation.links = self._links.pop(visit.node.key, [])
        observation.outcome.is_relevant = record is not None and record.is_relevant(threshold)
        observation.outcome.is_answer = visit.answer is not Answer.REFUSED
        self._leave_queue(visit)
        if record is not None and (self._storage or self.config.plan):
            note = observation.note
            if note != PageNote() or _is_revisit(visit):
                write_note(
                    self.frontier.metadata, visit.node.key, None if note == PageNote() else note
                )
        is_sent = visit.started is not None or visit.outcome is State.DONE
        if is_sent and visit.outcome is not State.DROPPED and not _is_revisit(visit):
            tracker.finish(request, _step_of(visit.node), self._find)
        else:
            tracker.forget(request)

    def checkpoint(self, *, final: bool) -> None:
        self._tracker.flush()
        if self._storage is not None:
            self._storage.save(final=final, is_leader=self.frontier.ranker.is_leader)

    def _leave_queue(self, visit: Visit) -> None:
        """Take the request out of the counts of pending ones.

        One that had failed or been dropped was counted as that instead.
        """
        node, pattern = visit.node, _pattern_of(visit.node, visit.request)
        if str(visit.reason and visit.reason.message).startswith(REFUSED):
            self._tracker.note_refused(pattern, +1)
        if node.reason:
            self._take_back(node, pattern)
        elif not node.flags & (REVISIT | RERUN | CONFIRMED):
            self._tracker.note_pending(pattern, -1)

    def _take_back(self, node: Node, pattern: Pattern) -> None:
        """Undo the count of the node's earlier refusal or drop."""
        if str(node.reason).startswith(REFUSED):
            self._tracker.note_refused(pattern, -1)
        elif drop := Reason.unpack(node.reason).drop:
            self._tracker.change_drops(pattern, drop, -1)

    def _find(self, key: int) -> Step | None:
        node = self.frontier.nodes.find(key)
        return None if node is None else _step_of(node)


def _pattern_of(node: Node, request: Request | None) -> Pattern:
    """As it was counted when it joined the queue, or was dropped."""
    return (
        outline(node.url)
        if request is None or node.flags & (INFERRED | ADDED)
        else outline_of(request)
    )


def _step_of(node: Node) -> Step:
    return Step(node.key, node.url, node.parent, bool(node.flags & SAMPLE))


def _is_revisit(visit: Visit) -> bool:
    """It is expected to bring the items that it brought before."""
    return bool(visit.node.history or visit.node.flags & RERUN)

"""Enter each page in the ledger of yields, in the page's own transaction."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from scrapy import Request

from scrapy_frontiers.extensions.context import Context, CrawlExtension
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import EXEMPT, RERUN, REVISIT, Node, PageRecord, State
from scrapy_frontiers.yields.storage import LedgerStorage
from scrapy_frontiers.yields.tracker import outline_of, tracker_of

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit


class Yields(CrawlExtension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tracker = tracker_of(context.crawler)
        self._queued: Counter[int | None] = Counter()
        if self.frontier.backend.durable:
            self._tracker.storage = LedgerStorage(self._tracker.ledger, self.frontier.metadata)

    def admitted(self, node: Node, request: Request) -> None:
        self._tracker.note_pending(outline_of(request), +1)
        self._queued[node.parent] += 1

    def downloaded(self, visit: Visit, result: object) -> bool:
        self._tracker.note_response(visit.request, result)
        return True

    def page_ended(self, visit: Visit) -> None:
        outcome = self._tracker.count_items(visit.request)
        visit.repeated_items = 0 if _is_revisit(visit) else outcome.items - outcome.new_items
        self.context.stats["frontier/items/new"] += outcome.new_items
        self.context.stats["frontier/items/repeated"] += outcome.items - outcome.new_items

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        tracker, request = self._tracker, visit.request
        outcome, threshold = tracker.observe(request).outcome, self.config.relevance_threshold
        outcome.queued = self._queued.pop(visit.node.key, 0)
        outcome.is_relevant = record is not None and record.is_relevant(threshold)
        self._leave_queue(visit)
        if outcome.new_items and tracker.storage is not None:
            self._note_route(visit.node)
        is_sent = visit.started is not None or visit.outcome is State.DONE
        if is_sent and visit.outcome is not State.DROPPED and not _is_revisit(visit):
            tracker.finish(request)
        else:
            tracker.forget(request)

    def checkpoint(self, *, final: bool) -> None:
        self._tracker.flush()
        if (storage := self._tracker.storage) is not None:
            storage.save(final=final, leads=self.frontier.ranker.leads)

    def _leave_queue(self, visit: Visit) -> None:
        """A command queues a failed or dropped request without telling the ledger."""
        node, pattern = visit.node, outline_of(visit.request)
        drop = Reason.unpack(node.reason).drop if node.reason else None
        if drop is Drop.TRAP_BARREN and not node.flags & EXEMPT:  # the guard did, and told it
            self._tracker.note_pending(pattern, -1)
        elif drop is not None:
            self._tracker.change_drops(pattern, drop, -1)
        elif not (node.reason or node.flags & (REVISIT | RERUN)):
            self._tracker.note_pending(pattern, -1)

    def _note_route(self, node: Node) -> None:
        """``scrapy frontier patterns`` must not advise denying the way to an item."""
        urls, step = self._tracker.ledger.urls, node
        while step.parent is not None and urls.note(f"route {step.parent}"):
            if (parent := self.frontier.nodes.find(step.parent)) is None:
                return
            self._tracker.note_route(parent.url)
            step = parent


def _is_revisit(visit: Visit) -> bool:
    """It is expected to bring the items that it brought before."""
    return bool(visit.node.history or visit.node.flags & RERUN)

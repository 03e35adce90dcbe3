"""The change filter: each run is one pass, from the start requests along today's links."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.forgetting import Forgetting, is_known
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.parents import Parents
from scrapy_frontiers.changes.quick_pass import QuickPass
from scrapy_frontiers.changes.reading import Reading
from scrapy_frontiers.changes.rows.notes import RowNotes
from scrapy_frontiers.changes.today import Links, Pass
from scrapy_frontiers.changes.unlisted import Unlisted
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.guards import versions
from scrapy_frontiers.model.drops import Drop, Reason, drop_of
from scrapy_frontiers.model.nodes import (
    CONFIRMED,
    FINISHED,
    INJECTED,
    QUEUE_FLAGS,
    REDIRECTED,
    REVISIT,
    ROOT,
    UNSTORED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.plans.plan import Role
from scrapy_frontiers.site_stats.page_notes import NOTES

if TYPE_CHECKING:
    from scrapy_frontiers.blocks.blocked_hosts import BlockedHosts
    from scrapy_frontiers.changes.freshness import Freshness
    from scrapy_frontiers.limits.feature import Limits
    from scrapy_frontiers.plans.following import PlanFollowing
    from scrapy_frontiers.site_stats.hashes import Hashes


logger = logging.getLogger(__name__)

_NAME, _BEGINNING, _ENDED = "pass", b"beginning", b"ended"
_NEIGHBOURS = 3


class Passes(CrawlPart):
    """A pass begins by making every page stale, which counts as unseen.

    A changed page then yields its links afresh, with today's arguments, and an unchanged one has
    its stored links queued. A stale page with the flag CONFIRMED is linked, but waits until the
    queue is empty. What is still stale after that is unlisted.
    """

    def __init__(
        self,
        context: Context,
        freshness: Freshness,
        following: PlanFollowing,
        blocked_hosts: BlockedHosts,
        limits: Limits,
        forgetting: Forgetting,
    ) -> None:
        super().__init__(context)
        self._nodes, self._metadata = self.frontier.nodes, self.frontier.metadata
        self._freshness, self.following = freshness, following
        self._blocked_hosts, self._limits, self._forgetting = blocked_hosts, limits, forgetting
        self.rows = RowNotes(context, freshness, following)
        self._quick = QuickPass(context, freshness, following, self.rows)
        self.parents = Parents(freshness)
        self._unlisted = Unlisted(context, forgetting)
        #: The queue has been empty once. From then on any page's link queues a stale page, and not
        #: only its parent's.
        self.is_late = False
        self.is_split = False
        #: It is set when the pass has ended.
        self.last_reading: Reading | None = None
        #: The rows that were missing when the seams of their listings were queued again.
        self._missing: dict[str, Hashes] | None = None

    @property
    def number(self) -> int:
        return self._freshness.this_pass.number

    def start(self) -> None:
        counts, this = self._nodes.counts, Pass.read(self._metadata)
        finished = counts[State.DONE] + counts[State.FAILED]
        state, self._freshness.this_pass = self._metadata.get(_NAME), this
        if not self.frontier.backend.has_begun_run:
            return
        if state == _ENDED and (error := self._freshness.watch.error()):
            raise error
        self._metadata.set(_NAME, _BEGINNING)  # on Redis, that takes several commits
        has_pages_left = finished + counts[State.DROPPED] < counts.total()
        if finished and has_pages_left and state not in {_BEGINNING, _ENDED}:
            logger.info("Going on with a pass that had not ended")
            self.is_split = True
        else:
            this.number, this.runs = this.number + 1, []
        this.number, this.runs = max(this.number, 1), [*this.runs[-100:], time.time()]
        this.write(self._metadata)
        if finished and not self.is_split:
            logger.info("Looking for changes in %d known pages", finished)
            self._begin()
        self._metadata.set(_NAME, b"open")

    def follow_fleet(self) -> None:
        backend = self.frontier.backend
        if backend.workers > 1 or not backend.has_begun_run:  # it may have joined before the pass
            stored = Pass.read(self._metadata)
            self._freshness.this_pass = stored if stored.number else self._freshness.this_pass

    def has_more(self) -> bool:
        return self._nodes.counts[State.STALE] > 0

    def postpones(self, node: Node) -> bool:
        """Whether a listing may yet show that the page has not changed."""
        return self._quick.may_skip(node)

    def weights_of_listings(self) -> dict[int, int]:
        return self._quick.weights_of_listings()

    def queue_linked_pages(self) -> bool:
        self.is_late = True
        is_open = not self.is_over() and self.frontier.ranker.is_leader
        return is_open and self._queue_linked_pages()

    def end(self) -> bool:
        """Settle the unlisted pages, and end the pass. Return whether it goes on instead."""
        frontier = self.frontier
        if self.is_over() or len(frontier) > self._blocked_hosts.excused_requests():
            return False
        if frontier.dispatcher.budget.spent and self.has_more():
            return False
        if not frontier.ranker.is_leader:
            return True
        reading = self._read()
        if self._read_seams_again(reading) or self._unlisted.settle(self.following, reading):
            return True
        self._quick.settle()
        reading.store()
        self.last_reading = reading
        self._metadata.set(_NAME, _ENDED)
        return False

    def is_over(self) -> bool:
        return self.last_reading is not None or (
            self.frontier.backend.shared and self._metadata.get(_NAME) == _ENDED
        )

    def _read(self) -> Reading:
        reading = Reading(self.frontier, self._freshness.this_pass.runs[0])
        for _ in reading.unread.find():
            pass
        if self.config.item_key:
            reading.check_listings(self._missing or {}, is_split=self.is_split)
        for _ in reading.check_unread_pages():
            pass
        return reading

    def _read_seams_again(self, reading: Reading) -> bool:
        """Where a row's own page will be asked for, its listing need not be."""
        if self._missing is not None:
            return False
        self._missing, before = reading.missing, len(self.frontier)
        for node in self._nodes.get(reading.seams).values():
            matters = History.unpack(node.history).items or self.config.unlisted == "remove"
            if matters and node.state is State.DONE and not node.flags & UNSTORED:
                self.frontier.requeue([node], CONFIRMED)
        return len(self.frontier) > before

    def _begin(self) -> None:
        for nodes in self._nodes.scan({*FINISHED, State.DROPPED, State.STALE}):
            self._limits.forget_depths(nodes)
            for node in nodes:
                if (state := _state_for_a_new_pass(node)) is not node.state or state is State.STALE:
                    node.due, node.flags = None, node.flags & ~QUEUE_FLAGS
                    self._nodes.move(node, state, node.score)
            if self.frontier.backend.shared:  # keeps the batch small
                self.frontier.backend.commit()

    def _queue_linked_pages(self) -> bool:
        """Queue the stale pages that are still linked, although their parent did not queue them."""
        if not (self.has_more() or self.following.is_followed):
            return False
        links, before = (
            Links(self.frontier, self.following.samples),
            len(self.frontier),
        )
        stale = {node.key: node for nodes in self._nodes.scan({State.STALE}) for node in nodes}
        linked = links.among(list(stale.values()))
        if self._quick.skipped and (delisted := self._quick.delisted(list(linked))):
            fresh = Links(self.frontier, self.following.samples | self._quick.skipped)
            for node in delisted - fresh.among(list(delisted)).keys():
                del linked[node]
        self._set_aside_dropped(links)
        self.parents.ask_others(linked)
        left_out = set()
        while linked and len(self.frontier) == before:
            waiting = []
            for node, is_from_items in linked.items():
                del stale[node.key]
                if self.is_skipped(node, is_from_items):
                    self._set_aside(node)
                    left_out.add(node.url)
                elif self._quick.may_skip(node):
                    waiting.append(node)
                else:
                    self.frontier.skipped.release(node)
            skipped = self._quick.decide(waiting) if len(self.frontier) == before else []
            linked = self._links_of(skipped, stale)
        if left_out or len(self.frontier) == before:
            self._ask_for_copies(left_out | {node.url for node in stale.values()})
        return len(self.frontier) > before

    def _links_of(self, skipped: list[Node], stale: dict[int, Node]) -> dict[Node, bool]:
        """The stale pages that skipped records lead to.

        A record that has left its listing may have left these pages too, so some are read instead.
        """
        sources: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in skipped if stale else ():
            last = self.frontier.graph.get(node.key)
            for key in stale.keys() & self.link_keys(node, last) if last else ():
                sources[stale[key]].append(node)
        delisted = self._quick.delisted(list(sources))
        for node in delisted if self.config.unlisted != "revisit" else ():
            self._quick.read_after_all(sources[node][:_NEIGHBOURS])
        return {node: True for node in sources if node not in delisted}

    def link_keys(self, node: Node, last: PageRecord) -> list[int]:
        unfiltered = History.unpack(node.history).all_unfiltered_links(node.key, self._metadata)
        return list(dict.fromkeys([*last.link_keys, *unfiltered]))

    def is_skipped(self, node: Node, is_from_items: bool) -> bool:
        is_link = not (node.flags & (ROOT | REDIRECTED) or node.key in self.following.needed)
        return is_link and self.following.skips(node.url, is_from_items=is_from_items)

    def _set_aside_dropped(self, links: Links) -> None:
        """What the plan skips is for the plan to audit, and no longer for the trap guard."""
        for nodes in self._nodes.scan({State.DROPPED}) if self.following.is_followed else ():
            linked = links.among(nodes)
            for node in nodes:
                drop = drop_of(node)
                if drop is not None and drop.is_audited and self.following.plan.hosts:
                    if node not in linked:
                        self._forgetting.forget(node, is_linked=False)
                    elif self.is_skipped(node, linked[node]):
                        self._set_aside(node)
                elif drop is Drop.PLAN and self._is_redundant(node) and is_known(node):
                    self._set_aside(node)

    def _set_aside(self, node: Node) -> None:
        """Leave it out of this pass.

        If other pages have its items it is forgotten, or it would hide their removal.
        """
        if self._is_redundant(node):
            self._forgetting.forget(node, is_linked=True)
        self.frontier.skipped.set_aside(node, Drop.PLAN)

    def _is_redundant(self, node: Node) -> bool:
        """A page that only skipped ones lead to has no rule."""
        rule = self.following.plan.rule_for(node.url)
        return rule is None or (rule.role is Role.SKIP and not rule.is_edited)

    def _ask_for_copies(self, unlisted: set[str]) -> None:
        """A page that was dropped as a copy must stand in for an original that is left out."""
        for nodes in (
            self._nodes.scan({State.DONE})
            if self._metadata.counters(TOTALS)["dropped/checksum"]
            else ()
        ):
            copies = [node for node in nodes if Reason.unpack(node.reason).drop is Drop.CHECKSUM]
            for node, note in zip(
                copies, NOTES.get_many(self._metadata, [n.key for n in copies]), strict=True
            ):
                if note is not None and note.original in unlisted:
                    versions.outdate(self._metadata, note.original, time.time())
                    self.frontier.requeue([node], REVISIT)


def _state_for_a_new_pass(node: Node) -> State:
    """A dropped node runs again only if it is yielded again."""
    if node.state is State.DROPPED:
        drop = drop_of(node)
        may_return = drop is Drop.DEPTH_LIMIT or (drop is Drop.PLAN and is_known(node))
        return State.STALE if may_return and not node.flags & UNSTORED else node.state
    if History.unpack(node.history).is_retired:
        is_gone = node.state is State.FAILED and not node.flags & ROOT
        return node.state if is_gone else State.DROPPED
    if node.flags & UNSTORED:
        return State.DROPPED
    return node.state if node.flags & INJECTED else State.STALE

"""The change filter: each run is one pass over the pages of the last."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.extensions.blocked_hosts import BlockedHosts
from scrapy_frontiers.extensions.freshness.detection import Verdict
from scrapy_frontiers.extensions.freshness.history import History
from scrapy_frontiers.model.nodes import (
    CONFIRMED,
    FINISHED,
    INJECTED,
    REVISIT,
    ROOT,
    UNSTORED,
    Node,
    State,
)
from scrapy_frontiers.model.visits import MAX_LINKS

if TYPE_CHECKING:
    from scrapy_frontiers.extensions.freshness.detection import Look
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_NAME, _ENDED = "pass", b"ended"


class Passes:
    """A pass begins by making every page stale, which counts as unseen.

    A changed page then yields its links afresh, with today's arguments. An unchanged one
    has its stored children queued again. What is still stale at the end is queued too.
    """

    is_endless = False

    def __init__(self, frontier: Frontier) -> None:
        self._frontier = frontier
        self._nodes, self._metadata = frontier.nodes, frontier.metadata
        self._leftovers: Iterator[list[Node]] = iter(())
        # Unchanged pages, such as sitemaps, with more children than the link graph holds.
        self._wide: set[int] = set()
        self._blocked_hosts = frontier.extensions.find(BlockedHosts)
        self.has_ended = self.is_split = False

    def start(self) -> None:
        backend = self._frontier.backend
        counts, state = self._nodes.counts, self._metadata.get(_NAME)
        finished = counts[State.DONE] + counts[State.FAILED]
        self._metadata.set(_NAME, b"open")
        if not finished or backend.workers > 1:
            return
        if state != _ENDED and finished + counts[State.DROPPED] < counts.total():
            logger.info("Going on with a pass that had not ended")
            self.is_split = True
            return
        logger.info("Looking for changes in %d known pages", finished)
        for nodes in self._nodes.scan(FINISHED):
            for node in nodes:
                node.due = None
                if (state_now := _state_for_a_new_pass(node)) is not node.state:
                    self._nodes.move(node, state_now, node.score)
            if backend.shared:  # keeps the batch small
                backend.commit()

    def tick(self) -> bool:
        return False

    def refill(self) -> bool:
        """Queue some of the stale pages that no page has led to, if there are any."""
        try:
            nodes = next(filter(None, self._leftovers), None)
            if nodes is None and self._nodes.counts[State.STALE]:
                self._leftovers = self._nodes.scan({State.STALE})
                nodes = next(filter(None, self._leftovers), None)
        except UnavailableError:
            return True
        for node in nodes or ():
            self._frontier.requeue([node], REVISIT | CONFIRMED * (node.parent in self._wide))
        if not (
            nodes or self.has_ended or len(self._frontier) > self._blocked_hosts.excused_requests()
        ):
            self.has_ended = True
            self._metadata.set(_NAME, _ENDED)
        return bool(nodes)

    def schedule(self, visit: Visit, look: Look, history: History) -> None:
        """Queue the children of a page whose callback has not run."""
        if not visit.is_repeat or (last := self._frontier.graph.get(visit.node.key)) is None:
            return
        keys = [*last.link_keys, *history.all_unfiltered_links(visit.node.key, self._metadata)]
        nodes = self._nodes.get(keys)
        children = [nodes[key] for key in dict.fromkeys(keys) if key in nodes]
        stale = [n for n in children if n.state is State.STALE and n.parent == visit.node.key]
        is_confirmed = look.verdict in {Verdict.UNCHANGED, Verdict.SKIPPED}
        if is_confirmed and len(keys) >= MAX_LINKS:
            self._wide.add(visit.node.key)
        self._frontier.requeue(stale, REVISIT | CONFIRMED * is_confirmed)


def _state_for_a_new_pass(node: Node) -> State:
    """A dropped node runs again only if it is yielded again."""
    if History.unpack(node.history).is_retired:
        is_gone = node.state is State.FAILED and not node.flags & ROOT
        return node.state if is_gone else State.DROPPED
    if node.flags & UNSTORED:
        return State.DROPPED
    return node.state if node.flags & INJECTED else State.STALE

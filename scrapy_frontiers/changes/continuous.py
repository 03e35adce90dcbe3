"""Continuous crawling: each page rests until the policy says that it is due."""

from __future__ import annotations

import logging
import time
from collections import deque
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.detection import Verdict
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.policy import Policy
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.model.nodes import FINISHED, FIRST, LAST, REVISIT, UNSTORED, Node, State

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.changes.detection import ChangeCheck
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_PER_TICK = 250
_RECENT_PAGES = 50
#: A page may run again because its child was in flight. It waits for this share of the interval, so
#: that it does not meet the child's next visit too.
_OUT_OF_STEP = 1.5


class Continuous:
    """A page that is due joins the end of the queue, and each new page moves one of them to the
    front. So revisits and new pages take turns. When one kind runs out, the other gets every
    request.
    """

    def __init__(self, config: Config, frontier: Frontier) -> None:
        self._frontier = frontier
        self._nodes = frontier.nodes
        self._policy = Policy(config, frontier.metadata)
        self._least_interval = config.min_revisit_interval
        self._whole_budget = self._policy.budget
        self._discovery_share = 0.0
        self._at_the_end: deque[int] = deque()
        self._turns = 0
        self._adoption: Iterator[list[Node]] = iter(())
        self._has_warned = False

    def start(self) -> None:
        self._adoption = self._nodes.scan({*FINISHED, State.STALE, State.PENDING})

    def tick(self) -> bool:
        """Return whether any page has joined the queue."""
        now = time.time()
        if (nodes := attempt(lambda: next(self._adoption, []), otherwise=None)) is None:
            self.start()
        else:
            self._adopt(nodes, now)
        due = []
        if any(_is_due(node, now) for node in self._nodes.next_revisits(1)):
            due = [node for node in self._nodes.next_revisits(_PER_TICK) if _is_due(node, now)]
            self._frontier.requeue(due, REVISIT | LAST)
            self._at_the_end.extend(node.key for node in due)
        self._bring_forward()
        return bool(due)

    def schedule(self, visit: Visit, check: ChangeCheck, history: History) -> None:
        policy, node = self._policy, visit.node
        is_discovery = not node.flags & REVISIT
        self._turns = min(self._turns + is_discovery, _PER_TICK)
        self._discovery_share += (is_discovery - self._discovery_share) / _RECENT_PAGES
        policy.budget = self._whole_budget * (1 - min(self._discovery_share, 0.5))
        can_replay = check.may_replay and not node.flags & UNSTORED
        if history.is_retired or not can_replay or visit.outcome is State.DROPPED:
            policy.forget(history)
            return
        if check.verdict in {Verdict.CHANGED, Verdict.UNCHANGED}:
            has_changed = check.verdict is Verdict.CHANGED
            interval = history.visited - check.before.visited
            history.observe(interval, policy.usual_interval, has_changed=has_changed)
        node.due = time.time() + policy.interval(history)
        if history.must_run:
            node.due = time.time() + self._least_interval * _OUT_OF_STEP
        if policy.is_overloaded and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "FRONTIER_PAGES_PER_HOUR is too low to revisit %d pages within "
                "FRONTIER_MAX_REVISIT_INTERVAL. They will take turns, but later than that.",
                policy.pages,
            )

    def _adopt(self, nodes: list[Node], now: float) -> None:
        """Take up what earlier runs left: revisits in the queue, and pages with no due time."""
        for node in nodes:
            if node.state is State.PENDING:
                if node.flags & LAST:
                    self._at_the_end.append(node.key)
            elif node.due is None and not (node.flags & UNSTORED or _is_retired(node)):
                node.due = now
                state = State.DONE if node.state is State.STALE else node.state
                self._nodes.move(node, state, node.score)

    def _bring_forward(self) -> None:
        keys = [
            self._at_the_end.popleft() for _ in range(min(len(self._at_the_end), 2 * _PER_TICK))
        ]
        nodes = self._nodes.get(keys)
        waiting = [nodes[key] for key in dict.fromkeys(keys) if key in nodes]
        waiting = [node for node in waiting if node.state is State.PENDING and node.flags & LAST]
        chosen, others = waiting[: self._turns], waiting[self._turns :]
        self._frontier.requeue(chosen, REVISIT | FIRST)
        self._turns = self._turns - len(chosen) if others else 0
        self._at_the_end.extendleft(node.key for node in reversed(others))


def _is_retired(node: Node) -> bool:
    return History.unpack(node.history).is_retired


def _is_due(node: Node, now: float) -> bool:
    return node.due is not None and node.due <= now

"""Apply a strategy: merge its offers, score nodes, and pace its whole-graph work."""

from __future__ import annotations

import logging
import math
import operator
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.frontier.head import Head
from scrapy_frontiers.frontier.periodic import ALLOWANCE_PER_PAGE, TaskRunner
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.nodes import FIRST, LAST, OPEN, PARKED, ROOT, State

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.pages import Link, Page, Values
    from scrapy_frontiers.strategies.algorithm import Algorithm, PeriodicTask
    from scrapy_frontiers.strategies.base import Offer

logger = logging.getLogger(__name__)

_MAX_VALUES = 28  # Redis keeps them in 255 bytes
#: The change of a score that is not worth a write, as a share of the strategy's ``demotion``.
_TOLERANCE = 0.1
#: A scan of a stored queue is slow, so it gets this share of the usual allowance.
_STORED_PACE = 0.4
_IN_FLIGHT = 8  # requests of one host, for each worker
_LAST = LAST | PARKED
MERGES: dict[str, Callable[[float, float], float]] = {"add": operator.add, "min": min, "max": max}


class Ranker:
    """The only caller of a strategy. It is also the graph that the strategy reads."""

    def __init__(self, strategy: Algorithm, backend: Backend, config: Config) -> None:
        self.strategy = strategy
        #: How far to lower the scores of nodes, in steps of the strategy's ``demotion``, or None
        #: for no change. The trap guard sets it, and may give negative numbers.
        self.demotions: Callable[[Sequence[Node]], list[int] | None] = lambda nodes: None
        self._nodes, self._graph = backend.nodes, backend.graph
        self._min_score = config.min_score
        self._name = strategy.source.__name__
        if not 0 < len(strategy.merges) <= _MAX_VALUES or not set(strategy.merges) <= MERGES.keys():
            raise SettingError(
                f"{self._name}.merges must be a tuple of 'add', 'min' and 'max', "
                f"at most {_MAX_VALUES} long."
            )
        if config.min_score is not None and strategy.is_structural and not config.has_scorer:
            raise SettingError(
                f"FRONTIER_MIN_SCORE needs FRONTIER_TOPIC or FRONTIER_GOAL under {self._name}, "
                "which has no scores of its own to compare it with."
            )
        self._merges = [MERGES[name] for name in strategy.merges]
        self.seed = self._checked(strategy.seed())
        #: In a fleet, whether this worker does the work on the whole job, and on a shard's queue.
        self.is_leader = self.leads_shard = True
        self.errors = 0
        self._backend = backend
        #: A learner changes every score all the time. To store them all would slow the crawl.
        self.head = (
            Head(_TOLERANCE * strategy.demotion) if backend.durable and strategy.learns else None
        )
        #: Nodes with these flags go first or last, whatever the strategy says.
        self._fixed = FIRST | _LAST | (ROOT if strategy.seeds_first else 0)
        self._pages = backend.nodes.counts[State.DONE]
        self._growth = config.refresh_growth
        self._tasks: list[TaskRunner] = []
        for task in strategy.periodic_tasks():
            self.add_task(task)

    def add_task(self, task: PeriodicTask) -> None:
        pace = _STORED_PACE if task.reads_graph and self.head is not None else 1.0
        self._tasks.append(TaskRunner(task, self, self._growth, pace))

    @property
    def needs_pages(self) -> bool:
        """Whether ``advance`` should also be given the pages that other workers finish."""
        return self.strategy.memory > 0 or (self.leads_shard and bool(self._tasks))

    def offers(self, page: Page) -> Sequence[Values | None]:
        try:
            offers = [None if o is None else self._checked(o) for o in self.strategy.offers(page)]
            if len(offers) != len(page.links):
                raise ValueError(f"{len(offers)} offers for {len(page.links)} links")
        except Exception:
            self._report(f"rank the links of {page.url}")
            return [self.seed] * len(page.links)
        return offers

    def merge(self, node: Node, offer: Values) -> bool:
        """Return whether the offer changed anything."""
        old = node.values
        if old:
            offer = tuple([merge(a, b) for merge, a, b in zip(self._merges, old, offer)])  # noqa: B905
        node.values = offer
        return offer != old

    def accept(self, node: Node, offer: Values, page: Page, link: Link) -> bool:
        """Merge a page's offer for a link, with whatever else the strategy keeps of it."""
        known = node.features
        try:
            node.features = self.strategy.add_features(page, link, known)
        except Exception:
            self._report(f"read the links of {page.url}")
        return self.merge(node, offer) or node.features != known

    def merge_own_offer(self, node: Node, page: Page) -> bool:
        offer = self.strategy.own_offer(page)
        return offer is not None and self.merge(node, self._checked(offer))

    def repeatable_part(self, values: Values) -> Values:
        """The values without the sums, which must be merged exactly once."""
        pairs = zip(self._merges, values, strict=True)
        return tuple(0.0 if merge is operator.add else value for merge, value in pairs)

    def score(self, node: Node) -> float:
        return _fixed_score(node) if node.flags & self._fixed else self._by_strategy([node])[0]

    def scores(self, nodes: Sequence[Node]) -> list[float]:
        fixed = self._fixed
        scores = iter(self._by_strategy([node for node in nodes if not node.flags & fixed]))
        return [_fixed_score(node) if node.flags & fixed else next(scores) for node in nodes]

    def _by_strategy(self, nodes: Sequence[Node]) -> list[float]:
        if not nodes:
            return []
        try:
            scores = [-math.inf if math.isnan(s) else float(s) for s in self.strategy.scores(nodes)]
        except Exception:
            self._report("score some links")
            scores = [0.0] * len(nodes)
        if (steps := self.demotions(nodes)) is None:
            return scores
        step = self.strategy.demotion
        return [score - count * step for score, count in zip(scores, steps, strict=True)]

    def rule_against(self, node: Node, link: Link, offer: Values | None) -> Drop | None:
        """The rule by which a scored link is not followed, if there is one."""
        if offer is None:
            return self.strategy.drop
        if self._min_score is None:
            return None
        (steps,) = self.demotions([node]) or (0,)
        node = replace(node, score=node.score + steps * self.strategy.demotion)
        return Drop.MIN_SCORE if self.strategy.merit(node, link) < self._min_score else None

    def recall(self) -> None:
        """Show the strategy the last pages of earlier runs, and let it learn from them."""
        for batch in self._graph.scan(last=self.strategy.memory):
            for page in batch:
                self.strategy.observe(page)
        self.strategy.recalled()

    def advance(self, page: PageRecord | None) -> None:
        """Note a finished page, None if it is unchanged, and do a slice of any work that is due."""
        if page is not None:
            self.strategy.observe(page)
        self._pages += 1
        for task in self._tasks:
            task.advance(self._pages, leads_job=self.is_leader, leads_shard=self.leads_shard)

    def close(self) -> None:
        self.strategy.close()

    def pages(self) -> Iterator[list[PageRecord]]:
        return self._graph.scan()

    def open_nodes(self) -> Iterator[list[Node]]:
        return ([node for node in batch if node.values] for batch in self._nodes.scan(OPEN))

    def own_open_nodes(self) -> Iterator[list[Node]]:
        return ([node for node in batch if node.values] for batch in self._nodes.scan_own(OPEN))

    def all_nodes(self) -> Iterator[list[Node]]:
        return self._nodes.scan(frozenset(State))

    def rescore(self, nodes: Sequence[Node]) -> None:
        if nodes:
            scores = self.scores(nodes)
            self._store(nodes, scores if self.head is None else self.head.of_changed(nodes, scores))

    def rerank(self, nodes: Sequence[Node]) -> None:
        """``rescore`` for a batch of a scan through the whole queue."""
        if self.head is None:
            return self.rescore(nodes)
        queued = [node for node in nodes if node.state is State.PENDING]
        share = self.head_size / max(self._nodes.counts[State.PENDING], 1)
        return self._store(
            queued, self.head.of_ranked(queued, self.scores(queued), share), keeps=False
        )

    @property
    def head_size(self) -> float:
        """Twice what the fleet may take from the queue before it is next ranked."""
        if self.head is None:
            return math.inf
        between = max(
            self._growth * self._pages,
            self._nodes.counts[State.PENDING] / (_STORED_PACE * ALLOWANCE_PER_PAGE),
        )
        return 2 * (between + _IN_FLIGHT * self._backend.workers)

    def _store(
        self, nodes: Sequence[Node], scores: Sequence[float | None], *, keeps: bool = True
    ) -> None:
        moved = [
            (node, score) for node, score in zip(nodes, scores, strict=True) if score is not None
        ]
        if moved:
            self._nodes.update([node for node, _ in moved], [score for _, score in moved])
        if keeps and len(moved) < len(nodes):
            self._nodes.keep_values(
                [n for n, score in zip(nodes, scores, strict=True) if score is None]
            )

    def _checked(self, offer: Offer) -> Values:
        values = tuple(map(float, offer)) if isinstance(offer, (tuple, list)) else (float(offer),)
        if len(values) != len(self._merges):
            raise SettingError(
                f"{self._name} offers {len(values)} numbers, but has {len(self._merges)} merges."
            )
        return values

    def _report(self, task: str) -> None:
        self.errors += 1
        if self.errors == 1:
            logger.exception(
                "%s failed to %s. They are still followed. Further errors are only counted.",
                self._name,
                task,
            )


def _fixed_score(node: Node) -> float:
    return -math.inf if node.flags & _LAST else math.inf


def reads_links(strategy: Algorithm, config: Config) -> bool:
    return strategy.reads_links or (strategy.is_structural and config.min_score is not None)

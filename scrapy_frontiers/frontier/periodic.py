"""Pace work on the whole graph, so that it neither stalls a crawl nor grows quadratic."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.outage import attempt

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.strategies.algorithm import Graph, PeriodicTask

# Work is measured in nodes ranked, not in seconds, so that runs repeat.
_FIRST_SLICE = 5000  # a small graph is done at once
_SLICE = 1000  # after each later page
_ALLOWANCE_AT_START = 200_000
ALLOWANCE_PER_PAGE = 100


class TaskRunner:
    """Runs a task each time that the crawl has grown by a certain share.

    Each page adds to an allowance of work, and the task starts only if there is some. So its cost
    for each page is bounded, however large the queue is.
    """

    def __init__(self, task: PeriodicTask, graph: Graph, growth: float, pace: float = 1.0) -> None:
        """``pace`` is the share of the usual allowance that it gets."""
        self._per_page = pace * ALLOWANCE_PER_PAGE
        self._task = task
        self._graph = graph
        self._growth = growth
        self._due = 0.0
        self._allowance = pace * _ALLOWANCE_AT_START
        self.work: Iterator[int] | None = None

    def advance(self, pages: int, *, leads_job: bool, leads_shard: bool) -> None:
        if not (leads_job if self._task.spans_shards else leads_shard):
            self.work = None
            return
        self._allowance += self._per_page
        stop_at = self._allowance - _SLICE
        if self.work is None:
            if self._allowance < 0 or pages <= self._due:
                return
            self._due = pages + min(pages * self._growth, self._task.at_least_every)
            self.work, stop_at = self._task.run(self._graph), self._allowance - _FIRST_SLICE
        # After an outage, the next run of the task starts afresh.
        if not attempt(partial(self._spend, self.work, stop_at), otherwise=False):
            self.work = None

    def _spend(self, work: Iterator[int], stop_at: float) -> bool:
        """Return whether any of the work is left."""
        for cost in work:
            self._allowance -= cost
            if self._allowance <= stop_at:
                return True
        return False

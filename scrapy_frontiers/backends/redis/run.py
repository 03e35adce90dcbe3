"""A worker's place in a run: the options that it runs under, and its rank among the workers."""

from __future__ import annotations

import logging
import time
from itertools import chain
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.redis import admin
from scrapy_frontiers.backends.redis.session import FIRST

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.script import Argument, Operation, Reply
    from scrapy_frontiers.backends.redis.session import Session
    from scrapy_frontiers.backends.redis.shards import Shards
    from scrapy_frontiers.frontier.frontier import Frontier

logger = logging.getLogger(__name__)

_MERGE_CODES = {"add": "a", "min": "i", "max": "x"}
#: The first shard alone applies these.
_OF_THE_JOB = "max_pages", "gap"
_ROLL_CALL_SECONDS = 1.0


class Run:
    def __init__(self, shards: Shards, frontier: Frontier) -> None:
        self._shards, self._frontier = shards, frontier
        self._options: list[Argument] = []
        self._called_at = 0.0
        self._rank = self._workers = 1
        #: Whether it limits the pages of the job, or their pace.
        self.is_limited = False
        #: The worker's ``start()`` has not ended, and whether the first shard thinks so.
        self.is_seeding = self._seems_seeding = True

    @property
    def rank(self) -> int:
        """The leader has 0."""
        return 0 if self._shards.first.latest.is_leader else self._rank

    @property
    def is_due(self) -> bool:
        """Whether it is time to talk to the first shard."""
        is_old = time.monotonic() >= self._called_at + _ROLL_CALL_SECONDS
        has_news = self._seems_seeding and not self.is_seeding
        return has_news or is_old or self._shards.first.latest.workers != self._workers

    def join(self) -> list[Reply]:
        frontier, shards = self._frontier, self._shards
        config, strategy = frontier.config, frontier.ranker.strategy
        budgets = {
            "max_pages": config.max_pages,
            "max_pages_per_host": config.max_pages_per_host,
            "max_items_per_host": config.max_items_per_host,
            "gap": frontier.dispatcher.budget.gap,
        }
        own: dict[str, Argument] = {
            "merges": "".join(_MERGE_CODES[merge] for merge in strategy.merges),
            "largest_host_first": int(strategy.largest_host_first),
            "first_concurrency": frontier.dispatcher.hosts.first_limits.concurrency,
            **budgets,
        }
        first = shards.join(*chain.from_iterable(own.items()))
        agreed = dict(zip(own, admin.options(shards, list(own)), strict=True))
        if any(float(agreed[name]) != value for name, value in budgets.items()):
            logger.warning(
                "This worker's FRONTIER_MAX_PAGES, FRONTIER_MAX_PAGES_PER_HOST, "
                "FRONTIER_MAX_ITEMS_PER_HOST or FRONTIER_PAGES_PER_HOUR "
                "differ from those of the running workers, which apply."
            )
        self.is_limited = any(float(agreed[name]) for name in _OF_THE_JOB)
        self._options = list(chain(*(agreed | dict.fromkeys(_OF_THE_JOB, b"0")).items()))
        others = shards.call({each.shard: begin for each in shards if (begin := self._begin(each))})
        self.take_in(shards.call_one(FIRST, ("rank",)))
        return [first, *others.values()]

    def operations(self, session: Session) -> list[Operation]:
        """To send along with an exchange."""
        shards = self._shards
        if session is not shards.first:
            return self._begin(session)
        if not self.is_due:
            return []
        # It is said each time, since a failover may take it back.
        are_seeds_sent = not shards.staged and set(shards.with_batches()) <= {session.shard}
        if self.is_seeding or not are_seeds_sent:
            return [("rank",)]
        self._seems_seeding = False
        return [("seeded",), ("rank",)]

    def has_missed_start(self, session: Session) -> bool:
        """Whether the shard has yet to hear of this run, or has forgotten it."""
        return session.latest.run < self._shards.first.latest.run

    def take_in(self, reply: Reply) -> None:
        """Of the first shard."""
        if (rank := reply.part(b"rank")) is not None:
            self._rank, self._workers, self._called_at = rank, reply.workers, time.monotonic()

    def _begin(self, session: Session) -> list[Operation]:
        run = self._shards.first.latest.run
        return [("begin_run", run, *self._options)] if self.has_missed_start(session) else []

"""Keep a crawl open for a host that was paused while it ran, since ``unpause`` should follow."""

from __future__ import annotations

import logging

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.budget import Off

logger = logging.getLogger(__name__)


class Pauses(CrawlPart):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._earlier: set[str] = set()
        self._is_waiting = False

    def note_earlier(self) -> None:
        self._earlier = self._paused()

    def forget_unpaused(self) -> None:
        if self._earlier:
            self._earlier &= self._paused()

    def has_more(self) -> bool:
        """A worker hears of an unpaused host only with its next round trip, so it looks again."""
        return self._is_waiting or self._has_paused_work()

    def wait_for_unpause(self) -> bool:
        was_waiting, self._is_waiting = self._is_waiting, self._has_paused_work()
        if self._is_waiting and not was_waiting:
            logger.info("Only paused hosts are left. Waiting for scrapy frontier unpause.")
        return was_waiting or self._is_waiting

    def _has_paused_work(self) -> bool:
        return any(self.frontier.nodes.best(host, 1) for host in self._paused() - self._earlier)

    def _paused(self) -> set[str]:
        return Off.PAUSED.hosts(self.frontier.metadata)

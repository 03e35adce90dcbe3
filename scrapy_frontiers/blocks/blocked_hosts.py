"""Leave a host that goes on refusing to the next run, and end the crawl accordingly."""

from __future__ import annotations

import logging

from scrapy_frontiers.blocks.refused_pages import RefusedPages
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.budget import Off

logger = logging.getLogger(__name__)

_REASON = "frontier_blocked"
#: Up to this share of a crawl's hosts may be blocked without making it an error.
_FEW = 0.25


class BlockedHosts(CrawlPart):
    """A blocked host is off until the next run begins, so that no worker asks it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budget, self._metadata = self.frontier.dispatcher.budget, self.frontier.metadata
        self._has_failed = False
        self.refused_pages = RefusedPages(context)

    def hosts(self) -> list[str]:
        return sorted(Off.BLOCKED.hosts(self._metadata))

    def excused_requests(self) -> int:
        """The number of queued requests of blocked hosts, if only a few hosts are blocked."""
        if not (hosts := self.hosts()) or not self._are_few(hosts):
            return 0
        sizes = self.frontier.nodes.queue_sizes()
        return sum(sizes.get(host, 0) for host in hosts)

    def give_up(self, host: str) -> None:
        self._budget.switch(host, Off.BLOCKED, is_off=True)
        self.context.stats["frontier/blocked_hosts"] += 1
        logger.warning(
            "%s still refuses the crawl after %g s (FRONTIER_BLOCK_WAIT), so no more of its pages "
            "are asked for in this run.",
            *(host, self.config.block_wait),
        )
        self.frontier.dispatcher.note_change()

    def let_all_in(self) -> None:
        for host in self.hosts() if self.frontier.backend.has_begun_run else ():
            self._budget.switch(host, Off.BLOCKED, is_off=False)
        self.refused_pages.queue_again()

    def are_all_that_is_left(self, resting: list[str]) -> bool:
        """Whether a crawl of many hosts has finished, but for these few."""
        frontier, hosts = self.frontier, list({*resting, *self.hosts()})
        if frontier.in_flight or not self._are_few(hosts):
            return False
        sizes = frontier.nodes.queue_sizes()
        return all(host in hosts or not self._budget.allows(host) for host in sizes)

    def leave_pages(self) -> bool:
        """Whether so many hosts have refused pages that the job is not finished."""
        hosts = list(self.refused_pages.hosts())
        return bool(hosts) and not self._are_few(hosts)

    def close(self) -> None:
        if hosts := self.refused_pages.silent_hosts():
            more = f" and {len(hosts) - 1} more" * (len(hosts) > 1)
            logger.warning("%s%s refused every request, or could not be reached.", hosts[0], more)
        for host in hosts:
            self.refused_pages.note_host(host)

    def finish_reason(self) -> str | None:
        if not (hosts := self.hosts()):
            return None
        if not self._are_few(hosts):
            self._has_failed = True
            return _REASON
        return "finished" if self.excused_requests() == len(self.frontier) else None

    def report_failure(self) -> None:
        if self._has_failed:
            remedy = "With JOBDIR, a crawl goes on where it stopped."
            if self.frontier.backend.durable:
                remedy = "Run the same command later to resume."
            self.context.fail_late(
                FrontierError(f"The crawl is incomplete: it was blocked. {remedy}")
            )

    def _are_few(self, hosts: list[str]) -> bool:
        return len(hosts) <= _FEW * len(self.context.tracker.site_stats.hosts)

"""Pages that have failed because their host refused them. The job's next run asks for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.blocks.safety import logs_out
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.model.answers import REFUSED, has_answered, is_refusal
from scrapy_frontiers.model.nodes import ROOT, UNSTORED, Node, State
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from collections.abc import Iterable

#: The names of the stored counters.
_HOSTS, _DEAD_ENDS = "refusing hosts", "dead ends"


class RefusedPages(CrawlPart):
    """The change filter and a continuous crawl try their failed pages again anyway."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._metadata = self.frontier.metadata
        self._is_on = self.frontier.backend.durable and not context.revisits
        self._noted: set[str] = set()
        #: For each host of a start request, whether it has answered any request of this run.
        self._has_answered: dict[str, bool] = {}

    def hosts(self) -> set[str]:
        return set(+self._metadata.counters(_HOSTS)) if self._is_on else set()

    def silent_hosts(self) -> list[str]:
        """Those that have refused their start requests, so that no test was possible."""
        return [host for host, has_answered in self._has_answered.items() if not has_answered]

    def note_answer(self, node: Node, *, is_refusal: bool) -> None:
        if not is_refusal and (node.flags & ROOT or node.host in self._has_answered):
            self._has_answered[node.host] = True
        elif is_refusal and node.flags & ROOT and not self.context.revisits:
            self._has_answered.setdefault(node.host, False)

    def note_host(self, host: str) -> None:
        if self._is_on and host not in self._noted:
            self._noted.add(host)
            self._metadata.set_counter(_HOSTS, host, 1)

    def note_dead_end(self, node: Node) -> None:
        """It may have been a notice, which only the next run can show."""
        if self._is_on:
            self._metadata.set_counter(_DEAD_ENDS, str(node.key), 1)

    def queue_again(self) -> None:
        if not (self._is_on and self.frontier.backend.has_begun_run):
            return
        nodes, site_stats = self.frontier.nodes, self.context.tracker.site_stats
        dead_ends, hosts = list(+self._metadata.counters(_DEAD_ENDS)), self.hosts()
        self._queue(
            node
            for node in nodes.get(list(map(int, dead_ends))).values()
            if node.state is State.DONE and not site_stats.host(split(node.url).host).total.items
        )
        for batch in nodes.scan({State.FAILED}) if hosts else ():
            self._queue(node for node in batch if node.host in hosts and _was_refused(node))
        for group, names in (_DEAD_ENDS, dead_ends), (_HOSTS, hosts):
            for name in names:
                self._metadata.set_counter(group, name, 0)

    def _queue(self, nodes: Iterable[Node]) -> None:
        for node in list(nodes):
            if node.flags & UNSTORED:
                self.frontier.run_again(node.key)
            elif not logs_out(node.url):
                self.frontier.requeue([node])


def _was_refused(node: Node) -> bool:
    reason = node.reason or ""
    is_shut_out = bool(node.flags & ROOT) and (is_refusal(reason) or not has_answered(node))
    return is_shut_out or reason.startswith(REFUSED)

"""The trap guard's hand in the frontier: it lowers scores, and brings dropped requests back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.extensions.context import Context, CrawlExtension
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import UNSTORED, Node, PageRecord, State
from scrapy_frontiers.strategies.algorithm import Graph, PeriodicTask
from scrapy_frontiers.yields.patterns import Pattern
from scrapy_frontiers.yields.tracker import tracker_of

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.middlewares.traps.evidence import Evidence
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

_RULE = Drop.TRAP_BARREN
MAX_KEPT = 10_000


class Steering(CrawlExtension):
    """A node does not know its callback, so patterns are compared here without theirs."""

    def __init__(self, context: Context, evidence: Evidence) -> None:
        super().__init__(context)
        self._evidence, self._tracker = evidence, tracker_of(context.crawler)
        self._ledger = self._tracker.ledger
        self._demoted: dict[str, set[Pattern]] = {}
        self._versions: dict[str, int] = {}
        self.frontier.ranker.is_demoted = self._is_demoted
        self.frontier.ranker.add_task(PeriodicTask(self._demote))
        #: Under Scrapy's scheduler, duplicates do not all reach the frontier.
        self.sees_links = context.is_scheduler

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if self.sees_links:
            self._evidence.note_link(request, visit.request)

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        """Of a pattern's dropped requests, only so many are kept whole."""
        if visit.outcome is State.DROPPED and visit.node.state is State.DROPPED:
            pattern = self._evidence.pattern_of(visit.request)
            if sum(self._ledger.host(pattern.host)[pattern].dropped.values()) > MAX_KEPT:
                node = replace(visit.node, reason=visit.reason and visit.reason.pack())
                self.frontier.nodes.remove(visit.node)
                self.frontier.nodes.add(replace(node, flags=node.flags | UNSTORED), None)

    def refill(self) -> bool:
        """Queue again what was dropped from patterns that have yielded since."""
        self._tracker.flush()
        revived = {
            pattern._replace(callback=""): (pattern, tally)
            for name, host in self._ledger.hosts.items()
            for pattern, tally in host.tallies()
            if tally.dropped.get(_RULE.value) and self._evidence.verdicts(name).is_live(pattern)
        }
        released = 0
        with suppress(UnavailableError):
            for nodes in self.frontier.nodes.scan({State.DROPPED}) if revived else ():
                for node in nodes:
                    found = revived.get(self._ledger.pattern_of(node.url))
                    if found and Reason.unpack(node.reason).drop is _RULE:
                        released += 1
                        self._tracker.note_pending(found[0], self.frontier.admission.release(node))
            for pattern, tally in revived.values():
                self._tracker.change_drops(pattern, _RULE, -tally.dropped[_RULE.value])
        if released:
            self.context.stats["frontier/released/trap"] += released
        return released > 0

    def _is_demoted(self, node: Node) -> bool:
        if not self._demoted:
            return False
        pattern = self._ledger.pattern_of(node.url)
        return pattern in self._demoted.get(pattern.host, ())

    def _demote(self, graph: Graph) -> Iterator[int]:
        changed: set[Pattern] = set()
        for name, host in list(self._ledger.hosts.items()):
            if self._versions.get(name) == host.version:
                continue
            self._versions[name], verdicts = host.version, self._evidence.verdicts(name)
            demoted, kept = set[Pattern](), set[Pattern]()
            for pattern, _ in host.tallies():
                (demoted if verdicts.is_demoted(pattern) else kept).add(
                    pattern._replace(callback="")
                )
            changed |= (demoted - kept) ^ self._demoted.pop(name, set())
            if demoted - kept:
                self._demoted[name] = demoted - kept
            yield len(host) + 1
        if len(self._versions) > 2 * len(self._ledger.hosts):
            self._versions.clear()
            self._demoted = {k: v for k, v in self._demoted.items() if k in self._ledger.hosts}
        for nodes in graph.open_nodes() if changed else ():
            graph.rescore([node for node in nodes if self._ledger.pattern_of(node.url) in changed])
            yield len(nodes) + 10

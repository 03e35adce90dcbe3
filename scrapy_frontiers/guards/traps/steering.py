"""Change the order for the trap guard: a start page's links first, and poor patterns last."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.guards.traps.rule import TrapRule
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import ROOT, Node, PageRecord
from scrapy_frontiers.patterns.outlines import Pattern, outline
from scrapy_frontiers.strategies.algorithm import Graph, PeriodicTask

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.guards.traps.aliases import Aliases
    from scrapy_frontiers.guards.traps.limits import TrapLimits
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

_MOST_FIRST_LINKS = 50  # of one start page
_PROMOTION, _LAST = -10, 10
_FADED = 0.1


class Steering(CrawlPart, PageHandler):
    def __init__(self, context: Context, limits: TrapLimits, aliases: Aliases) -> None:
        super().__init__(context)
        self._aliases = aliases
        self._site_stats, self._limits = context.tracker.site_stats, limits
        self._demoted: dict[str, dict[Pattern, int]] = {}
        self._versions: dict[str, int] = {}
        self._promoted: set[int] = set()
        ranker, config = self.frontier.ranker, self.config
        has_model = config.model is not None and config.model.exists()
        self._has_no_clue = ranker.strategy.learns and not (config.has_scorer or has_model)
        ranker.add_task(PeriodicTask(self._demote))

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        """With nothing to go by, one link of each kind on a start page comes before all others."""
        if not (self._has_no_clue and visit.node.flags & ROOT):
            return
        kinds = {outline(link.url): link.key for link in reversed(links) if link.is_open}
        siblings = Counter(kind.path[:-1] for kind in kinds)
        rarest = sorted(kinds, key=lambda kind: siblings[kind.path[:-1]])
        self._promoted.update(kinds[kind] for kind in rarest[:_MOST_FIRST_LINKS])

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        self._promoted.discard(visit.node.key)
        if self._has_no_clue and self._site_stats.total.items:
            keys, self._promoted, self._has_no_clue = self._promoted, set(), False
            self.frontier.ranker.rescore(
                [n for n in self.frontier.nodes.get(keys).values() if n.values]
            )

    def demotions(self, nodes: Sequence[Node]) -> list[int] | None:
        return list(map(self._demotion, nodes)) if self._promoted or self._demoted else None

    def _demotion(self, node: Node) -> int:
        if node.key in self._promoted:
            return _PROMOTION
        if not self._demoted:
            return 0
        pattern = self._site_stats.pattern_of(node.url)
        return self._demoted.get(pattern.host, {}).get(pattern, 0)

    def _steps(self, pattern: Pattern, trap_rule: TrapRule) -> int:
        """How far to demote a pattern.

        A learner gets several steps, and any other order one or none.
        """
        if self._aliases.is_tracking(pattern):  # a plain link will make most of them needless
            return _LAST
        promise = trap_rule.promise(pattern)
        if not self.frontier.ranker.strategy.learns:
            return promise < _FADED
        return int(-math.log(max(promise, _FADED / 5)))

    def _demote(self, graph: Graph) -> Iterator[int]:
        changed: set[Pattern] = set()
        for name, host in list(self._site_stats.hosts.items()):
            if self._versions.get(name) == host.version or not self._limits.patience(name):
                continue
            self._versions[name] = host.version
            waiting = {
                host.node_of(pattern)
                for pattern, counts in host.pattern_counts()
                if counts.pending > 0
            }
            trap_rule = TrapRule(host, self._limits.patience(name))
            before = self._demoted.pop(name, {})
            demoted = {
                pattern: steps for pattern in waiting if (steps := self._steps(pattern, trap_rule))
            }
            changed.update(p for p in waiting if demoted.get(p) != before.get(p))
            if demoted:
                self._demoted[name] = demoted
            yield len(host) + 1
        for name in self._versions.keys() - self._site_stats.hosts.keys():
            del self._versions[name]
            self._demoted.pop(name, None)
        # Where only the head of the queue is kept in order, the learner ranks it again soon.
        for nodes in graph.own_open_nodes() if changed and math.isinf(graph.head_size) else ():
            graph.rescore(
                [node for node in nodes if self._site_stats.pattern_of(node.url) in changed]
            )
            yield len(nodes) + 10

"""``FRONTIER_REVISIT``: choose the known records that a pass fetches, and audit the others."""

from __future__ import annotations

import logging
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.changes.comparison import Comparison
from scrapy_frontiers.changes.detection import REDIRECT
from scrapy_frontiers.changes.forgetting import is_known
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows.noise import Difference, Noise
from scrapy_frontiers.changes.rows.today import LONGEST_CHAIN
from scrapy_frontiers.changes.savings import Savings
from scrapy_frontiers.frontier.bound import Group, most_missed
from scrapy_frontiers.model.nodes import CONFIRMED, REDIRECTED, REVISIT, ROOT, Node, State
from scrapy_frontiers.plans.plan import Role

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.changes.freshness import Freshness
    from scrapy_frontiers.changes.rows.notes import RowNotes
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.plans.following import PlanFollowing
    from scrapy_frontiers.plans.plan import Rule

logger = logging.getLogger(__name__)

#: If more than one sample in this many has changed, the pattern's listings are not trusted.
_ONE_IN = 20


@dataclass(slots=True)
class _Audit:
    """The audit of the records that one rule of the plan matches."""

    samples: int = 0
    finds: int = 0
    skipped: int = 0
    is_widened: bool = False
    is_over: bool = False

    @property
    def is_failed(self) -> bool:
        return self.is_widened and _ONE_IN * self.finds > self.samples


class QuickPass:
    """It chooses records in rounds. A round begins each time that the queue is empty."""

    def __init__(
        self, context: Context, freshness: Freshness, following: PlanFollowing, notes: RowNotes
    ) -> None:
        self._context, self._frontier, self._config = context, context.frontier, context.config
        self._freshness, self._following = freshness, following
        self._comparison, self._metadata = Comparison(notes), self._frontier.metadata
        stored = self._metadata.get("noise")
        self._noise = Noise(
            msgpack.decode(stored, type=dict[int, tuple[int, int]]) if stored else {}
        )
        self._audits: defaultdict[Rule | None, _Audit] = defaultdict(_Audit)
        #: The records of the last round, with how their rows differed and whether they are samples.
        self._asked: dict[int, tuple[Difference, bool]] = {}
        self.skipped: set[int] = set()
        self._has_compared = False

    def may_skip(self, node: Node) -> bool:
        if self._config.revisit == "all" or node.flags & ROOT or self._config.full_pass:
            return False
        if node.flags & REDIRECTED and node.parent in self.skipped:
            return True
        if (rule := self._rule_of(node)) is None or not is_known(node):
            return False
        if History.unpack(node.history).gives_cookie:
            return False
        is_of_records = rule.is_of_records or (
            self._config.revisit == "none" and self._is_feed(rule)
        )
        return is_of_records and (rule.role is Role.LISTING or self._has_items(node))

    def _has_items(self, node: Node, redirects: int = LONGEST_CHAIN) -> bool:
        """A category may have the same pattern as its products."""
        history = History.unpack(node.history)
        if history.items is not None and history.checksum != REDIRECT:
            return history.items > 0
        last = self._frontier.graph.get(node.key)
        if last is None or not (last.redirected and redirects):
            return last is not None and last.new_items > 0
        targets = self._frontier.nodes.get(last.link_keys).values()
        return any(self._has_items(target, redirects - 1) for target in targets)

    def decide(self, waiting: list[Node]) -> list[Node]:
        """Queue the next round of the waiting records.

        If none must be fetched, skip and return them all.
        """
        self._learn()
        if self._config.revisit == "none":
            chosen = [node for node in waiting if History.unpack(node.history).must_run]
        else:
            chosen = self._choose(waiting) if waiting else []
        for node in chosen:
            self._frontier.skipped.release(node)
        if chosen:
            return []
        if waiting and self._config.revisit == "changed":
            self._comparison.note_skipped(waiting)
        for node in waiting:
            self._audits[self._rule_of(node)].skipped += 1
            self._frontier.nodes.move(node, State.DONE, node.score)
        self._freshness.noisy_fields.note((), len(waiting))
        self.skipped.update(node.key for node in waiting)
        self._context.stats["frontier/changes/skipped"] += len(waiting)
        return waiting

    def delisted(self, nodes: list[Node]) -> set[Node]:
        """Those that had rows, and have none today."""
        return self._comparison.delisted(nodes) if self._config.revisit == "changed" else set()

    def read_after_all(self, nodes: list[Node]) -> None:
        for node in (node for node in nodes if node.key in self.skipped):
            self.skipped.remove(node.key)
            self._audits[self._rule_of(node)].skipped -= 1
            self._context.stats["frontier/changes/skipped"] -= 1
            self._frontier.requeue([node], REVISIT | CONFIRMED)

    def weights_of_listings(self) -> dict[int, int]:
        """By key, how much each shows of its records' items."""
        return self._comparison.today(afresh=True).weights

    def settle(self) -> None:
        """At the end of the pass, note its savings and the rows of the records it has read."""
        self._learn()
        this, today = self._freshness.this_pass, self._comparison.today(afresh=True)
        results: list[tuple[Difference, bool]] = []
        for nodes in self._frontier.nodes.scan({State.DONE}):
            read = (node for node in nodes if History.unpack(node.history).last_pass == this.number)
            records = [n for n in read if (rule := self._rule_of(n)) and rule.is_of_records]
            for node, places in self._comparison.note_read(records, today):
                if self._config.revisit == "all":
                    results.append((places, self._has_changed(node)))
        self._noise.learn(results)
        self._metadata.set("noise", msgpack.encode(self._noise.alarms))
        shown = today.shares()
        for name in set(self._config.item_key).difference(self._config.watch):
            shown.pop(name, None)  # it cannot change
        self._report(sum(all(map(self._noise.is_noise, places)) for places, _ in results), shown)

    def _choose(self, waiting: list[Node]) -> list[Node]:
        """The records to fetch now."""
        due = {node for node in waiting if self._freshness.is_due(History.unpack(node.history))}
        found = dict(
            self._comparison.differences([n for n in waiting if n not in due], self.skipped)
        )
        differences = {node: places for node, places in found.items() if places is not None}
        sure = [node for node in waiting if node in due or found.get(node, ()) is None]
        if not self._has_compared:
            self._has_compared = True
            self._noise.expect(list(differences.values()))
        # The rows of an earlier run may be out of date, so they teach nothing about noise.
        read_in, this_run = self._comparison.read_in, {len(self._freshness.this_pass.runs)}
        for node in [node for node in differences if read_in(node) != this_run]:
            if not all(map(self._noise.is_noise, differences[node])):
                sure.append(node)
                del differences[node]
        suspects = self._suspects(differences)
        self._asked = {node.key: (differences[node], False) for node in suspects}
        if not (sure or suspects):
            suspects = self._samples(differences)
            self._asked = {node.key: (differences[node], True) for node in suspects}
        return sure + suspects

    def _suspects(self, differences: dict[Node, Difference]) -> list[Node]:
        """The records that differ in a field that matters, and enough others to test each untested
        field.
        """
        noise, tests, chosen = self._noise, Counter[int](), []
        counts = Counter(place for places in differences.values() for place in places)
        needed = {place: noise.tests_needed(place) for place in counts if not noise.is_noise(place)}
        for node in sorted(differences, key=lambda node: len(differences[node])):
            places = differences[node] & needed.keys()
            if any(tests[place] < needed[place] for place in places):
                tests.update(places)
                chosen.append(node)
        return chosen

    def _samples(self, unchanged: Iterable[Node]) -> list[Node]:
        by_rule: defaultdict[Rule | None, list[Node]] = defaultdict(list)
        for node in unchanged:
            by_rule[self._rule_of(node)].append(node)
        chosen = []
        for rule, nodes in by_rule.items():
            nodes.sort(key=lambda node: History.unpack(node.history).visited)
            chosen += nodes[: self._sample_size(rule, len(nodes))]
        return chosen

    def _sample_size(self, rule: Rule | None, records: int) -> int:
        audit = self._audits[rule]
        if audit.is_failed:
            if not audit.is_over and rule is not None:
                logger.warning(
                    "The listings of %s%s cannot be trusted: %d of %d records had changed although "
                    "their rows had not. All of its records are now fetched.",
                    *(rule.glob.host, rule.glob, audit.finds, audit.samples),
                )
            audit.is_over = True
            return records
        if not audit.samples:
            return math.ceil(self._config.audit * records)
        if audit.finds and not audit.is_widened:
            audit.is_widened = True
            # With this many samples, the finds would be within the limit.
            enough = _ONE_IN * audit.finds
            return max(enough - audit.samples, min(enough, math.ceil(audit.samples / 4)))
        return 0

    def _learn(self) -> None:
        results = []
        for key, node in self._frontier.nodes.get(self._asked).items():
            places, is_sample = self._asked[key]
            audit = self._audits[self._rule_of(node)]
            is_read = History.unpack(node.history).last_pass == self._freshness.this_pass.number
            has_changed = is_read and self._has_changed(node)
            # A page without an answer counts as changed, so that no field passes for noise.
            results.append((places, has_changed or not is_read))
            if is_sample and not audit.is_over:
                audit.samples, audit.finds = audit.samples + 1, audit.finds + has_changed
                self._context.stats["frontier/changes/sampled"] += 1
                self._following.other_samples += 1
        self._noise.learn(results)
        self._asked = {}

    def _has_changed(self, node: Node, steps: int = LONGEST_CHAIN) -> bool:
        """Whether the record changed in this pass.

        Its item may be on a further page, as after a redirect.
        """
        history, last = History.unpack(node.history), self._frontier.graph.get(node.key)
        if history.last_pass != self._freshness.this_pass.number:
            return False
        if history.has_changed or not steps or last is None or last.new_items:
            return history.has_changed
        links = self._frontier.nodes.get(last.link_keys).values()
        return any(self._has_changed(n, steps - 1) for n in links if n.parent == node.key)

    def _is_feed(self, rule: Rule) -> bool:
        """Whether its pages lead only to each other, as an entry does to the one before it."""
        rules = self._following.plan.hosts[rule.glob.host].rules
        return [each for each in rules if each.items] == [rule] and rule.items <= rule.pages

    def _rule_of(self, node: Node) -> Rule | None:
        return self._following.plan.rule_for(node.url)

    def _report(self, unchanged: int, shown: dict[str, float]) -> None:
        audits, plan, mode = self._audits.values(), self._following.plan, self._config.revisit
        by_plan = sum(max(host.full_crawl - host.requests, 0) for host in plan.hosts.values())
        if mode == "all":
            possible = round(unchanged * (1 - self._config.audit))
            savings = Savings(
                mode, possible=possible + (0 if self._following.is_followed else by_plan)
            )
        else:
            skipped = sum(audit.skipped for audit in audits)
            savings = Savings(mode, skipped + by_plan if skipped else 0, skipped)
            savings.sampled = sum(audit.samples for audit in audits)
            savings.unseen_at_most = most_missed(
                Group(each.skipped, each.samples, each.finds) for each in audits
            )
        savings.shown = shown
        savings.write(self._metadata)
        if savings.requests or shown or (savings.possible and unchanged):
            self._context.stats["frontier/requests_saved"] += savings.requests
            logger.info("%s", savings)

"""``top``, ``failed`` and ``dropped``."""

from __future__ import annotations

import heapq
import math
from itertools import islice
from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.selections import select
from scrapy_frontiers.cli.terminal import Row, each, progress, warn
from scrapy_frontiers.frontier.head import true_score
from scrapy_frontiers.jobs.commands import can_be_allowed
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.cli.jobs import StoredJob


def top(job: StoredJob, count: int) -> list[Row]:
    """By rank alone: politeness may let a host further down go first."""
    queues, is_by_size = job.backend.nodes.queue_sizes(), job.about.strategy == "LargeSitesFirst"

    def rank(node: Node) -> tuple[float, ...]:
        size = queues[node.host] if is_by_size and math.isfinite(node.score) else node.score
        return -node.priority, -size, -node.score, node.order

    nodes = (
        node for host in progress(queues, "Hosts") for node in job.backend.nodes.best(host, count)
    )
    return [
        {
            "score": true_score(node.score),
            "priority": node.priority,
            "depth": node.depth,
            "url": node.url,
        }
        for node in heapq.nsmallest(count, nodes, key=rank)
    ]


def failed_nodes(job: StoredJob, count: int | None = None) -> list[Node]:
    total = job.backend.nodes.counts[State.FAILED]
    nodes = each(job.backend.nodes.scan({State.FAILED}) if total else (), "Reading", total)
    return list({node.key: node for node in islice(nodes, count)}.values())


def failed(job: StoredJob, count: int | None) -> list[Row]:
    nodes = failed_nodes(job, count)
    return [{"url": node.url, "reason": str(Reason.unpack(node.reason))} for node in nodes]


def dropped_nodes(job: StoredJob, arguments: Sequence[str]) -> Iterator[tuple[Node, Drop, str]]:
    """With the rule and the URL pattern of each. An argument names a rule, or selects URLs."""
    rules = {drop.value for drop in Drop}.intersection(arguments)
    selections = select(job, [argument for argument in arguments if argument not in rules])
    nodes, unmatched = job.backend.nodes, rules | {selection.name for selection in selections}
    states = {State.DROPPED, State.DONE}
    for node in each(nodes.scan(states), "Reading", sum(nodes.counts[s] for s in states)):
        if (drop := Reason.unpack(node.reason).drop) is not None:
            pattern = str(job.site_stats.pattern_of(node.url))
            named = rules & {drop.value}
            named.update(
                s.name for s in selections if (pattern == s.row if s.row else s.matches(node.url))
            )
            unmatched -= named
            if named or not arguments:
                yield node, drop, pattern
    for name in sorted(unmatched - rules):
        warn(f"Nothing dropped matches {name}.")


def dropped(job: StoredJob, patterns: Sequence[str], count: int | None) -> list[Row]:
    """Each URL of the given patterns or, without any, a row for each rule and pattern."""
    found = dropped_nodes(job, patterns)
    if patterns:
        return [{"rule": drop.value, "url": node.url} for node, drop, _ in islice(found, count)]
    rows: dict[tuple[Drop, str], dict[str, Any]] = {}
    for node, drop, pattern in found:
        empty = {"rule": drop.value, "dropped": 0, "kept": 0, "pattern": pattern}
        row = rows.setdefault((drop, pattern), empty | {"example": node.url})
        row["dropped"] += 1
        row["kept"] += can_be_allowed(node)
    return [*sorted(rows.values(), key=lambda row: (row["rule"], -row["dropped"]))[:count]]

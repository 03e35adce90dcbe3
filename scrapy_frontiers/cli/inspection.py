"""``top``, ``failed`` and ``dropped``."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.terminal import Row, each, progress
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.extensions.job.commands import can_be_allowed
from scrapy_frontiers.frontier.filters import UrlFilter
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob
    from scrapy_frontiers.yields.patterns import Pattern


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
        {"score": node.score, "priority": node.priority, "depth": node.depth, "url": node.url}
        for node in heapq.nsmallest(count, nodes, key=rank)
    ]


def failed_nodes(job: StoredJob, count: int | None = None) -> list[Node]:
    total = job.backend.nodes.counts[State.FAILED]
    nodes = each(job.backend.nodes.scan({State.FAILED}) if total else (), "Reading", total)
    return list({node.key: node for node in islice(nodes, count)}.values())


def failed(job: StoredJob, count: int | None) -> list[Row]:
    nodes = failed_nodes(job, count)
    return [{"url": node.url, "reason": str(Reason.unpack(node.reason))} for node in nodes]


def dropped_nodes(job: StoredJob, patterns: Sequence[str]) -> Iterator[tuple[Node, Drop, str]]:
    """With the rule and the URL pattern of each. ``patterns`` are as in FRONTIER_DENY, or these."""
    patterns = list(map(without_callback, patterns))
    ledger, nodes = job.ledger, job.backend.nodes
    names = {drop.value for drop in Drop} | table_patterns(job).keys() if patterns else set()
    matchers = [_matcher(pattern) for pattern in patterns if pattern not in names]
    states = {State.DROPPED, State.DONE}
    for node in each(nodes.scan(states), "Reading", sum(nodes.counts[s] for s in states)):
        if (drop := Reason.unpack(node.reason).drop) is not None:
            pattern = str(ledger.pattern_of(node.url))
            is_named = pattern in patterns or drop.value in patterns
            if not patterns or is_named or any(f.denies(node.url) for f in matchers if f):
                yield node, drop, pattern


def table_patterns(job: StoredJob) -> dict[str, Pattern]:
    found = (pattern for host in job.ledger.hosts.values() for pattern, _ in host.tallies())
    return {str(pattern._replace(callback="")): pattern for pattern in found}


def without_callback(pattern: str) -> str:
    """The table of patterns shows each one's callback, which a dropped node does not know."""
    return re.sub(r" \([\w <>]+\)$", "", pattern.strip())


def _matcher(pattern: str) -> UrlFilter | None:
    try:
        return UrlFilter(Config(deny=(pattern,))) if pattern else None
    except SettingError:  # a URL pattern need not be a regular expression
        return None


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

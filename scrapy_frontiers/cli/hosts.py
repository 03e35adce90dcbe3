"""``hosts``: what became of each site."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scrapy_frontiers.cli.terminal import each
from scrapy_frontiers.files import inert
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.model.answers import REFUSED, is_refusal
from scrapy_frontiers.model.nodes import FINISHED, Node, State
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob

_COLUMNS = "host", "requests", "items", "pending", "outcome"


@dataclass(slots=True)
class _Tally:
    #: Its download slot, by which budgets and blocks know it.
    slot: str = ""
    requests: int = 0
    pending: int = 0
    answered: int = 0
    refused: int = 0
    #: A test has shown a block.
    was_blocked: bool = False

    def add(self, node: Node) -> None:
        self.slot, reason = node.host, node.reason or ""
        if node.state not in FINISHED:
            self.pending += 1
            self.answered += bool(node.history)
            return
        self.requests += 1
        if node.state is State.FAILED and is_refusal(reason):
            self.refused += 1
            self.was_blocked |= reason.startswith(REFUSED)
        else:
            self.answered += node.state is State.DONE or reason.startswith("HTTP status")


def hosts(job: StoredJob) -> list[dict[str, Any]]:
    tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
    nodes, config = job.backend.nodes, job.config
    for node in each(nodes.scan(set(State) - {State.DROPPED}), "Pages", nodes.counts.total()):
        tallies[split(node.url).host].add(node)
    blocked, retired = job.hosts_off(Off.BLOCKED), job.hosts_off(Off.RETIRED)

    def outcome(tally: _Tally, items: int) -> str:
        if tally.slot in blocked or tally.was_blocked:
            return "blocked"
        if tally.pending:
            has_pages = 0 < config.max_pages_per_host <= tally.requests
            is_spent = has_pages or 0 < config.max_items_per_host <= items or tally.slot in retired
            return "at its budget" if is_spent else "pending"
        if items or tally.answered:
            return "done" if items else "no item"
        return "blocked" if tally.refused else "unreachable"

    rows = []
    for host, tally in sorted(tallies.items()):
        items = job.site_stats.host(host).total.new_items
        row = host, tally.requests, items, tally.pending, outcome(tally, items)
        rows.append(dict(zip(_COLUMNS, row, strict=True)))
    return rows


def as_csv(rows: list[dict[str, Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows([_COLUMNS, *(map(inert, r.values()) for r in rows)])
    return text.getvalue().encode()

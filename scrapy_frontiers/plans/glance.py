"""See whether a crawl went as its plan says, without the cost of a survey."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.model.answers import has_answered
from scrapy_frontiers.model.nodes import FINISHED, REDIRECTED, ROOT, SAMPLE
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.plans.surveying import read_items

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.plans.plan import Plan

#: By this share the number of a host's items may drift before its plan is made again.
_DRIFT = 0.05


def items_if_as_planned(backend: Backend, plan: Plan) -> int | None:
    """None if a page has failed or has no rule, or if the items are not the expected ones."""
    items: defaultdict[str, set[int]] = defaultdict(set)
    sampled: set[int] = set()
    start_pages, unnamed = set(), set()
    for nodes in backend.nodes.scan(FINISHED):
        notes = read_items(backend.metadata, [node.key for node in nodes])
        for node, note in zip(nodes, notes, strict=True):
            if not has_answered(node):
                return None
            rule = plan.rule_for(node.url)
            if node.flags & ROOT:
                start_pages.add(node.page)
            elif rule is None and not node.flags & (REDIRECTED | SAMPLE):
                unnamed.add(node.page)
            is_sample = node.flags & SAMPLE and (rule is None or rule.skips(is_from_items=True))
            (sampled if is_sample else items[split(node.url).host]).update(
                note.items if note else ()
            )
    for name in plan.hosts.keys() | items.keys():
        expected = plan.hosts[name].expected_items if name in plan.hosts else 0
        if abs(len(items[name]) - expected) > _DRIFT * expected:
            return None
    has_news = unnamed - start_pages or sampled.difference(*items.values())
    return None if has_news else sum(map(len, items.values()))

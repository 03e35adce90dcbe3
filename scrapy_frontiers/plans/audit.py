"""Choose the skipped links whose pages are likeliest to show that a plan misses items."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING

from scrapy_frontiers.patterns.globs import kind_of
from scrapy_frontiers.plans.plan import Plan, Role

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from random import Random

    from scrapy_frontiers.model.nodes import Node

_LEAST_SAMPLES = 20
#: For this many samples, one of their links is checked too.
_SAMPLES_FOR_A_LINK = 4


def sample_size(share: float, pages_with_items: int, other_samples: int) -> int:
    least = max(_LEAST_SAMPLES - other_samples, _LEAST_SAMPLES // 4)
    return max(math.ceil(share * pages_with_items), least) if share else 0


def draw_samples(skipped: Iterable[Node], plan: Plan, size: int, dice: Random) -> list[Node]:
    """Draw from each rule in turn.

    Two thirds come from rules that have linked to items or are untried.
    """
    likely: defaultdict[object, list[Node]] = defaultdict(list)
    others: defaultdict[object, list[Node]] = defaultdict(list)
    for node in skipped:
        rule = plan.rule_for(node.url)
        is_likely = rule is None or rule.leads_to or not rule.tried
        (likely if is_likely else others)[rule].append(node)
    first = _across(likely.values(), dice)
    turns = zip_longest(first, first, _across(others.values(), dice))
    return list(islice(filter(None, chain.from_iterable(turns)), size))


def draw_links(links: Iterable[Node], plan: Plan, samples: int, dice: Random) -> list[Node]:
    """Draw from the samples' links: first those that look like records, then those of unknown
    kinds.
    """
    records: defaultdict[object, list[Node]] = defaultdict(list)
    others: defaultdict[object, list[Node]] = defaultdict(list)
    for node in links:
        rule = plan.rule_for(node.url)
        if rule is None or rule.role is not Role.SKIP:
            is_record = rule is not None and rule.role is Role.ITEMS
            (records if is_record else others)[
                node.parent if is_record else kind_of(node.url)
            ].append(node)
    drawn = chain(_across(records.values(), dice), _across(others.values(), dice))
    return list(islice(drawn, math.ceil(samples / _SAMPLES_FOR_A_LINK)))


def _across(groups: Iterable[list[Node]], dice: Random) -> Iterator[Node]:
    """One of each group in turn, all in random order."""
    shuffled = [dice.sample(group, len(group)) for group in groups]
    dice.shuffle(shuffled)
    return filter(None, chain.from_iterable(zip_longest(*shuffled)))

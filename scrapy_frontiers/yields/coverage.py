"""The share of all items, or of all relevant pages, that a job has probably found."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.yields.curve import Estimate
    from scrapy_frontiers.yields.ledger import Ledger

_FEW_PAGES = 0.05


def counts_items(ledger: Ledger, *, has_topic: bool) -> bool:
    """False if relevant pages are what is counted, since all pages or none have an item."""
    total = ledger.total
    return not has_topic or (total.items > 0 and total.itemless > _FEW_PAGES * total.requests)


def estimate(ledger: Ledger, pending: int, *, has_topic: bool, is_guided: bool) -> Estimate | None:
    """``is_guided`` says that the best requests go first, so that a dry spell means something."""
    if not counts_items(ledger, has_topic=has_topic):
        curve = ledger.relevant_curve
        rate = 0.0 if is_guided else curve.now.found / max(curve.now.requests, 1)
        return curve.estimate(pending, rate * pending)
    queued = sum(
        max(tally.pending, 0) * tally.new_items / tally.requests
        for host in ledger.hosts.values()
        if host.total.fruitful
        for _, tally in host.tallies()
        if tally.fruitful
        and (not is_guided or (tally.since_item < 3 and 2 * tally.fruitful >= tally.requests))
    )
    if not is_guided:  # hosts that have not been reached are like the others
        unseen = (host for host in ledger.hosts.values() if not host.total.requests)
        waiting = sum(tally.pending for host in unseen for _, tally in host.tallies())
        queued += waiting * ledger.total.new_items / max(ledger.total.requests, 1)
    return ledger.item_curve.estimate(pending, queued)


def describe(found: Estimate, noun: str) -> str:
    if not found.remaining:
        return f"{found.found} {noun}, and no request is left"
    low, high = (math.floor(100 * share) for share in found.range)
    return f"{found.found} {noun}, an estimated {low} to {high}% of all"

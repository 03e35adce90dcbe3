"""The share of all items, or of all relevant pages, that a job has probably found."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import TYPE_CHECKING

from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.site_stats.counts import FEW_PAGES
from scrapy_frontiers.site_stats.skipped import skipped

if TYPE_CHECKING:
    from scrapy_frontiers.site_stats.curve import Estimate
    from scrapy_frontiers.site_stats.hosts import HostStats
    from scrapy_frontiers.site_stats.site_stats import SiteStats

_UNPRODUCTIVE = Drop.TRAP_UNPRODUCTIVE.value


def counts_items(site_stats: SiteStats, *, has_topic: bool) -> bool:
    """False if relevant pages are what is counted, since all pages or none have an item."""
    total = site_stats.total
    return not has_topic or (total.items > 0 and total.itemless > FEW_PAGES * total.requests)


def estimate(
    site_stats: SiteStats, pending: int, *, has_topic: bool, is_guided: bool
) -> Estimate | None:
    """``is_guided`` says that the best requests go first, so that a dry spell means something."""
    if not counts_items(site_stats, has_topic=has_topic):
        curve = site_stats.curves.relevant_pages
        rate = 0.0 if is_guided else curve.now.found / max(curve.now.requests, 1)
        return curve.estimate(pending, rate * pending)
    queued = sum(
        _waiting_items(host, has_queue=pending > 0, is_guided=is_guided)
        for host in site_stats.hosts.values()
    )
    if pending and not is_guided:  # hosts that have not been reached are like the others
        unseen = (host for host in site_stats.hosts.values() if not host.total.requests)
        waiting = sum(counts.pending for host in unseen for _, counts in host.pattern_counts())
        queued += waiting * site_stats.total.new_items / max(site_stats.total.requests, 1)
    found = site_stats.curves.items.estimate(pending, queued)
    return found and found._replace(skipped=skipped(site_stats).missing_at_most)


def _waiting_items(host: HostStats, *, has_queue: bool, is_guided: bool) -> float:
    """The sum over its patterns of the requests that were not answered yet, times their rate."""
    items = 0.0
    for pattern, counts in host.pattern_counts() if host.total.fruitful else ():
        waiting = max(counts.pending, 0) if has_queue else 0
        if host.items_decide:
            waiting += counts.dropped.get(_UNPRODUCTIVE, 0)
        if unlinked := counts.dropped.get(Drop.UNLINKED.value):
            items += unlinked * host.model[host.node_of(pattern)].items
        if waiting or counts.refused > 0:
            rate = host.model.rate(host.node_of(pattern), attrgetter("items"), 0.0)
            # What a learner leaves waiting is no better than what it has lately chosen.
            items += waiting * (min(rate, host.model[pattern.root].items) if is_guided else rate)
            items += counts.refused * rate
    return items


def describe(found: Estimate, noun: str) -> str:
    if not (found.remaining or found.skipped):
        return f"{found.found} {noun}, and no request is left"
    low, high = (math.floor(100 * share) for share in found.range)
    return f"{found.found} {noun}, an estimated {low} to {high}% of all"

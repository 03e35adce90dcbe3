"""Read the statistics and the items that earlier releases have stored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scrapy_frontiers.patterns.outlines import Scope
from scrapy_frontiers.site_stats.counts import Census
from scrapy_frontiers.site_stats.hashes import hash_of
from scrapy_frontiers.site_stats.page_notes import PageNote
from scrapy_frontiers.site_stats.rates import Evidence, SiteModel

if TYPE_CHECKING:
    from collections.abc import Mapping

    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.site_stats.hosts import HostRecord


def note_of_old_page(record: PageRecord) -> PageNote:
    """Before 0.4.0, a job kept only the number of a page's new items."""
    return PageNote([hash((record.key, number)) for number in range(record.new_items)])


def old_digest(fields: Mapping[str, Any]) -> int:
    """What earlier releases stored for an item whose fields MessagePack cannot sort."""
    return hash_of(repr(["", fields]))


def add_rates(record: HostRecord) -> None:
    """Format 1 had counts and streaks. A pattern's rates begin as its means over the whole job."""
    record.pattern_counts = {
        p: counts for p, counts in record.pattern_counts.items() if p.scope is Scope.EXACT
    }
    total, model = record.total, SiteModel(record.evidence)
    record.census = Census(pages=total.requests, snapshots=total.requests - total.itemless)
    # These rules stood for any word as a parameter's value.
    record.aliases = {k: votes for k, votes in record.aliases.items() if not k.endswith("=word")}
    for pattern, counts in record.pattern_counts.items():
        if not (requests := counts.requests):
            continue
        led_to_item = requests if counts.route else counts.fruitful
        own = Evidence(requests, dry=0 if led_to_item else requests, led_to_item=led_to_item)
        own.items, own.worth = counts.new_items / requests, led_to_item / requests
        for evidence in model.open(pattern._replace(callback="")):
            evidence.merge(own)

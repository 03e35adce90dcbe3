"""Bring an account of format 1, which had counts and streaks but no rates, up to date."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.yields.patterns import Scope
from scrapy_frontiers.yields.rates import Evidence, SiteModel
from scrapy_frontiers.yields.tallies import Census

if TYPE_CHECKING:
    from scrapy_frontiers.yields.hosts import HostRecord


def add_rates(record: HostRecord) -> None:
    """A pattern's rates begin as its means over the whole job."""
    record.tallies = {p: tally for p, tally in record.tallies.items() if p.scope is Scope.EXACT}
    total, model = record.total, SiteModel(record.evidence)
    record.census = Census(pages=total.requests, snapshots=total.requests - total.itemless)
    # These rules stood for any word as a parameter's value.
    record.aliases = {k: votes for k, votes in record.aliases.items() if not k.endswith("=word")}
    for pattern, tally in record.tallies.items():
        if not (requests := tally.requests):
            continue
        paid = requests if tally.route else tally.fruitful
        own = Evidence(requests, dry=0 if paid else requests, paid=paid)
        own.items, own.worth = tally.new_items / requests, paid / requests
        for evidence in model.open(pattern._replace(callback="")):
            evidence.merge(own)

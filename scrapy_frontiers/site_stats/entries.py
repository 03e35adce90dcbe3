"""An entry of the journal."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import msgspec

from scrapy_frontiers.patterns.outlines import Pattern
from scrapy_frontiers.site_stats.counts import Credit, Outcome

if TYPE_CHECKING:
    from scrapy_frontiers.model.placement import Placement


class Entry(msgspec.Struct, omit_defaults=True):
    """A change to the statistics. The fields are stored by name."""

    writer: str = ""
    number: int = 0
    page: Outcome | None = None
    #: Changes in the number of pending requests.
    pending: list[tuple[Pattern, int]] = []
    #: The same for the pages that a block has failed.
    refused: list[tuple[Pattern, int]] = []
    #: The pattern, the rule, a change in the number of drops, and an example.
    drops: list[tuple[Pattern, str, int, str]] = []
    #: A host, a rule of ``traps.aliases``, and whether a page agreed with it.
    aliases: list[tuple[str, str, bool]] = []
    credits: list[Credit] = []
    #: By host, changes in the number of links that unfinished pages without items have queued.
    early_links: list[tuple[str, int]] = []
    #: In format 1, in place of ``credits``.
    routes: list[str] = []
    #: Hashes, as little-endian 64-bit integers. Those of facts are in ``urls``.
    items: bytes = b""
    texts: bytes = b""
    urls: bytes = b""

    def split(self, placement: Placement, source: int) -> dict[int, Entry]:
        """By shard, the part that concerns its hosts. The hashes stay with the page."""
        if placement.shards == 1:
            return {source: self}
        of_host, parts = placement.of_host, defaultdict[int, Entry](Entry)
        if self.page or self.texts or self.urls:
            own = Entry(page=self.page, items=self.items, texts=self.texts, urls=self.urls)
            parts[of_host(self.page.pattern.host) if self.page else source] = own
        for name in ("pending", "refused", "drops"):
            for row in getattr(self, name):
                getattr(parts[of_host(row[0].host)], name).append(row)
        for name in ("aliases", "early_links"):
            for row in getattr(self, name):
                getattr(parts[of_host(row[0])], name).append(row)
        for credit in self.credits:
            parts[placement.of_url(credit.url)].credits.append(credit)
        return parts

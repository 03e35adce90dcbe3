"""What one request has brought, and the sum of that for a pattern."""

from __future__ import annotations

from enum import IntEnum

import msgspec

from scrapy_frontiers.yields.patterns import Pattern

_MAX_LEADS = 24


class Novelty(IntEnum):
    """Of a response's content. The numbers are stored."""

    REPEATED = 0
    #: It differs from all before, but perhaps only in a number or in its choice of known text.
    DISTINCT = 1
    NEW = 2


class Outcome(msgspec.Struct, omit_defaults=True):
    """Of one request. The fields of both classes are stored by name."""

    pattern: Pattern
    url: str
    items: int = 0
    new_items: int = 0
    #: The spider has read it as a page, so that it says something if there was no item.
    is_page: bool = False
    is_relevant: bool = False
    #: The requests that it added to the queue.
    queued: int = 0
    # The rest is known only to the trap guard.
    #: None for an error, a redirect, and a response without a body.
    novelty: Novelty | None = None
    is_judged: bool = False
    #: A page about the same thing, with no more parameters, had been fetched before it.
    is_view: bool = False
    #: How many links it was the first to show, by pattern.
    links: list[tuple[Pattern, int]] = []
    #: Some of those links are to another pattern that still yields.
    leads_on: bool = False
    #: It brought something, and a page that linked to it did.
    vouches: bool = False
    is_vouched: bool = False

    @property
    def weight(self) -> int:
        """A page that branches out counts for more, since its trap grows while it is judged."""
        folder = self.pattern.path[:1]
        links = sum(count for link, count in self.links if link.path[:1] == folder)
        return 1 + (links > 1) + (links > 4)


class Tally(msgspec.Struct, omit_defaults=True):
    example: str = ""
    requests: int = 0
    items: int = 0
    new_items: int = 0
    #: Pages: with a new item; with only known items or content; with no item at all.
    fruitful: int = 0
    duplicates: int = 0
    itemless: int = 0
    pending: int = 0
    queued: int = 0
    #: By rule.
    dropped: dict[str, int] = {}
    dropped_example: str = ""
    #: One of its pages through which a new item was reached, whatever its callback.
    route: str = ""

    #: Pages whose content was at least distinct, and pages that were views.
    distinct: int = 0
    views: int = 0
    #: The weight of the pages since the last with a new item, a link that leads on, new
    #: content, and distinct content.
    since_item: int = 0
    since_lead: int = 0
    since_new: int = 0
    since_distinct: int = 0
    #: The same since the last that brought anything, of the pages that nothing vouched for.
    unvouched_in_vain: int = 0
    #: Repeated pages in a row, of those that were vouched for.
    vouched_repeats: int = 0
    #: The longest that ``since_item`` has been before an item.
    longest_gap: int = 0
    #: New links to its own pattern.
    own_links: int = 0
    #: For the other patterns that it has had new links to, ``requests`` at the last of them.
    leads: dict[Pattern, int] = {}

    def add(self, page: Outcome, weight: int) -> None:
        self.requests += 1
        self.queued += page.queued
        self.items += page.items
        self.new_items += page.new_items
        self.itemless += page.is_page and not page.items
        if page.new_items:
            self.example = self.example if self.fruitful else page.url
            self.fruitful += 1
            self.longest_gap, self.since_item = max(self.longest_gap, self.since_item), 0
        else:
            self.example = self.example or page.url
            self.duplicates += page.items > 0 or page.novelty is Novelty.REPEATED
            self.since_item += weight
        if page.is_judged:
            self.views += page.is_view
            self.distinct += bool(page.novelty)
            self.since_lead = 0 if page.leads_on else self.since_lead + weight
            self.since_new = 0 if page.novelty is Novelty.NEW else self.since_new + weight
            if not page.is_vouched:
                self.unvouched_in_vain = 0 if page.vouches else self.unvouched_in_vain + weight
            if page.novelty is not None:
                self.since_distinct = 0 if page.novelty else self.since_distinct + weight
                self.vouched_repeats = 0 if page.novelty else self.vouched_repeats + page.is_vouched

    def add_lead(self, pattern: Pattern) -> None:
        self.leads.pop(pattern, None)
        self.leads[pattern] = self.requests
        if len(self.leads) > _MAX_LEADS:
            del self.leads[next(iter(self.leads))]

    def merge(self, other: Tally) -> None:
        """Two patterns have turned out to be one."""
        for name in ("since_item", "since_lead", "since_new", "since_distinct"):
            parts = [(getattr(tally, name), tally.requests) for tally in (self, other)]
            recent = [since for since, requests in parts if since < requests]
            setattr(self, name, min(recent) if recent else sum(since for since, _ in parts))
        self.leads = {
            **{pattern: at + other.requests for pattern, at in self.leads.items()},
            **{pattern: at + self.requests for pattern, at in other.leads.items()},
        }
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for rule, count in other.dropped.items():
            self.dropped[rule] = self.dropped.get(rule, 0) + count
        self.longest_gap = max(self.longest_gap, other.longest_gap)
        self.example = self.example or other.example
        self.route = self.route or other.route
        self.dropped_example = self.dropped_example or other.dropped_example


_SUMS = (
    *("requests", "items", "new_items", "fruitful", "duplicates", "itemless", "pending"),
    *("distinct", "views", "own_links", "queued"),
)

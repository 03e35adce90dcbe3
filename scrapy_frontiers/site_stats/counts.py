"""What one request has brought, and the sums of that."""

from __future__ import annotations

from enum import IntEnum

import msgspec

from scrapy_frontiers.patterns.outlines import Pattern
from scrapy_frontiers.site_stats.rates import Reward

#: The share of its pages on which even an archiver may yield no item.
FEW_PAGES = 0.05


class Novelty(IntEnum):
    """Of a response's content. The numbers are stored."""

    REPEATED = 0
    #: It differs from all before, but perhaps only in a number or in its choice of known text.
    DISTINCT = 1
    #: It has new data: several lines of numbers, an element of a JSON array, or a binary body.
    DATA = 2
    #: It has a new word, or a new phrase.
    TEXT = 3


class Outcome(msgspec.Struct, omit_defaults=True):
    """Of one request. The fields of all classes here are stored by name."""

    pattern: Pattern
    url: str
    items: int = 0
    new_items: int = 0
    #: False for a failure or a refusal, which says nothing of the page.
    is_answer: bool = True
    #: The spider has read it as a page, so that it says something if there was no item.
    is_page: bool = False
    #: Its only item holds its URL, and so may be no more than a note of the visit.
    is_snapshot: bool = False
    is_relevant: bool = False
    #: The requests that it added to the queue: in all, for pages like itself, and of its pattern.
    queued: int = 0
    like_links: int = 0
    own_links: int = 0
    #: None without the trap guard, and for a response with no content.
    novelty: Novelty | None = None
    #: A guard would have skipped it, but for the audit.
    is_sample: bool = False


class Credit(msgspec.Struct):
    """For a page through which a reward was first reached."""

    url: str
    reward: Reward = Reward.ITEM
    share: float = 1.0
    is_sample: bool = False
    #: That of the page with the reward.
    target: Pattern | None = None


class Census(msgspec.Struct, omit_defaults=True):
    """Counts of a host's pages and of their new links: in all, and for pages whose item is a
    snapshot.
    """

    pages: int = 0
    links: int = 0
    snapshots: int = 0
    snapshot_links: int = 0

    def add(self, page: Outcome) -> None:
        if page.is_page and page.is_answer:
            self.pages += 1
            self.links += page.queued
            self.snapshots += page.is_snapshot
            self.snapshot_links += page.queued * page.is_snapshot

    @property
    def is_archive(self) -> bool:
        """Whether the spider yields an item for every page.

        A spider for records has none for listings.
        """
        most = 1 - FEW_PAGES
        return 0 < most * self.pages <= self.snapshots and most * self.links <= self.snapshot_links


class Counts(msgspec.Struct, omit_defaults=True):
    """The counts that ``scrapy frontier patterns`` shows."""

    example: str = ""
    requests: int = 0
    items: int = 0
    new_items: int = 0
    #: Pages: with a new item; with only known items or content; with no item at all.
    fruitful: int = 0
    duplicates: int = 0
    itemless: int = 0
    #: Requests that went only for the audit's sake.
    samples: int = 0
    pending: int = 0
    queued: int = 0
    #: Pages that a block has failed, and that have not been asked for again.
    refused: int = 0
    #: By rule.
    dropped: dict[str, int] = {}
    dropped_example: str = ""
    #: One of its pages through which a new item was reached, whatever its callback.
    route: str = ""
    #: The pattern of the page that had that item, not yet folded.
    leads_to: Pattern | None = None

    def add(self, page: Outcome) -> None:
        self.requests += 1
        self.queued += page.queued
        self.items += page.items
        self.new_items += page.new_items
        self.itemless += page.is_page and page.is_answer and not page.items
        self.samples += page.is_sample and page.is_answer
        if page.new_items:
            self.example = self.example if self.fruitful else page.url
            self.fruitful += 1
        else:
            self.example = self.example or page.url
            self.duplicates += page.items > 0 or page.novelty is Novelty.REPEATED

    def merge(self, other: Counts) -> None:
        """Two patterns have turned out to be one."""
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for rule, count in other.dropped.items():
            self.dropped[rule] = self.dropped.get(rule, 0) + count
        self.example = self.example or other.example
        self.route, self.leads_to = self.route or other.route, self.leads_to or other.leads_to
        self.dropped_example = self.dropped_example or other.dropped_example


_SUMS = (
    *("requests", "items", "new_items", "fruitful", "duplicates", "itemless", "samples"),
    *("pending", "queued", "refused"),
)

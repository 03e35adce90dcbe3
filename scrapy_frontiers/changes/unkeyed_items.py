"""Items without a key go on together, if any of them differs or their page's text does."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from itemadapter import is_item
from xxhash import xxh32_intdigest

from scrapy_frontiers.changes.detection import Verdict
from scrapy_frontiers.changes.history import ItemDigests
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.site_stats.identity import hash_of_fields

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.changes.freshness import Freshness
    from scrapy_frontiers.changes.page_changes import PageChanges
    from scrapy_frontiers.model.visits import Visit

_MOST_FIELDS = 40


class UnkeyedItems(CrawlPart, PageHandler):
    """The digests are sums, so that the order of the items does not count."""

    def __init__(self, freshness: Freshness, page: PageChanges) -> None:
        super().__init__(freshness.context)
        self._freshness, self._page = freshness, page
        self._identity = self.context.tracker.identity
        self._begin()

    def item(self, visit: Visit, item: object) -> bool:
        if not (type(item) is dict or is_item(item)):
            return True
        if self.config.item_key and self._identity.key(item) is not None:
            return True
        check = self._page.check
        try:
            self._add(item)
        except Exception:  # it refers to itself, say
            check.before.item_digests = ItemDigests.owed()
        if check.verdict is not Verdict.UNCHANGED:
            return True
        self._held.append(item)
        return False

    def callback_ended(self, visit: Visit) -> Sequence[object]:
        check, held = self._page.check, self._held
        before, sums = check.before.item_digests, self._sums
        by_field = {_short(name): total % 2**16 for name, total in self._by_field.items()}
        now = check.after.item_digests = ItemDigests(sums[0] % 2**64, sums[1] % 2**64, by_field)
        differs = before is not None and not now.is_like(before)
        if before and before.by_field and by_field:
            old = before.by_field if differs else by_field
            self._freshness.noisy_fields.note(
                [n for n in self._by_field if by_field[_short(n)] != old.get(_short(n))]
            )
        if check.verdict is Verdict.UNCHANGED and differs and before != ItemDigests.owed():
            check.verdict = Verdict.CHANGED
        self._begin()
        visit.has_same_items |= bool(held) and not differs
        return held if differs else ()

    def abandoned(self, visit: Visit) -> None:
        self._begin()

    def _begin(self) -> None:
        self._held: list[object] = []
        self._sums, self._by_field = [0, 0], Counter[str]()

    def _add(self, item: object) -> None:
        kind, fields = type(item).__name__, self._identity.fields(item)
        lasting = self._freshness.clocks.without_now(fields, self._page.body)
        self._sums[0] += hash_of_fields(kind, fields)
        self._sums[1] += hash_of_fields(kind, lasting)
        for name, value in lasting.items():
            if name in self._by_field or len(self._by_field) < _MOST_FIELDS:
                self._by_field[name] += hash_of_fields("", {"": value})


def _short(name: object) -> int:
    return xxh32_intdigest(ascii(name).encode()) % 2**16

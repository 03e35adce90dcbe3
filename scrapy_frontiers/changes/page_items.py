"""Compare one page's keyed items with what it had, and only then with the job's records."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from itemadapter import is_item
from msgspec.structs import replace

from scrapy_frontiers.changes.clocks import without_then
from scrapy_frontiers.changes.item_changes import UNREPORTED, ItemChanges, Passing
from scrapy_frontiers.changes.removals import KNOWN
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.frontier.outage import Lookups
from scrapy_frontiers.items.history import Change, as_json
from scrapy_frontiers.items.records import (
    NO_ITEM,
    ItemRecord,
    PageItems,
)
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.arguments import spelled_out
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import RERUN, UNSTORED, Node, PageRecord, State
from scrapy_frontiers.site_stats.identity import hash_of_fields
from scrapy_frontiers.site_stats.upgrade import old_digest

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from scrapy_frontiers.changes.page_changes import PageChanges
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Items:
    stored: PageItems
    #: Digests by identity: at the last visit, and at this one.
    before: dict[int, int]
    #: The store was away when the page's earlier items were looked up.
    is_unknown: bool
    now: dict[int, int] = field(default_factory=dict)
    #: As ``now``, but never UNREPORTED.
    digests: dict[int, int] = field(default_factory=dict)
    passing: list[Passing] = field(default_factory=list)
    changed_fields: set[str] = field(default_factory=set)


class PageItemChanges(CrawlPart, PageHandler):
    def __init__(self, changes: ItemChanges, page: PageChanges) -> None:
        super().__init__(changes.context)
        self._changes, self._page, self._records = changes, page, changes.records
        self._identity = self.context.tracker.identity
        self._items: _Items | None = None
        self._must_run_again = False

    def sending(self, visit: Visit) -> None:
        """Read the page's items now. Redis has just answered, and may be away later."""
        node = visit.node
        if self.frontier.backend.shared and node.history and self._items_of(node).is_unknown:
            self._items = None

    def item(self, visit: Visit, item: object) -> bool:
        if not (type(item) is dict or is_item(item)) or (key := self._identity.key(item)) is None:
            return True
        items = self._items_of(visit.node)
        try:
            return not items.is_unknown and self._is_news(visit, items, item, key)
        except FrontierError:
            raise
        except Exception as error:  # it refers to itself, say
            logger.error("Cannot compare an item of %s: %.200r", visit.node.url, error)
            self.context.lose_item_of(visit, error)
            return False
        finally:
            visit.has_same_items = bool(items.now) and items.now == items.before

    def abandoned(self, visit: Visit) -> None:
        self._end()

    def redirected(self, visit: Visit, key: int) -> None:
        if visit.node.history and visit.answer is not Answer.REFUSED:
            self._store(visit, self._items_of(visit.node))
        self._end()

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        """A page that has failed stores nothing, so its changes come out again."""
        check = self._page.check
        has_run = visit.outcome is State.DONE and not (visit.is_repeat or visit.reason)
        has_run &= visit.answer is not Answer.REFUSED
        if check.after.is_retired or (has_run and (check.verdict or visit.items)):
            items = self._items_of(visit.node)
            if items.is_unknown:
                visit.fail("its earlier items could not be looked up")
                check.discard()
                self._must_run_again = True
            else:
                self._store(visit, items)
        self._end()

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        node = visit.node
        if self._must_run_again and node.state is State.FAILED and not node.flags & UNSTORED:
            self.frontier.requeue([node])

    def _items_of(self, node: Node) -> _Items:
        if self._items is None:
            lookups = Lookups(self.frontier.metadata)
            (stored,) = self._records.pages([node.key]) if node.history else (PageItems(),)
            self._items = _Items(stored, stored.digests, lookups.have_missed)
        return self._items

    def _is_news(self, visit: Visit, items: _Items, item: object, key: dict[str, Any]) -> bool:
        is_owed = bool(visit.node.flags & RERUN)
        identity, fields = hash_of_fields(type(item).__name__, key), self._identity.fields(item)
        lasting = self._changes.freshness.clocks.without_now(fields, self._page.body)
        digest = hash_of_fields("", lasting)
        if (first := items.digests.get(identity)) is not None:
            if first != digest:
                self._identity.warn_of_shared_key(key, visit.node.url)
            return first != digest
        items.now[identity] = items.digests[identity] = digest
        if items.before.get(identity) == digest and not self.config.full_pass:
            return is_owed
        lookups, earlier = Lookups(self.frontier.metadata), self._records.item(identity)
        if lookups.have_missed:
            items.is_unknown = True
            return False
        is_same = bool(earlier and earlier.key and earlier.digest in (digest, old_digest(fields)))
        if earlier and earlier.values and not is_same:
            changed = self._changed_fields(earlier, fields, lasting)
            items.changed_fields |= changed
            if is_same := not changed:
                items.now[identity] = digest = earlier.digest
        if earlier and is_same and not self._lacks_export(earlier):
            return is_owed
        passing = self._changes.claim(visit.node, item, key, identity, digest, earlier)
        if passing is None:
            # The other page may yet fail, so this one must be read again in the next pass.
            items.now[identity], self._page.check.is_unsure = UNREPORTED, True
            return False
        passing.is_change = not is_same
        items.passing.append(passing)
        return True

    def _changed_fields(
        self, earlier: ItemRecord, fields: Mapping[str, Any], lasting: Mapping[str, Any]
    ) -> set[str]:
        """A field may have held the time of the crawl on only one of the two days."""
        before = self._identity.fields(json.loads(earlier.values))
        now, now_lasting = (json.loads(as_json(dict(each))) for each in (fields, lasting))
        return _differing(before, now) & _differing(
            without_then(before, earlier.since), now_lasting
        )

    def _lacks_export(self, record: ItemRecord) -> bool:
        """Whether an unchanged item must pass the pipelines, to be among the current items."""
        return record.is_dropped or (self.config.full_pass and not record.exported)

    def _end(self) -> None:
        if self._items is not None:
            self._changes.release(self._items.passing)
            self._items = None

    def _store(self, visit: Visit, items: _Items) -> None:
        changes, records, check = [], {}, self._page.check
        has_drops = any(each.is_dropped for each in items.passing)
        check.after.drops = check.before.drops + 1 if has_drops else 0
        for each in items.passing:
            earlier, record = each.earlier or NO_ITEM, each.record
            if each.is_dropped:  # it is offered again at the page's next visit
                items.now[each.identity] = UNREPORTED
                if earlier.key:
                    records[each.identity] = replace(earlier, is_dropped=True)
            elif each.is_change:
                records[each.identity] = record
                changes.append(Change.between(earlier, record))
            else:
                records[each.identity] = replace(record, since=earlier.since)
        check.has_new_items = items.now != items.before
        if items.before and items.now:
            self._changes.freshness.noisy_fields.note(items.changed_fields)
        self._records.set_items(records)
        self._changes.log.report(changes)
        self.frontier.metadata.increment(TOTALS, KNOWN, sum(c.kind == "new" for c in changes))
        if check.has_new_items:
            is_gone = visit.answer is Answer.GONE
            self._changes.set_items_of(visit.node, items.stored, items.now, is_gone=is_gone)


def _differing(first: Mapping[str, Any], second: Mapping[str, Any]) -> set[str]:
    both = first.keys() & second.keys()
    unequal = {name for name in both if spelled_out(first[name]) != spelled_out(second[name])}
    return unequal | (first.keys() ^ second.keys())

"""With ``FRONTIER_ITEM_KEY``, let only new and changed items through, and report removed ones."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from itemadapter import is_item
from scrapy import signals
from scrapy.exceptions import NotConfigured

from scrapy_frontiers.changes.change_log import Change, ChangeLog, as_json
from scrapy_frontiers.changes.freshness import Freshness
from scrapy_frontiers.changes.passes import Passes
from scrapy_frontiers.changes.removals import KNOWN, Removals
from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.engine.hooks import watch_pipelines
from scrapy_frontiers.errors import FrontierError, SettingError, UnavailableError
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.items.records import (
    Doubt,
    ItemRecord,
    ItemRecords,
    PageItems,
)
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.nodes import RERUN, UNSTORED, Node, PageRecord, State
from scrapy_frontiers.site_stats.hashes import HashSet
from scrapy_frontiers.site_stats.identity import as_mapping, hash_by_repr, hash_of_fields

if TYPE_CHECKING:
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)

_ITEMS_TO_INSPECT = 20
_DONE = object()
_UNKNOWN = ItemRecord(0)
#: Stands for the digest of an item whose present state has not been reported.
_UNREPORTED = 0


@dataclass(slots=True)
class _Passing:
    """An item on its way through the pipelines."""

    item: object
    identity: int
    record: ItemRecord
    earlier: ItemRecord | None
    exported: bytes = b""


@dataclass(slots=True)
class _Page:
    stored: PageItems
    #: Digests by identity: at the last visit, and at this one.
    before: dict[int, int]
    now: dict[int, int] = field(default_factory=dict)
    #: As ``now``, but never _UNREPORTED.
    digests: dict[int, int] = field(default_factory=dict)
    passing: list[_Passing] = field(default_factory=list)
    dropped: set[int] = field(default_factory=set)
    #: The store was away when the page's earlier items were looked up.
    is_unknown: bool = False


class ItemChanges(CrawlExtension):
    """An item is compared with what its own page had, and only then with the job's record."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if not (self.config.item_key and context.revisits):
            if self.config.changes_file:
                raise SettingError(
                    "FRONTIER_CHANGES_FILE needs FRONTIER_ITEM_KEY, and either "
                    "SCHEDULER=scrapy_frontiers.ChangeFilterScheduler or FRONTIER_CONTINUOUS=True."
                )
            raise NotConfigured
        self._freshness = self.frontier.extensions.find(Freshness)
        self._identity, self._metadata = context.tracker.identity, self.frontier.metadata
        self._passes = self.frontier.extensions.find(Passes) if context.makes_passes else None
        #: The identities of the changes in this run, and by ``id`` the items that are passing.
        self._reported = HashSet(megabytes=4)
        self._in_pipelines: dict[int, _Passing] = {}
        self._unknown: set[Node] = set()
        self._records, self._log = ItemRecords(self.frontier.metadata), ChangeLog(context)
        self._removals = Removals(
            self.frontier, self._records, self._log, self._freshness.run_again
        )
        self._pages: dict[Node, _Page] = {}
        #: The identities and digests of the items that are passing.
        self._passing: set[tuple[int, int]] = set()
        self._search: Iterator[None] | None = None
        self._search_due = 0.0
        self._inspected = 0
        context.crawler.signals.connect(self._item_dropped, signals.item_dropped)

    def before_request(self, visit: Visit) -> bool:
        """Read the page's items now.

        Redis has just answered, and may be away when the response comes.
        """
        if (
            self.frontier.backend.shared
            and visit.node.history
            and self._page(visit.node).is_unknown
        ):
            del self._pages[visit.node]
        return True

    def item_found(self, visit: Visit, item: object) -> bool:
        if not (type(item) is dict or is_item(item)) or (key := self._identity.key(item)) is None:
            return True
        try:
            return self._is_news(visit, item, key)
        except FrontierError:
            raise
        except Exception as error:  # it refers to itself, say
            logger.error("Cannot compare an item of %s: %.200r", visit.node.url, error)
            self.context.lose_item_of(visit, error)
            return False

    def _is_news(self, visit: Visit, item: object, key: dict[str, Any]) -> bool:
        page, is_owed = self._page(visit.node), bool(visit.node.flags & RERUN)
        if page.is_unknown:
            return False
        identity, fields = hash_of_fields(type(item).__name__, key), self._identity.fields(item)
        digest = hash_of_fields("", fields)
        if (first := page.digests.get(identity)) is not None:
            if first != digest:
                self._identity.warn_of_shared_key(key, visit.node.url)
            return first != digest
        page.now[identity] = page.digests[identity] = digest
        if page.before.get(identity) == digest and not self.config.full_pass:
            return is_owed
        misses, earlier = self._metadata.misses, self._records.item(identity)
        page.is_unknown = self._metadata.misses > misses
        if page.is_unknown:
            return False
        if earlier and earlier.key and earlier.digest in (digest, hash_by_repr("", fields)):
            return is_owed
        if not self._claim(visit, identity, digest, earlier):
            # The other page may yet fail, so this one must be read again in the next pass.
            page.now[identity], self._freshness.check_of(visit).is_unsure = _UNREPORTED, True
            return False
        if not (self._reported.add(identity) or self.config.continuous or earlier is None):
            self._identity.warn_of_shared_key(key, visit.node.url)
        if self._inspected < _ITEMS_TO_INSPECT:
            self._inspected += 1
            self._identity.warn_of_clocks(item)
        values = as_json(dict(as_mapping(item))) if self._log.has_readers else b""
        passing = _Passing(item, identity, ItemRecord(digest, as_json(key), values), earlier)
        page.passing.append(passing)
        self._in_pipelines[id(item)] = passing
        return True

    def page_ended(self, visit: Visit) -> None:
        page = self._pages.get(visit.node)
        visit.has_same_items = page is not None and bool(page.now) and page.now == page.before

    def abandoned(self, visit: Visit) -> None:
        self._end(visit)

    def redirected(self, visit: Visit, key: int) -> None:
        if visit.node.history and visit.answer is not Answer.REFUSED:
            self._store(visit, self._page(visit.node))
        self._end(visit)

    def page_finishing(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        """A page that has failed stores nothing, so its changes come out again."""
        check = self._freshness.check_of(visit)
        has_run = visit.outcome is State.DONE and not (visit.is_repeat or visit.reason)
        has_run &= visit.answer is not Answer.REFUSED
        if check.after.is_retired or (has_run and (check.verdict or visit.items)):
            own = self._page(visit.node)
            if own.is_unknown:
                visit.fail("its earlier items could not be looked up")
                check.discard()
                self._unknown.add(visit.node)
            else:
                self._store(visit, own)
                check.is_noise = own.now == own.before and not self._has_new_link(links)
        self._end(visit)

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        if visit.node in self._unknown:
            self._unknown.remove(visit.node)
            if visit.node.state is State.FAILED and not visit.node.flags & UNSTORED:
                self.frontier.requeue([visit.node])

    def forgotten(self, node: Node) -> None:
        page = self._page(node)
        del self._pages[node]
        if page.before:
            doubt = Doubt.LISTING if len(page.before) > 1 else Doubt(0)
            self._records.set_page(node.key, PageItems.of({}, self._departures(page), doubt))

    def needs(self, node: Node) -> bool:
        """A forgotten page stays until it is known whether its items are gone."""
        (page,) = self._records.pages([node.key])
        if not (is_open := max(page.departures.values(), default=0) > self._records.judged_until):
            self._records.delete_page(node.key)
        return is_open

    def review(self) -> bool:
        if self._passes is None or not self._passes.has_ended or self._search_due == math.inf:
            return False
        queued = len(self.frontier)
        try:
            for _ in self._removals.search(is_split=self._passes.is_split):
                pass
        except UnavailableError:
            return True
        self._search_due = math.inf
        return len(self.frontier) > queued

    async def start(self) -> None:
        if self.frontier.backend.workers == 1:
            self._log.recover(self._records)
        if self._log.has_readers:
            watch_pipelines(self.context.crawler, self._item_passed)

    def committed(self) -> None:
        self._log.committed()

    def close(self, reason: str) -> None:
        """The last checkpoint has been made. One more commit takes its lines out of the job."""
        backend = self.frontier.backend
        with suppress(UnavailableError):
            self._log.write()
            if backend.is_committed:
                if backend.workers == 1:
                    self._log.recover(self._records)
                backend.commit()

    def tick(self) -> None:
        self._log.write()
        if not (self.config.continuous and self.frontier.ranker.is_leader):
            return
        if self._search is None and time.time() >= self._search_due:
            self._search = self._removals.search()
        with suppress(UnavailableError):
            if self._search is None or next(self._search, _DONE) is not _DONE:
                return
        self._search, self._search_due = None, time.time() + self.config.min_revisit_interval

    def _end(self, visit: Visit) -> None:
        if (ended := self._pages.pop(visit.node, None)) is not None:
            self._passing -= {(each.identity, each.record.digest) for each in ended.passing}
            for each in ended.passing:
                self._in_pipelines.pop(id(each.item), None)

    def _page(self, node: Node) -> _Page:
        if (page := self._pages.get(node)) is None:
            misses = self._metadata.misses
            (stored,) = self._records.pages([node.key]) if node.history else (PageItems(),)
            page = self._pages[node] = _Page(stored, stored.digests)
            page.is_unknown = self._metadata.misses > misses
        return page

    def _claim(self, visit: Visit, identity: int, digest: int, earlier: ItemRecord | None) -> bool:
        """Two pages in progress may have the same change, which must come out once."""
        if (identity, digest) in self._passing:
            return False
        if (backend := self.frontier.backend).workers > 1:
            name = f"{identity} {digest} {earlier and earlier.digest}"
            if not backend.metadata.claim(name, visit.node.key):
                return False
        self._passing.add((identity, digest))
        return True

    def _store(self, visit: Visit, page: _Page) -> None:
        changes, records, check = [], {}, self._freshness.check_of(visit)
        check.after.drops = (check.before.drops + 1) * bool(page.dropped)
        for each in page.passing:
            earlier, record = each.earlier or _UNKNOWN, each.record
            if id(each.item) in page.dropped:  # it is offered again at the page's next visit
                page.now[each.identity] = _UNREPORTED
                continue
            kind, records[each.identity] = "changed" if earlier.key else "new", record
            values = record.key, record.values, earlier.values, each.exported
            changes.append(Change(kind, *values, each.identity, record.digest))
        check.has_new_items = page.now != page.before
        self._records.set_items(records)
        self._log.report(changes)
        self.frontier.metadata.increment(TOTALS, KNOWN, sum(c.kind == "new" for c in changes))
        if page.now != page.before:
            self._records.set_page(
                visit.node.key,
                PageItems.of(page.now, self._departures(page), self._doubt(visit, page)),
            )
            if self._removals.arrivals is not None:
                self._removals.arrivals |= page.now.keys() - page.before.keys()

    def _departures(self, page: _Page) -> dict[int, float]:
        if not (left := page.before.keys() - page.now.keys()) and not page.stored.departures:
            return {}
        judged = self._records.judged_until
        waiting = {each: when for each, when in page.stored.departures.items() if when > judged}
        return waiting | dict.fromkeys(left, max(time.time(), judged + 1e-3))

    def _doubt(self, visit: Visit, page: _Page) -> Doubt:
        if not page.before.keys() - page.now.keys():
            return page.stored.doubt
        is_gone = visit.answer is Answer.GONE
        doubt = Doubt.EMPTIED if not (page.now or is_gone) else Doubt(0)
        return doubt | (Doubt.LISTING if len(page.before) > 1 else Doubt(0))

    def _has_new_link(self, links: Sequence[DiscoveredLink]) -> bool:
        keys = [link.key for link in links if link.request is not None]
        return len(self.frontier.nodes.get(keys)) < len(keys)

    def _item_passed(self, item: object, result: object) -> None:
        if (passing := self._in_pipelines.get(id(item))) is not None:
            passing.exported = as_json(dict(as_mapping(result)) if is_item(result) else result)

    def _item_dropped(self, item: object, response: object) -> None:
        visit = self.context.visits_by_result.get(id(response))
        if visit is not None and (page := self._pages.get(visit.node)) is not None:
            page.dropped.add(id(item))

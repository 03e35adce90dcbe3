"""Keep the rows of each listing, and for each record those that it had when it was last read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import msgpack
from scrapy.http import Response

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows import Row, row_of_arguments, row_of_date, rows_in
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.arguments import carries_data
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import REDIRECTED, ROOT, Node, State
from scrapy_frontiers.plans.plan import Role
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from scrapy import Request

    from scrapy_frontiers.changes.page_changes import PageChanges
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit
    from scrapy_frontiers.plans.following import PlanFollowing

Rows = dict[int, list[Row]]
_OF_LISTINGS: Column[Rows] = Column(Field.ROWS_OF_LISTING, msgpack.Decoder(Rows).decode)
_OF_RECORDS: Column[list[Row]] = Column(Field.ROWS_OF_RECORD, msgpack.Decoder(list[Row]).decode)


class RowNotes(CrawlPart):
    """They are kept under any FRONTIER_REVISIT, so that the next pass can be a quick one."""

    def __init__(self, context: Context, following: PlanFollowing) -> None:
        super().__init__(context)
        self._metadata, self._following = self.frontier.metadata, following

    def of_listings(self, keys: Sequence[int]) -> Iterator[Rows]:
        return (rows or {} for rows in _OF_LISTINGS.get_many(self._metadata, keys))

    def of_records(self, keys: Sequence[int]) -> Iterator[list[Row]]:
        return (rows or [] for rows in _OF_RECORDS.get_many(self._metadata, keys))

    def set_records(self, rows: Mapping[int, list[Row]]) -> None:
        _OF_RECORDS.set_many(self._metadata, rows)

    def may_be_record(self, url: str) -> bool:
        rule = self._following.plan.rule_for(url)
        return rule is None or rule.is_of_records

    def is_listing(self, node: Node, items: int | None = None) -> bool:
        """Give ``items`` during a visit. Otherwise the number from the last visit is used."""
        if node.flags & (ROOT | REDIRECTED) == ROOT:
            return True
        items = History.unpack(node.history).items if items is None else items
        if (rule := self._following.plan.rule_for(node.url)) is None:
            return items != 1
        return not rule.is_of_records or (rule.role is Role.ITEMS and items == 0)


class PageRows(CrawlPart, PageHandler):
    def __init__(self, notes: RowNotes, page: PageChanges) -> None:
        super().__init__(notes.context)
        self._notes, self._page = notes, page
        self._response: Response | None = None
        #: For each link, its URL and the row of its arguments.
        self._links: dict[int, tuple[str, Row]] = {}

    def sending(self, visit: Visit) -> None:
        """Have the spider see a listing with no stored rows."""
        node = visit.node
        is_listing = (
            self.config.revisit == "changed" and node.history and self._notes.is_listing(node)
        )
        if is_listing and _OF_LISTINGS.get(self.frontier.metadata, node.key) is None:
            self._page.check.force(visit.request)

    def downloaded(self, visit: Visit, result: object) -> bool:
        if isinstance(result, Response):
            self._response = result
        return True

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if request.meta.get(meta.FORCE):  # without a row it is fetched in each pass
            return
        self._links[link.key] = request.url, b""
        if carries_data(request):
            with reading(self.context.crawler, request.url, "for its arguments"):
                self._links[link.key] = request.url, row_of_arguments(request)

    def abandoned(self, visit: Visit) -> None:
        self._response, self._links = None, {}

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        has_run = visit.outcome is State.DONE and not visit.is_repeat
        if (
            self._response is not None
            and has_run
            and self._notes.is_listing(visit.node, visit.items)
        ):
            _OF_LISTINGS.set(
                self.frontier.metadata, visit.node.key, self._rows(self._response, links)
            )

    def _rows(self, response: Response, links: Sequence[DiscoveredLink]) -> Rows:
        dates = self._page.check.lastmods
        for link in links:
            if link.url in dates:
                self._links.setdefault(link.key, (link.url, b""))
        wanted = {key: own for key, own in self._links.items() if self._notes.may_be_record(own[0])}
        shown: dict[str, list[Row]] = {}
        with reading(self.context.crawler, response.url, "for the rows of its links"):
            shown = rows_in(response, [url for url, _ in wanted.values()]) if wanted else {}
        rows = {
            key: [*shown.get(url, ()), *filter(None, [arguments, row_of_date(dates.get(url))])]
            for key, (url, arguments) in wanted.items()
        }
        return {key: own for key, own in rows.items() if own}

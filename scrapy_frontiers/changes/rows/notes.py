"""Keep the rows of each listing, and for each record its values and the rows that it last had."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from itemadapter import is_item
from msgspec import msgpack
from scrapy.http import HtmlResponse, Response, TextResponse

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows.in_html import HtmlRows
from scrapy_frontiers.changes.rows.in_json import JsonRows, cells_of, embedded_rows
from scrapy_frontiers.changes.rows.row import Cell, Row, hash_of, pairs_in, row_of
from scrapy_frontiers.changes.rows.terms import Values, add_values, terms_of_row
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.arguments import carries_data, own_meta
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import REDIRECTED, ROOT, Node, State
from scrapy_frontiers.plans.plan import Role
from scrapy_frontiers.relevance.html import HtmlDocument
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.site_stats.identity import own_urls
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from scrapy import Request

    from scrapy_frontiers.changes.freshness import Freshness
    from scrapy_frontiers.changes.page_changes import PageChanges
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit
    from scrapy_frontiers.plans.following import PlanFollowing

#: Of a page with more, no row is taken to show anything.
_MOST_ITEMS = 100
_DATE = "lastmod"
#: By the key of each link.
Rows = dict[int, list[Row]]
ROWS_OF_LISTINGS: Column[Rows] = Column(Field.ROWS_OF_LISTING, msgpack.Decoder(Rows).decode)
TERMS: Column[dict[int, bytes]] = Column(
    Field.TERMS_OF_LISTING, msgpack.Decoder(dict[int, bytes]).decode
)
ROWS_OF_RECORDS: Column[list[Row]] = Column(Field.ROWS_OF_RECORD, msgpack.Decoder(list[Row]).decode)
VALUES: Column[Values] = Column(Field.VALUES_OF_RECORD, msgpack.Decoder(Values).decode)
#: The fields that a record's rows showed when it was last read or skipped.
SHOWN: Column[frozenset[str]] = Column(
    Field.SHOWN_OF_RECORD, msgpack.Decoder(frozenset[str]).decode
)


class RowNotes(CrawlPart):
    """They are kept under any FRONTIER_REVISIT, so that the next pass can be a quick one."""

    def __init__(self, context: Context, freshness: Freshness, following: PlanFollowing) -> None:
        super().__init__(context)
        self.freshness, self.following = freshness, following

    def may_be_record(self, url: str) -> bool:
        rule = self.following.plan.rule_for(url)
        return rule is None or rule.is_of_records

    def is_listing(self, node: Node, items: int | None = None) -> bool:
        """Give ``items`` during a visit. Otherwise the number from the last visit is used."""
        if node.flags & (ROOT | REDIRECTED) == ROOT:
            return True
        items = History.unpack(node.history).items if items is None else items
        if (rule := self.following.plan.rule_for(node.url)) is None or rule.role is Role.SKIP:
            return items != 1
        return not rule.is_of_records or (rule.role is Role.ITEMS and items == 0)


class PageRows(CrawlPart, PageHandler):
    def __init__(self, notes: RowNotes, page: PageChanges) -> None:
        super().__init__(notes.context)
        self._notes, self._page, self._metadata = notes, page, self.frontier.metadata
        #: For each link, its URL and the cells of its arguments.
        self._links: dict[int, tuple[str, list[Cell]]] = {}
        self._values: Values = {}

    def sending(self, visit: Visit) -> None:
        """Have the spider see a page of which the job lacks the rows or the values."""
        node, check = visit.node, self._page.check
        if node.history and (self.config.revisit != "none"):
            has_terms = (
                not self._notes.is_listing(node) or TERMS.get(self._metadata, node.key) is not None
            )
            has_values = not check.before.items or VALUES.get(self._metadata, node.key) is not None
            if not (has_terms and has_values):
                check.force(visit.request)

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if request.meta.get(meta.FORCE):  # without a row it is fetched in each pass
            return
        self._links[link.key] = request.url, []
        if carries_data(request):
            with reading(self.context.crawler, request.url, "for its arguments"):
                arguments = [request.cb_kwargs, own_meta(request)]
                self._links[link.key] = request.url, list(cells_of(arguments, "arguments"))

    def item(self, visit: Visit, item: object) -> bool:
        if (type(item) is dict or is_item(item)) and (response := self._page.response) is not None:
            freshness = self._notes.freshness
            with reading(self.context.crawler, response.url, "for the values of its item"):
                fields = self.context.tracker.identity.fields(item)
                freshness.watch.note(fields)
                if visit.items <= _MOST_ITEMS:
                    urls, lasting = (
                        own_urls(response),
                        freshness.clocks.without_now(fields, response.body),
                    )
                    add_values(
                        self._values,
                        {
                            k: v
                            for k, v in lasting.items()
                            if not (isinstance(v, str) and v in urls)
                        },
                    )
        return True

    def abandoned(self, visit: Visit) -> None:
        self._links, self._values = {}, {}

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        key, response = visit.node.key, self._page.response
        if response is None or visit.outcome is not State.DONE or visit.is_repeat:
            return
        if visit.items > _MOST_ITEMS:
            self._values = {name: {None} for name in self._values}
        if self._values or visit.items or self._page.check.before.items:
            VALUES.set(self._metadata, key, self._values)
        if self._notes.is_listing(visit.node, visit.items):
            rows = self._rows(response, links)
            ROWS_OF_LISTINGS.set(
                self._metadata, key, {k: list(dict.fromkeys(map(row_of, rows[k]))) for k in rows}
            )
            TERMS.set(self._metadata, key, {k: b"".join(map(terms_of_row, rows[k])) for k in rows})

    def _rows(
        self, response: Response, links: Sequence[DiscoveredLink]
    ) -> dict[int, list[list[Cell]]]:
        dates = self._page.check.lastmods
        for link in links:
            if link.url in dates:
                self._links.setdefault(link.key, (link.url, []))
        wanted = {key: own for key, own in self._links.items() if self._notes.may_be_record(own[0])}
        shown: dict[str, list[list[Cell]]] = {}
        with reading(self.context.crawler, response.url, "for the rows of its links"):
            shown = rows_in(response, [url for url, _ in wanted.values()]) if wanted else {}
        rows = {
            key: [*shown.get(url, ()), *filter(None, [arguments, _of_date(dates.get(url))])]
            for key, (url, arguments) in wanted.items()
        }
        return {key: own for key, own in rows.items() if own}


def rows_in(response: Response, urls: Collection[str]) -> dict[str, list[list[Cell]]]:
    """The rows of each of these links. A link that has none is left out."""
    if isinstance(response, TextResponse) and response.body.lstrip()[:1] in (b"{", b"["):
        with suppress(ValueError, RecursionError):
            return JsonRows(json.loads(response.text), response.url).rows(urls)
    document = document_of(response) if isinstance(response, HtmlResponse) else None
    if not isinstance(document, HtmlDocument):
        return {}
    rows = HtmlRows(document).rows(urls)
    with suppress(RecursionError):
        for url, own in embedded_rows(document.root, response.url, urls).items():
            rows.setdefault(url, []).extend(own)
    return rows


def is_only_a_date(rows: list[Row]) -> bool:
    return {place for row in rows for place, _ in pairs_in(row)} == {hash_of(_DATE)}


def _of_date(lastmod: float | None) -> list[Cell]:
    """A date that is not over yet gives a new row each time, since the page may still change."""
    return [Cell(_DATE, repr(min(lastmod, time.time())))] if lastmod else []

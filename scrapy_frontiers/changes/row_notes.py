"""Keep the rows of each listing, and for each record those that it had when it was last read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import msgpack
from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from scrapy_frontiers.changes.freshness import Freshness
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.rows import Row, row_of_arguments, row_of_date, rows_in
from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.arguments import carries_data
from scrapy_frontiers.model.nodes import REDIRECTED, ROOT, Node, State
from scrapy_frontiers.plans.following import PlanFollowing
from scrapy_frontiers.plans.plan import Role
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

Rows = dict[int, list[Row]]
_decode_listing, _decode_record = msgpack.Decoder(Rows).decode, msgpack.Decoder(list[Row]).decode


class RowNotes(CrawlExtension):
    """They are kept under any FRONTIER_REVISIT, so that the next pass can be a quick one."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if not context.makes_passes:
            raise NotConfigured
        self._metadata, extensions = self.frontier.metadata, self.frontier.extensions
        self._freshness, self._following = (
            extensions.find(Freshness),
            extensions.find(PlanFollowing),
        )
        self._responses: dict[Visit, Response] = {}
        #: For each link, its URL and the row of its arguments.
        self._links: defaultdict[Visit, dict[int, tuple[str, Row]]] = defaultdict(dict)

    def of_listings(self, keys: Sequence[int]) -> Iterator[Rows]:
        stored = self._metadata.get_many([f"rows/{key}" for key in keys])
        return (_decode_listing(packed) if packed else {} for packed in stored)

    def of_records(self, keys: Sequence[int]) -> Iterator[list[Row]]:
        stored = self._metadata.get_many([f"row/{key}" for key in keys])
        return (_decode_record(packed) if packed else [] for packed in stored)

    def set_records(self, rows: Mapping[int, list[Row]]) -> None:
        self._metadata.set_many((f"row/{key}", msgpack.encode(own)) for key, own in rows.items())

    def before_request(self, visit: Visit) -> bool:
        """Have the spider see a listing with no stored rows, as in an earlier release's job."""
        node = visit.node
        is_listing = self.config.revisit == "changed" and node.history and self.is_listing(node)
        if is_listing and not self._metadata.get(f"rows/{node.key}"):
            self._freshness.check_of(visit).force(visit.request)
        return True

    def downloaded(self, visit: Visit, result: object) -> bool:
        if isinstance(result, Response):
            self._responses[visit] = result
        return True

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if request.meta.get(meta.FORCE):  # without a row it is fetched in each pass
            return
        self._links[visit][link.key] = request.url, b""
        if carries_data(request):
            with reading(self.context.crawler, request.url, "for its arguments"):
                self._links[visit][link.key] = request.url, row_of_arguments(request)

    def abandoned(self, visit: Visit) -> None:
        self._responses.pop(visit, None)
        self._links.pop(visit, None)

    def page_finishing(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        response, found = self._responses.pop(visit, None), self._links.pop(visit, {})
        node, plan = visit.node, self._following.plan
        if response is None or visit.is_repeat or visit.outcome is not State.DONE:
            return
        if not self.is_listing(node, visit.items):
            return
        dates = self._freshness.check_of(visit).lastmods
        found |= {
            link.key: (link.url, b"")
            for link in links
            if link.key not in found and link.url in dates
        }
        wanted = {
            k: v
            for k, v in found.items()
            if (rule := plan.rule_for(v[0])) is None or rule.is_of_records
        }
        shown: dict[str, list[Row]] = {}
        with reading(self.context.crawler, page.url, "for the rows of its links"):
            shown = rows_in(response, [url for url, _ in wanted.values()]) if wanted else {}
        rows = {
            key: own
            for key, (url, arguments) in wanted.items()
            if (
                own := [
                    *shown.get(url, ()),
                    *filter(None, [arguments, row_of_date(dates.get(url))]),
                ]
            )
        }
        self._metadata.set(f"rows/{node.key}", msgpack.encode(rows))

    def forgotten(self, node: Node) -> None:
        for name in ("rows", "row"):
            self._metadata.delete(f"{name}/{node.key}")

    def is_listing(self, node: Node, items: int | None = None) -> bool:
        """Give ``items`` during a visit. Otherwise the number from the last visit is used."""
        if node.flags & (ROOT | REDIRECTED) == ROOT:
            return True
        items = History.unpack(node.history).items if items is None else items
        if (rule := self._following.plan.rule_for(node.url)) is None:
            return items != 1
        return not rule.is_of_records or (rule.role is Role.ITEMS and items == 0)

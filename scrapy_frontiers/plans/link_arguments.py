"""Note what each page passes to its links, since two listings may give a record other data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model.arguments import arguments_of, carries_data
from scrapy_frontiers.model.hooks import PageHandler

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

#: A digest for each link that carries data, by the key of its page.
ARGUMENTS: Column[dict[int, bytes]] = Column(
    Field.ARGUMENTS_OF_LINKS, msgpack.Decoder(dict[int, bytes]).decode
)


class LinkArguments(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._digests: dict[int, bytes] = {}

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        if link.page_key not in self._digests and carries_data(request):
            self._digests[link.page_key] = arguments_of(request)

    def abandoned(self, visit: Visit) -> None:
        self._digests = {}

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        if self._digests:
            ARGUMENTS.set(self.frontier.metadata, visit.node.key, self._digests)

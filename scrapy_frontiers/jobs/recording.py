"""``FRONTIER_RECORD``: keep all that a strategy or a scorer can ask of a page."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from scrapy import Request
from scrapy.exceptions import NotConfigured

from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.model.document import Document
from scrapy_frontiers.model.nodes import UNFILTERED
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


class RecordedLink(msgspec.Struct, array_like=True, gc=False):
    """The fields of both records are stored by position: add at the end only."""

    page: int
    url: str
    is_unfiltered: bool
    callback: str
    anchor: str
    context: str
    path: tuple[str, ...]


class Record(msgspec.Struct, array_like=True):
    title: str
    language: str
    text: str
    links: list[RecordedLink]


_NO_LINK = RecordedLink(0, "", False, "", "", "", ())


class RecordedDocument(Document):
    def __init__(self, record: Record) -> None:
        super().__init__(lambda: record.text, record.title)
        self.language = record.language
        self.targets = {link.url: [] for link in record.links}
        self._links = {link.url: link for link in record.links}

    def anchor(self, url: str) -> str:
        return self._links.get(url, _NO_LINK).anchor

    def context(self, url: str) -> str:
        return self._links.get(url, _NO_LINK).context

    def path(self, url: str) -> tuple[str, ...]:
        return self._links.get(url, _NO_LINK).path


class Recording(CrawlExtension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        if not self.config.record:
            raise NotConfigured

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        link.describe(request)

    def page_finishing(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        if visit.is_repeat:
            return
        with reading(self.context.crawler, page.url, "to record it"):
            recorded = list(map(_recorded, links))
            record = Record(page.title, page.document.language, _valid(page.text), recorded)
            packed = zlib.compress(msgspec.msgpack.encode(record), 1)
            self.frontier.metadata.set(f"record/{visit.node.page}", packed)


def _recorded(link: DiscoveredLink) -> RecordedLink:
    is_unfiltered, path = bool(link.flags & UNFILTERED), link.document.path(link.url)
    return RecordedLink(
        link.page_key, link.url, is_unfiltered, link.callback, link.anchor, link.context, path
    )


def read(metadata: Metadata, pages: Sequence[int]) -> Iterator[Record | None]:
    decode = msgspec.msgpack.Decoder(Record).decode
    for packed in metadata.get_many([f"record/{page}" for page in pages]):
        yield decode(zlib.decompress(packed)) if packed else None


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()

"""``FRONTIER_RECORD``: keep all that a strategy or a scorer can ask of a page."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING

import msgspec

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model.document import Document
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import UNFILTERED, PageRecord
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy import Request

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


def _unpacked(packed: bytes) -> Record:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=Record)


def _packed(record: Record) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(record), 1)


RECORDS = Column(Field.RECORDING, _unpacked, _packed)


class Recording(CrawlPart, PageHandler):
    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        link.describe(request)

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        if record is None:
            return
        with reading(self.context.crawler, visit.node.url, "to record it"):
            document, links = visit.document, list(map(_recorded, visit.links.values()))
            recorded = Record(document.title, document.language, _valid(document.text), links)
            RECORDS.set(self.frontier.metadata, visit.node.page, recorded)


def _recorded(link: DiscoveredLink) -> RecordedLink:
    is_unfiltered, path = bool(link.flags & UNFILTERED), link.document.path(link.url)
    return RecordedLink(
        link.page_key, link.url, is_unfiltered, link.callback, link.anchor, link.context, path
    )


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()

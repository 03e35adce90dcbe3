"""What a page had beside its links, kept for each page so that a plan can be made of a job."""

from __future__ import annotations

import msgspec
from msgspec import msgpack

from scrapy_frontiers.frontier.page_data import Column, Field


class PageNote(msgspec.Struct, array_like=True, omit_defaults=True):
    """The fields are stored by position: add at the end only."""

    #: The identities of the items that reached the feeds, new or not.
    items: list[int] = []
    #: The URL of the page that it is a copy of.
    original: str = ""
    is_sitemap: bool = False


NOTES: Column[PageNote] = Column(Field.NOTE, msgpack.Decoder(PageNote).decode)

"""What a page had beside its links, kept for each page so that a plan can be made of a job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata


class PageNote(msgspec.Struct, array_like=True, omit_defaults=True):
    """The fields are stored by position: add at the end only."""

    #: The identities of the items that reached the feeds, new or not.
    items: list[int] = []
    #: The URL of the page that it is a copy of.
    original: str = ""
    is_sitemap: bool = False


_decode = msgpack.Decoder(PageNote).decode


def write_note(metadata: Metadata, key: int, note: PageNote | None) -> None:
    if note is None:
        metadata.delete(f"note/{key}")
    else:
        metadata.set(f"note/{key}", msgpack.encode(note))


def read_notes(metadata: Metadata, keys: Sequence[int]) -> Iterator[PageNote | None]:
    return (
        (packed and _decode(packed)) or None
        for packed in metadata.get_many([f"note/{k}" for k in keys])
    )

"""What a job remembers of its keyed items: one record for each, and a list for each page."""

from __future__ import annotations

import base64
import struct
from enum import IntFlag
from itertools import chain
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

from scrapy_frontiers.frontier.page_data import Column, Field

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from scrapy_frontiers.frontier.backend import Metadata

_PAIR = struct.Struct("<QQ")


class ItemRecord(msgspec.Struct, array_like=True, omit_defaults=True):
    """The fields of both classes are stored by position: add at the end only."""

    digest: int
    #: As JSON. An earlier release left the key empty if a pipeline had dropped the item.
    key: bytes = b""
    values: bytes = b""
    #: As the pipelines left it, and since when. Releases up to 0.4.0 kept neither.
    exported: bytes = b""
    since: float = 0.0
    #: A pipeline has dropped its latest state, so it is not among the current items.
    is_dropped: bool = False


NO_ITEM = ItemRecord(0)
#: How the names of records begin, in a job that looks for changes and in one that does not.
REVISITED, PLAIN = "i/", "c/"


class Doubt(IntFlag):
    """Why the items that have left a page may not be gone. The numbers are stored."""

    #: It has lost all of them, although it still answers.
    EMPTIED = 1
    #: It had several, which may have moved to another page of the listing.
    LISTING = 2
    #: Their removal has been put off once.
    WAITED = 4


class PageItems(msgspec.Struct, array_like=True):
    #: The identity and the digest of each item, as little-endian 64-bit integers.
    packed: bytes = b""
    #: The identities of items that have left the page, and when.
    departures: dict[int, float] = {}
    doubt: Doubt = Doubt(0)

    @property
    def digests(self) -> dict[int, int]:
        return dict(_PAIR.iter_unpack(self.packed))

    @classmethod
    def of(
        cls, digests: Mapping[int, int], departures: dict[int, float], doubt: Doubt
    ) -> PageItems:
        numbers = chain.from_iterable(digests.items())
        return cls(struct.pack(f"<{2 * len(digests)}Q", *numbers), departures, doubt)


_decode_item = msgpack.Decoder(ItemRecord).decode
_PAGES: Column[PageItems] = Column(Field.KEYED_ITEMS, msgpack.Decoder(PageItems).decode)


class ItemRecords:
    def __init__(self, metadata: Metadata, prefix: str = REVISITED) -> None:
        self._metadata, self._prefix = metadata, prefix

    def __iter__(self) -> Iterator[ItemRecord]:
        return map(_decode_item, self._metadata.scan(self._prefix))

    def items(self, identities: Sequence[int]) -> Iterator[ItemRecord | None]:
        stored = self._metadata.get_many(list(map(self._name, identities)))
        return (_decode_item(packed) if packed else None for packed in stored)

    def item(self, identity: int) -> ItemRecord | None:
        packed = self._metadata.get(self._name(identity))
        return _decode_item(packed) if packed else None

    def set_items(self, records: Mapping[int, ItemRecord]) -> None:
        self._metadata.set_many(
            (self._name(each), msgpack.encode(records[each])) for each in records
        )

    def delete_item(self, identity: int) -> None:
        self._metadata.delete(self._name(identity))

    def pages(self, keys: Sequence[int]) -> Iterator[PageItems]:
        return (page or PageItems() for page in _PAGES.get_many(self._metadata, keys))

    def set_page(self, key: int, page: PageItems) -> None:
        _PAGES.set(self._metadata, key, page)

    def delete_page(self, key: int) -> None:
        _PAGES.delete(self._metadata, key)

    @property
    def judged_until(self) -> float:
        """Departures up to this time have been dealt with."""
        return float(self._metadata.get("departures judged") or 0)

    @judged_until.setter
    def judged_until(self, when: float) -> None:
        self._metadata.set("departures judged", b"%r" % when)

    def _name(self, identity: int) -> str:
        """Short, since there are millions."""
        return self._prefix + base64.b64encode(identity.to_bytes(8, "big"))[:-1].decode()

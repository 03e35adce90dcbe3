"""What features store about each page: a table with typed columns, in the job's metadata."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import msgpack

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping

    from scrapy_frontiers.frontier.backend import Metadata
    from scrapy_frontiers.model.nodes import Node

T = TypeVar("T")


class Field(Enum):
    """The values are stored, in names such as ``note/KEY``."""

    NOTE = "note"
    DEPTH = "depth"
    STEPS = "steps"
    UNFILTERED_LINKS = "unfiltered"
    ROWS_OF_LISTING = "rows"
    ROWS_OF_RECORD = "row"
    TERMS_OF_LISTING = "terms"
    VALUES_OF_RECORD = "values"
    SHOWN_OF_RECORD = "shown"
    ARGUMENTS_OF_LINKS = "arguments"
    OTHER_PARENT = "other parent"
    #: By the key of the fingerprint, where the others go by that of the node.
    RECORDING = "record"
    #: They outlast their page, until it is known whether they are gone.
    KEYED_ITEMS = "page items"


class Column(Generic[T]):
    def __init__(
        self,
        field: Field,
        decode: Callable[[bytes], T],
        encode: Callable[[T], bytes] = msgpack.encode,
    ) -> None:
        self._prefix, self._decode, self._encode = f"{field.value}/", decode, encode

    def name(self, metadata: Metadata, key: int) -> str:
        return metadata.beside(f"{self._prefix}{key}", key)

    def get(self, metadata: Metadata, key: int) -> T | None:
        stored = metadata.get(self.name(metadata, key))
        return self._decode(stored) if stored else None

    def get_many(self, metadata: Metadata, keys: Iterable[int]) -> Iterator[T | None]:
        stored = metadata.get_many([self.name(metadata, key) for key in keys])
        return (self._decode(each) if each else None for each in stored)

    def set(self, metadata: Metadata, key: int, value: T) -> None:
        metadata.set(self.name(metadata, key), self._encode(value))

    def set_many(self, metadata: Metadata, values: Mapping[int, T]) -> None:
        metadata.set_many((self.name(metadata, key), self._encode(values[key])) for key in values)

    def delete(self, metadata: Metadata, key: int) -> None:
        metadata.delete(self.name(metadata, key))


def delete_page_data(metadata: Metadata, node: Node) -> None:
    for field in Field:
        if field is not Field.KEYED_ITEMS:
            key = node.page if field is Field.RECORDING else node.key
            metadata.delete(metadata.beside(f"{field.value}/{key}", key))

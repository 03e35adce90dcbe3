"""MessagePack for the common types that it lacks, so that reading a request runs no code."""

from __future__ import annotations

import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from uuid import UUID

import attrs
from itemadapter import ItemAdapter
from lxml import etree
from msgspec import msgpack
from scrapy import Item

if TYPE_CHECKING:
    from collections.abc import Callable

#: lxml's own kind of string, as in a CrawlSpider's ``link_text``, is stored as an ordinary one.
SCALARS = frozenset({str, bytes, int, float, bool, type(None), etree._ElementUnicodeResult})
pack = msgpack.Encoder(enc_hook=str).encode

# A type is stored under its position here: add at the end only.
_TYPES: list[tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    (tuple, list, tuple),
    (set, list, set),
    (frozenset, list, frozenset),
    (datetime, datetime.isoformat, datetime.fromisoformat),
    (date, date.isoformat, date.fromisoformat),
    (time, time.isoformat, time.fromisoformat),
    (timedelta, lambda span: [span.days, span.seconds, span.microseconds], lambda n: timedelta(*n)),
    (Decimal, str, Decimal),
    (UUID, str, UUID),
]
_CODES = {cls: code for code, (cls, _, _) in enumerate(_TYPES)}
_ITEM = 127


def _refuse(value: object) -> object:
    raise TypeError(f"it holds a {type(value).__name__}")


def encode(value: object, simplify: Callable[[Any], object] = _refuse) -> bytes:
    """``simplify`` gives what to store for a value of any other type, or raises TypeError."""
    return pack(_tagged(value, simplify))


def decode(packed: bytes | memoryview) -> Any:
    return msgpack.decode(packed, ext_hook=_untagged)


def path_of(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def loaded_class(path: str) -> type:
    """Importing a module would run it, so the project must have done that already."""
    if not isinstance(cls := _find_class(path), type):
        raise TypeError(f"{path} is not a class that this project has imported")
    return cls


def is_item_class(cls: type) -> bool:
    return issubclass(cls, Item) or hasattr(cls, "__dataclass_fields__") or attrs.has(cls)


def _tagged(value: Any, simplify: Callable[[Any], object]) -> object:
    cls = type(value)
    if cls in SCALARS:
        return value
    if cls is list:
        return [_tagged(part, simplify) for part in value]
    if cls is dict and SCALARS.issuperset(map(type, value)):
        return {key: _tagged(part, simplify) for key, part in value.items()}
    if cls in _CODES:
        return msgpack.Ext(_CODES[cls], encode(_TYPES[_CODES[cls]][1](value), simplify))
    if is_item_class(cls) and _find_class(path_of(cls)) is cls:
        return msgpack.Ext(_ITEM, encode([path_of(cls), dict(ItemAdapter(value))], simplify))
    return _tagged(simplify(value), simplify)


def _find_class(path: str) -> object:
    module, _, name = path.rpartition(".")
    return vars(sys.modules[module]).get(name) if module in sys.modules else None


def _untagged(code: int, packed: memoryview) -> object:
    if code != _ITEM:
        return _TYPES[code][2](decode(packed))
    path, fields = decode(packed)
    cls: Any = loaded_class(path)
    if not is_item_class(cls):
        raise TypeError(f"{path} is not an item type")
    if issubclass(cls, Item):
        return cls(fields)
    item = object.__new__(cls)  # as pickle does: __init__ has run once already
    for name, value in fields.items():
        object.__setattr__(item, name, value)
    return item

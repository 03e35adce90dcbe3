"""Nodes and pages as bytes. nodes.lua reads the same layout."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING

from msgspec import msgpack

from scrapy_frontiers.backends.codec import pack_values, unpack_values
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.model.nodes import Node, PageRecord, State

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.model.pages import Values

_HEAD = struct.Struct(">BHB8s5s")  # state, flags, blame, place, order
# Then priority, host, parent, due, reason, values, features and history, each after its length.
_WIDTHS = 1, 2, 1, 1, 1, 1, 2, 2
# A URL that begins with one of these and its host is stored as the code and the rest.
_SCHEMES = {"\1": "https://", "\2": "http://"}
_KEY, _SCORE = struct.Struct(">q"), struct.Struct(">d")
_ALL_BUT_SIGN = (1 << 63) - 1
_STATES = tuple(State)

pack_key = _KEY.pack
_pack_page = msgpack.Encoder().encode
_unpack_page = msgpack.Decoder(
    tuple[int, int, int | None, bytes, bool, float, int, float | None, tuple[float, ...], bytes]
).decode


def unpack_key(packed: bytes) -> int:
    return int.from_bytes(packed, "big", signed=True)


def place_of(score: float) -> bytes:
    """Eight bytes that sort lowest for the highest score."""
    return _flip(_SCORE.pack(score + 0.0))  # -0.0 becomes 0.0


def _flip(packed: bytes) -> bytes:
    return packed if packed[0] & 128 else _KEY.pack(_KEY.unpack(packed)[0] ^ _ALL_BUT_SIGN)


def pack_due(due: float | None) -> bytes:
    return b"" if due is None else b"%r" % due


def pack_reason(reason: str | None) -> bytes:
    return reason.encode()[:255] if reason else b""


def offer(values: Values, read: Values, merges: Sequence[str]) -> Values:
    """The offer that changes the old values into the new.

    It can be merged with those of other workers.
    """
    if len(read) != len(values):
        return values
    changes = zip(merges, values, read, strict=False)
    return tuple([new - old if how == "add" else new for how, new, old in changes])


def pack_node(node: Node, state: State, request: bytes | None) -> bytes:
    parts = [_HEAD.pack(state, node.flags, 0, place_of(node.score), b"")]
    fields = (
        b"%d" % node.priority if node.priority else b"",
        node.host.encode(),
        b"" if node.parent is None else pack_key(node.parent),
        pack_due(node.due),
        pack_reason(node.reason),
        pack_values(node.values),
        node.features,
        node.history,
    )
    for width, field in zip(_WIDTHS, fields, strict=True):
        if len(field) >> 8 * width:
            raise StoreError(f"Redis cannot hold a field of {len(field)} bytes for {node.url}.")
        parts += len(field).to_bytes(width, "big"), field
    return b"".join([*parts, pack_tail(node, request)])


def pack_tail(node: Node, request: bytes | None) -> bytes:
    """The part of a node that the scripts do not read."""
    url = node.url
    for code, scheme in _SCHEMES.items():
        if url.startswith(origin := scheme + node.host):
            url = code + url[len(origin) :]
    page = () if node.page == node.key else (node.page,)
    return msgpack.encode([node.depth, url, request, *page])


def unpack_node(key: int, record: bytes) -> tuple[Node, bytes | None]:
    """The node and its request."""
    state, flags, _, place, order = _HEAD.unpack_from(record)
    end, fields = _HEAD.size, []
    for width in _WIDTHS:
        start = end + width
        end = start + (record[end] if width == 1 else record[end] << 8 | record[end + 1])
        fields.append(record[start:end])
    priority, host, parent, due, reason, values, features, history = fields
    depth, url, request, *page = msgpack.decode(record[end:])
    name = host.decode()
    node = Node(
        key,
        page[0] if page else key,
        _SCHEMES[url[0]] + name + url[1:] if url[:1] in _SCHEMES else url,
        name,
        _STATES[state],
        flags,
        int(priority or 0),
        _SCORE.unpack(_flip(place))[0],
        int.from_bytes(order, "big"),
        depth,
        unpack_key(parent) if parent else None,
        unpack_values(values),
        features,
        float(due) if due else None,
        reason.decode(errors="ignore") or None,
        history,
    )
    return node, request


def pack_page(page: PageRecord) -> bytes:
    return _pack_page([getattr(page, name) for name in PageRecord.__match_args__])


def unpack_page(record: bytes) -> PageRecord:
    return PageRecord(*_unpack_page(record))

"""Describe a link by hashed tokens: its URL, its anchor and its place in its page.

Descriptions and model files are stored, so to change a token needs new format versions.
"""

from __future__ import annotations

import re
import struct
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np
from cachetools import FIFOCache
from xxhash import xxh3_64_intdigest

from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance.words import words

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from scrapy_frontiers.model.pages import Link, Page

SLOTS = 1 << 16
#: Tokens below this tell what kind of link it is. Those above are words and parents.
KINDS = SLOTS // 4
DIMENSIONS = 384

# A description is a hash of the URL, the tokens, and perhaps an embedding of odd length.
_HEAD = 4
_TAIL = DIMENSIONS + 1
_SCALE = 400  # the parts of a unit vector seldom exceed 127 / 400
_ENOUGH_TOKENS = 24
_MAX_WORDS = 8
_MOST_PATHS = 100_000
_STEM = 5  # letters
_DIGITS = re.compile(r"\d+")
_PORT = re.compile(r":\d+$")


class Descriptions(NamedTuple):
    """Many descriptions as arrays. ``rows`` says whose each token is."""

    urls: NDArray[np.uint32]
    tokens: NDArray[np.intp]
    rows: NDArray[np.intp]
    embeddings: NDArray[np.float64] | None


class Paths:
    """The paths of the latest links, to know ``/topic/7?post=2`` for a variant of ``/topic/7``."""

    def __init__(self) -> None:
        self._first: FIFOCache[int, int] = FIFOCache(_MOST_PATHS)

    def has_other(self, url: str) -> bool:
        url = url.partition("#")[0]
        return self._first.setdefault(hash(url.partition("?")[0]), hash(url)) != hash(url)


def describe(page: Page, link: Link, known: bytes, paths: Paths) -> bytes:
    """Add what this page says of the link to its description so far."""
    end = _end_of_tokens(known)
    if end >= _HEAD + 2 * _ENOUGH_TOKENS:
        return known
    path = link.document.path(link.url)
    parent, parent_shape, _ = _describe_parent(page.url)
    tokens = [*_words(link.anchor), _slot(f"from {parent} {path[:2]}")]
    if known:
        head, tail = known[:_HEAD], known[end:]
        tokens[:0] = struct.unpack_from(f"<{(end - _HEAD) // 2}H", known, _HEAD)
    else:
        url, shape, of_url = _describe_url(link.url)
        head, tail = struct.pack("<I", url), _pack_embedding(link.embedding)
        tokens += of_url
        tokens += _circumstances(link.callback, path, parent_shape, shape)
        if paths.has_other(link.url):
            tokens += _slot("variant"), _slot(f"variant {shape}")
    distinct = dict.fromkeys(tokens)
    return head + struct.pack(f"<{len(distinct)}H", *distinct) + tail


def labels(url: str, anchor: str, callback: str, path: tuple[str, ...]) -> dict[int, str]:
    """Names for those of a link's tokens that a person can read."""
    host, folder, name, _, query = _split(url)
    folders, stem = folder.split("/") if folder else [], name.rpartition(".")[0] or name
    found = words(f"{folder} {stem} {unquote(query)} {_DIGITS.sub('0', anchor)}")
    named = {_word(word): f"the word “{word}”" for word in found if word != "0"}
    named[_kind(f"host {host}")] = f"the host {host}"
    for depth in range(1, min(len(folders), 4) + 1):
        named[_kind(f"folder {host} {folders[:depth]} {depth}")] = (
            f"the folder /{'/'.join(folders[:depth])}/"
        )
    if callback:
        named[_kind(f"callback {callback}")] = f"the callback {callback}"
    if path:
        named[_kind(f"place {path}")] = f"a link in {' > '.join(reversed(path))}"
    return named


def unpack(descriptions: Sequence[bytes]) -> Descriptions:
    tokens = [packed[_HEAD : _end_of_tokens(packed)] for packed in descriptions]
    embeddings = None
    if any(len(packed) % 2 for packed in descriptions):
        tails = (packed[-_TAIL:] if len(packed) % 2 else bytes(_TAIL) for packed in descriptions)
        embeddings = np.frombuffer(b"".join(tails), np.int8).reshape(-1, _TAIL)[:, :-1] / _SCALE
    return Descriptions(
        np.frombuffer(b"".join([packed[:_HEAD] or bytes(_HEAD) for packed in descriptions]), "<u4"),
        np.frombuffer(b"".join(tokens), "<u2").astype(np.intp),
        np.repeat(np.arange(len(tokens)), [len(packed) // 2 for packed in tokens]),
        embeddings,
    )


def _end_of_tokens(packed: bytes) -> int:
    return len(packed) - len(packed) % 2 * _TAIL


def _pack_embedding(vector: NDArray[np.float32] | None) -> bytes:
    if vector is None:
        return b""
    folded = np.bincount(np.arange(len(vector)) % DIMENSIONS, vector, _TAIL)
    return bytes(np.clip(np.rint(folded * _SCALE), -127, 127).astype(np.int8))


def _split(url: str) -> tuple[str, str, str, str, str]:
    """The host, folder, name, parameters' names and query, with 0 for each number."""
    host, path, query = _host_path_and_query(url)
    folder, _, name = _DIGITS.sub("0", unquote(path)).strip("/").rpartition("/")
    keys = " ".join(sorted({pair.partition("=")[0] for pair in query.split("&")})) if query else ""
    return host, folder, name, keys, _DIGITS.sub("0", query)


def _host_path_and_query(url: str) -> tuple[str, str, str]:
    parts = split(url)
    path, _, query = parts.target.partition("?")
    return _PORT.sub("", parts.origin.rpartition("//")[2]), path, query


def _describe_url(url: str) -> tuple[int, str, list[int]]:
    """Its hash, its shape and its tokens. None depends on the scheme or the port."""
    host, path, query = _host_path_and_query(url)
    return _hash(f"{host}{path}?{query}") % 2**32, *_describe_shape(*_split(url))


_describe_parent = lru_cache(64)(_describe_url)


@lru_cache(4096)
def _describe_shape(
    host: str, folder: str, name: str, keys: str, query: str
) -> tuple[str, list[int]]:
    folders = folder.split("/") if folder else []
    stem, dot, extension = name.rpartition(".")
    if not dot or len(extension) > 4:
        stem, extension = name, ""
    parts = words(stem)
    shape = f"{host} {folders[:1]} {len(folders)} {'0' in name} {extension} {keys}"
    kinds = [f"host {host}", f"shape {shape}"]
    # Always four levels, so that a new top folder is more of a novelty than a new subfolder.
    kinds += [f"folder {host} {folders[:n]} {n}" for n in range(1, 5) if folders]
    if (
        len(parts) > 1 and len(folders) <= 1
    ):  # flat sites keep their folders in the name, as in sql-select
        kinds.append(f"begins {folder} {parts[0]}")
    joined = " ".join(parts)
    tokens = [_slot(f"starts {joined[:n]}") for n in (4, 8) if len(joined) > n]
    tokens += map(_word, words(f"{folder} {stem} {unquote(query)}")[-_MAX_WORDS:])
    return shape, [*map(_kind, kinds), *tokens]


@lru_cache(4096)
def _circumstances(callback: str, path: tuple[str, ...], parent: str, shape: str) -> list[int]:
    kinds = f"callback {callback}", f"element {path[:2]}", f"place {path}", f"step {parent} {shape}"
    return [_kind(kind) for kind in kinds]


@lru_cache(4096)
def _words(anchor: str) -> list[int]:
    return [_word(word) for word in words(_DIGITS.sub("0", anchor))[:_MAX_WORDS]]


def _word(word: str) -> int:
    return _slot(word[:_STEM])


def _slot(token: str) -> int:
    return KINDS + _hash(token) % (SLOTS - KINDS)


def _kind(token: str) -> int:
    return _hash(token) % KINDS


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))

"""The 64-bit keys by which the frontier knows requests, and digests of content."""

from __future__ import annotations

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import lru_cache
from hashlib import sha1
from typing import TYPE_CHECKING, Any, ClassVar, cast

from scrapy import Request
from scrapy.utils.request import RequestFingerprinter, RequestFingerprinterProtocol, fingerprint
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

if TYPE_CHECKING:
    from collections.abc import Callable

_CACHED_URLS = 30_000
_BUCKETS = 16_384
#: URLs in which there is nothing to escape, sort, resolve or leave out.
_CANONICAL = re.compile(
    r"https?://[a-z0-9]+(?:[.-][a-z0-9]+)*(?::(?!80/|443/)[1-5]?[1-9]\d{0,3})?"
    r"/(?:[\w-][\w.-]*(?:/|(?![\w.-])))*(?:\?[\w.-]+=[\w.-]*)?",
    re.ASCII,
)


def key_of(data: bytes) -> int:
    """Signed, because SQLite's and Lua's integers are."""
    return xxh3_64_intdigest(data) - (1 << 63)


def digest(*parts: str | bytes) -> str:
    encoded = (part.encode(errors="replace") if isinstance(part, str) else part for part in parts)
    return xxh3_128_hexdigest(b"\0".join(encoded))


class _PlainGet:
    """Stands in for a request, so that Scrapy's per-request cache keeps nothing."""

    method = "GET"
    body = b""
    meta: ClassVar[dict[str, Any]] = {}

    def __init__(self, url: str) -> None:
        self.url = url


def _quick_fingerprint(canonical_url: str) -> bytes:
    """What Scrapy gives for a GET request, in a tenth of the time."""
    data = f'{{"body": "", "headers": {{}}, "method": "GET", "url": "{canonical_url}"}}'
    return sha1(data.encode(), usedforsecurity=False).digest()


def page_keys(fingerprinter: RequestFingerprinterProtocol | None) -> Callable[[Request], int]:
    """Build the function from a request to the key of its fingerprint."""
    if fingerprinter is not None and type(fingerprinter) is not RequestFingerprinter:
        return lambda request: key_of(fingerprinter.fingerprint(request))

    sample = "https://example.com/a?b=c"
    is_quick_exact = _quick_fingerprint(sample) == fingerprint(Request(sample))

    @lru_cache(_CACHED_URLS)
    def plain_key(url: str) -> int:
        if is_quick_exact and _CANONICAL.fullmatch(url):
            return key_of(_quick_fingerprint(url))
        return key_of(fingerprint(cast("Request", _PlainGet(url))))

    def page_key(request: Request) -> int:
        if request.method == "GET" and not request.body and "verbatim_url" not in request.meta:
            return plain_key(request.url.partition("#")[0])
        return key_of(fingerprint(request))

    return page_key


class Occurrences:
    """Counts keys in eight bytes each: ``start()`` may yield millions."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def add(self, key: int) -> int:
        """Add the key, and return how often it had been added before."""
        bucket = self._buckets[key % _BUCKETS]
        end = bisect_right(bucket, key)
        bucket.insert(end, key)
        return end - bisect_left(bucket, key, 0, end)

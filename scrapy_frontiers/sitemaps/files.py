"""Read a sitemap or an index of sitemaps."""

from __future__ import annotations

import re
import zlib
from contextlib import suppress
from gzip import GzipFile
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from lxml import etree
from protego import Protego
from w3lib.url import safe_url_string

from scrapy_frontiers.dates import latest_time
from scrapy_frontiers.parsing import is_url

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy.crawler import Crawler
    from scrapy.http import Response

_GZIP = b"\x1f\x8b\x08"
_ROOT = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")


class Listing(NamedTuple):
    #: By URL, when each page last changed, if the sitemap says so.
    pages: dict[str, float | None]
    #: An index's dates are left out: many are never renewed, and would hide all below them.
    sitemaps: list[str]


def read_sitemap(response: Response, crawler: Crawler) -> Listing | None:
    """None for any other kind of response. A damaged or oversized one may raise any error."""
    largest = getattr(
        crawler.spider, "download_maxsize", crawler.settings.getint("DOWNLOAD_MAXSIZE")
    )
    body = _gunzip(response.body, largest) if response.body.startswith(_GZIP) else response.body
    if not (root := _ROOT.search(body[:2048])):
        return None
    entries = {
        url: latest_time(lastmod)
        for location, lastmod in entries_of(body.lstrip())
        if (url := _absolute(location, response))
    }
    return Listing(entries, []) if root[2] == b"urlset" else Listing({}, list(entries))


def named_sitemaps(robots: Response) -> list[str]:
    text = robots.body.decode("utf-8-sig", errors="replace")
    named = Protego.parse(text).sitemaps
    return list(filter(None, (_absolute(url, robots) for url in named)))


def entries_of(xml: bytes) -> Iterator[tuple[str, str]]:
    """The location and the date of each entry."""
    tags = "{*}url", "{*}sitemap"
    options = {"recover": True, "remove_comments": True, "resolve_entities": False}
    for _, entry in etree.iterparse(BytesIO(xml), tag=tags, **options):
        yield entry.findtext("{*}loc", "").strip(), entry.findtext("{*}lastmod", "").strip()
        entry.clear()


def _gunzip(packed: bytes, largest: int) -> bytes:
    """As much as can be read, since sites serve archives with a wrong checksum or a bad end."""
    file, body = GzipFile(fileobj=BytesIO(packed)), bytearray()
    try:
        while part := file.read1(1 << 16):
            body += part
            if 0 < largest < len(body):
                raise ValueError(f"it unpacks to more than DOWNLOAD_MAXSIZE, {largest} bytes")
    except (OSError, EOFError, zlib.error):
        if not body:
            raise
    return bytes(body)


def _absolute(url: str, response: Response) -> str:
    with suppress(ValueError):  # no request can have such a URL
        if url and is_url(url := safe_url_string(response.urljoin(url))):
            return url
    return ""

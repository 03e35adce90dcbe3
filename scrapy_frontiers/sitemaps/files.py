"""Read a sitemap or an index of sitemaps."""

from __future__ import annotations

import re
import zlib
from contextlib import suppress
from gzip import GzipFile
from html.entities import html5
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
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)|(<!\[CDATA\[.*?(?:]]>|\Z))", re.DOTALL)
_DECLARATION = re.compile(rb"<\?xml\s[^>]{0,200}>")
_ROOT = re.compile(rb"<(?:\w+:)?(urlset|sitemapindex|rss|RDF|feed)[\s>]")
_OWN_ROOT = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")
_AMPERSAND = re.compile(rb"<!\[CDATA\[.*?(?:]]>|\Z)|&(?!#\d+;|#x[\da-fA-F]+;)(\w+;)?", re.DOTALL)
_ENTRIES = "{*}url", "{*}sitemap", "{*}item", "{*}entry"


class Listing(NamedTuple):
    #: By URL, when each page last changed, if the sitemap says so.
    pages: dict[str, float | None]
    #: An index's dates are left out: many are never renewed, and would hide all below them.
    sitemaps: list[str]


def read_sitemap(response: Response, crawler: Crawler, *, is_expected: bool) -> Listing | None:
    """None for any other kind of response. A damaged or oversized one may raise any error.

    A feed or a list of URLs counts only if a sitemap ``is_expected``.
    """
    body = unpacked(response, crawler)
    if not (is_expected or _OWN_ROOT.search(body[:2048])):
        return None
    body = _COMMENT.sub(rb"\1", body)
    if (root := _ROOT.search(body)) is None:
        lines = body.decode("utf-8-sig", errors="replace").splitlines()
        urls = (absolute(line, response) for line in map(str.strip, lines) if is_url(line))
        pages = dict.fromkeys(filter(None, urls))
        return Listing(pages, []) if pages and b"</" not in body else None
    entries: dict[str, float | None] = {}
    for location, lastmod in entries_of(body):
        if (url := absolute(location, response)) and entries.get(url) is None:
            entries[url] = latest_time(lastmod)
    return Listing({}, list(entries)) if root[1] == b"sitemapindex" else Listing(entries, [])


def unpacked(response: Response, crawler: Crawler) -> bytes:
    """Its body, also if it is a gzipped file."""
    if not response.body.startswith(_GZIP):
        return response.body
    largest = crawler.settings.getint("DOWNLOAD_MAXSIZE")
    return _gunzip(response.body, getattr(crawler.spider, "download_maxsize", largest))


def named_sitemaps(robots: Response) -> list[str]:
    text = robots.body.decode("utf-8-sig", errors="replace")
    named = Protego.parse(text).sitemaps
    return list(filter(None, (absolute(url, robots) for url in named)))


def entries_of(xml: bytes) -> Iterator[tuple[str, str]]:
    """Each location and its date. Only an entry's own location in a sitemap has one."""
    options = {"recover": True, "remove_comments": True, "resolve_entities": False}
    for _, entry in etree.iterparse(BytesIO(_mended(xml)), tag=_ENTRIES, **options):
        if location := entry.findtext("{*}loc", "").strip():
            yield location, entry.findtext("{*}lastmod", "").strip()
        for link in entry.iterfind("{*}link"):  # in a feed, or a translation
            if link.get("rel", "alternate") == "alternate":
                url = (link.get("href") or link.text or "").strip()
                yield from [(url, "")] if url not in ("", location) else []
        entry.clear()


def _mended(xml: bytes) -> bytes:
    """After a stray "&" or text before the root, lxml would spoil or lose all later entries."""

    def escape(match: re.Match[bytes]) -> bytes:
        if match[0].startswith(b"<"):
            return match[0]
        name = (match[1] or b"").decode()
        if name in html5:
            return b"".join(b"&#%d;" % ord(character) for character in html5[name])
        return b"&amp;" + name.encode()

    xml = _COMMENT.sub(rb"\1", xml)
    start = root.start() if (root := _ROOT.search(xml)) else 0
    declaration = _DECLARATION.search(xml, 0, start)
    return (declaration[0] if declaration else b"") + _AMPERSAND.sub(escape, xml[start:])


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


def absolute(url: str, response: Response) -> str:
    """Empty unless it is an http or https URL."""
    with suppress(ValueError):  # no request can have such a URL
        if url and is_url(url := safe_url_string(response.urljoin(url))):
            return url
    return ""

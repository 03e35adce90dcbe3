"""Read a sitemap or an index of sitemaps, with Scrapy's own parser."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from protego import Protego
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.gz import gunzip, gzip_magic_number
from scrapy.utils.sitemap import Sitemap
from w3lib.url import safe_url_string

from scrapy_frontiers.dates import latest_time
from scrapy_frontiers.parsing import is_url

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
    body = gunzip(response.body, max_size=largest) if gzip_magic_number(response) else response.body
    if not (root := _ROOT.search(body[:2048])):
        return None
    entries = {
        url: latest_time(entry.get("lastmod", ""))
        for entry in Sitemap(body.lstrip())
        if (url := _absolute(entry["loc"], response))
    }
    return Listing(entries, []) if root[2] == b"urlset" else Listing({}, list(entries))


def named_sitemaps(robots: Response) -> list[str]:
    text = robots.body.decode("utf-8-sig", errors="replace")
    named = Protego.parse(text).sitemaps
    return list(filter(None, (_absolute(url, robots) for url in named)))


def _absolute(url: str, response: Response) -> str:
    with suppress(ValueError):  # no request can have such a URL
        if url and is_url(url := safe_url_string(response.urljoin(url))):
            return url
    return ""

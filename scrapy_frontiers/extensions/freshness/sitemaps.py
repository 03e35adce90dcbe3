"""Read from a sitemap when each of its pages last changed."""

from __future__ import annotations

import re
from contextlib import suppress

from scrapy.http import Response
from scrapy.utils.gz import gunzip, gzip_magic_number
from scrapy.utils.sitemap import Sitemap
from w3lib.url import safe_url_string

from scrapy_frontiers.dates import latest_time

_LARGEST = 52_428_800  # bytes, by the sitemap protocol
_ROOT = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")


def lastmods(response: Response) -> dict[str, float]:
    """By URL. Empty for any other kind of response. A damaged one may raise any error."""
    is_zipped = gzip_magic_number(response)
    body = gunzip(response.body, max_size=_LARGEST) if is_zipped else response.body
    found = {}
    for entry in Sitemap(body) if _ROOT.search(body[:2048]) else ():
        if (when := latest_time(entry.get("lastmod", ""))) is not None:
            with suppress(ValueError):  # no request can have such a URL
                found[safe_url_string(entry["loc"])] = when
    return found

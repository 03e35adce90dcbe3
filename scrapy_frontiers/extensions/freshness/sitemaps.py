"""Read from a sitemap when each of its pages last changed."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone

from scrapy.http import Response
from scrapy.utils.gz import gunzip, gzip_magic_number
from scrapy.utils.sitemap import Sitemap
from w3lib.url import safe_url_string

from scrapy_frontiers.dates import http_date

_LARGEST = 52_428_800  # bytes, by the sitemap protocol
_ROOT = re.compile(rb"<(\w+:)?(urlset|sitemapindex)\b")
_DATE = re.compile(
    r"(\d{4})(?:[-/]?(\d\d?)(?:[-/]?(\d\d?)"
    r"(?:[T ](\d\d?):?(\d\d)(?::?(\d\d)(?:[.,]\d+)?)?)?)?)?"
    r" ?(?:(Z|UTC|GMT)|([+-])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
_LATEST_ZONE = timedelta(hours=-12)


def lastmods(response: Response) -> dict[str, float]:
    """By URL. Empty for any other kind of response. A damaged one may raise any error."""
    is_zipped = gzip_magic_number(response)
    body = gunzip(response.body, max_size=_LARGEST) if is_zipped else response.body
    entries = Sitemap(body) if _ROOT.search(body[:2048]) else ()
    dated = ((entry["loc"], latest_time(entry.get("lastmod", ""))) for entry in entries)
    return {safe_url_string(url): when for url, when in dated if when is not None}


def latest_time(text: str) -> float | None:
    """The last moment that a date can mean: a day stands for its end, in the last time zone."""
    match = _DATE.fullmatch(text.strip())
    if match is None:
        return http_date(text)
    year, month, day, hour, minute, second = match.groups()[:6]
    utc, sign, hours, minutes = match.groups()[6:]
    try:
        offset = timedelta() if utc else _LATEST_ZONE
        if sign:
            offset = timedelta(hours=int(sign + hours), minutes=int(sign + (minutes or "0")))
        start = datetime(int(year), int(month or 1), int(day or 1), tzinfo=timezone(offset))
        start += timedelta(hours=int(hour or 0), minutes=int(minute or 0), seconds=int(second or 0))
    except (ValueError, OverflowError):
        return None
    if hour is None:
        return start.timestamp() + 86_400 * (1 if day else 31 if month else 366)
    return start.timestamp() + (60 if second is None else 1)

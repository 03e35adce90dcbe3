"""Where a site may have a sitemap that its robots.txt does not name."""

from __future__ import annotations

from scrapy_frontiers.model.urls import split

_NAMES = "sitemap.xml", "sitemap_index.xml", "wp-sitemap.xml", "sitemap.txt"


def usual_places(start_url: str) -> list[str]:
    """In the order in which they are tried: at the root, and then in the start URL's folder."""
    origin, path, *_ = split(start_url)
    folders = dict.fromkeys(["/", path[: path.rfind("/") + 1]])
    return [origin + folder + name for folder in folders for name in _NAMES]

"""Note when each page's content changed, so that no page is called a copy of outdated content."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata


def forget(metadata: Metadata, url: str) -> None:
    metadata.delete(_name(metadata, url))


def outdate(metadata: Metadata, url: str, when: float) -> None:
    metadata.set(_name(metadata, url), b"%r" % when)


def is_outdated(metadata: Metadata, url: str, seen_at: float) -> bool:
    return float(metadata.get(_name(metadata, url)) or 0) > seen_at


def _name(metadata: Metadata, url: str) -> str:
    return metadata.beside(f"outdated/{digest(url.partition('#')[0])[:16]}", url)

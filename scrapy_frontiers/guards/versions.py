"""Note when each page's content changed, so that no page is called a copy of outdated content."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from scrapy_frontiers.changes.history import History
    from scrapy_frontiers.frontier.backend import Metadata


def outdate(metadata: Metadata, url: str, when: float) -> None:
    metadata.set(_name(url), b"%r" % when)


def renew(metadata: Metadata, history: History, content: str) -> None:
    """The page is now the original of this content, if there is one, and of no earlier one."""
    if content and history.content not in ("", content):
        metadata.delete(history.content)
    history.content = content or history.content


def forget(metadata: Metadata, url: str, history: History) -> None:
    if history.content:
        metadata.delete(history.content)
    if history.last_pass:
        metadata.delete(_name(url))
    else:  # an earlier release did not note its content
        outdate(metadata, url, time.time())


def is_outdated(metadata: Metadata, url: str, seen_at: float) -> bool:
    return float(metadata.get(_name(url)) or 0) > seen_at


def _name(url: str) -> str:
    return f"outdated/{digest(url.partition('#')[0])[:16]}"

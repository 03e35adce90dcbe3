"""Notice one record that keeps counting as new, as it does if an item holds a count of views."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING, Any

from scrapy.http import HtmlResponse

from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.site_stats.hashes import hash_of

if TYPE_CHECKING:
    from collections.abc import Mapping

    from scrapy_frontiers.config import Config

logger = logging.getLogger(__name__)

_MOST_PAGES, _MOST_FIELDS = 2000, 50
_ENOUGH = 20  # repeats, of as many pages as a fifth of that


class KeyAdvice:
    def __init__(self, config: Config) -> None:
        self._is_needed = not config.item_key
        #: By the path and title of a page, the hashes of the fields of its first item.
        self._firsts: dict[tuple[str, str], dict[str, int]] = {}
        self._repeats: Counter[tuple[str, str]] = Counter()

    def note(self, fields: Mapping[str, Any], response: object) -> None:
        """A page has had a new item, and no other."""
        if not (self._is_needed and isinstance(response, HtmlResponse)):
            return
        self._is_needed = len(self._firsts) < _MOST_PAGES and len(fields) <= _MOST_FIELDS
        page = response.url.partition("?")[0], document_of(response).title
        hashes = {str(name): hash_of(repr(value)) for name, value in fields.items()}
        first = self._firsts.setdefault(page, hashes)
        differing = [name for name, value in hashes.items() if first.get(name) != value]
        if not (page[1] and 0 < len(differing) < len(hashes)):
            return
        self._repeats[page] += 1
        if self._repeats.total() >= _ENOUGH and len(self._repeats) >= _ENOUGH / 5:
            self._is_needed = False
            logger.info(
                "Many items count as new although a page with the same path and title has had "
                "one. That of %s differs only in %s. If these are the same record, set "
                "FRONTIER_ITEM_KEY to the field that identifies it, which saves requests.",
                *(response.url, ", ".join(map(repr, differing))),
            )

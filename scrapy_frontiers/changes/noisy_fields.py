"""Name the item fields that change on nearly every page, as a count of views does."""

from __future__ import annotations

import logging
from collections import Counter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection

logger = logging.getLogger(__name__)

_NEARLY_ALL, _LEAST_PAGES = 0.9, 5
_MOST_FIELDS = 1000  # names may be data


class NoisyFields:
    def __init__(self) -> None:
        self._pages, self._changes = 0, Counter[str]()
        self._reported: set[str] = set()

    def note(self, changed: Collection[str], pages: int = 1) -> None:
        """Count known pages with items, and the fields that have changed on them."""
        self._pages += pages
        if len(self._changes) < _MOST_FIELDS:
            self._changes.update(changed)

    def report(self) -> None:
        for name, count in self._changes.most_common(5):
            if count >= max(_NEARLY_ALL * self._pages, _LEAST_PAGES) and name not in self._reported:
                self._reported.add(name)
                logger.warning(
                    "The item field %.80r has changed on %d of %d pages. If that is no real "
                    "change, add the field to FRONTIER_ITEM_IGNORE.",
                    *(name, count, self._pages),
                )

"""``FRONTIER_WATCH``: check that the items have the fields that it names."""

from __future__ import annotations

import difflib
from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.errors import SettingError

if TYPE_CHECKING:
    from collections.abc import Iterable

_FIELDS = "item fields"
_MOST_FIELDS = 500  # names may be data


class Watch(CrawlPart):
    """The job has the names under any settings, since a later pass may read few items."""

    def __init__(self, context: Context, spider_version: bytes) -> None:
        super().__init__(context)
        self._noted: set[object] = set()
        #: Each name's counter says which version of the spider has last yielded it.
        self._version = 1 + int.from_bytes(spider_version[:3], "big")

    def note(self, names: Iterable[object]) -> None:
        for name in set(names) - self._noted:
            if len(self._noted) < _MOST_FIELDS or name in self.config.watch:
                self._noted.add(name)
                self.frontier.metadata.set_counter(_FIELDS, str(name), self._version)

    def error(self) -> SettingError | None:
        """Ask only when a pass has ended, or before the next. An edited spider may add a field."""
        versions = self.frontier.metadata.counters(_FIELDS)
        known = [name for name, version in versions.items() if version == self._version]
        if not known or not (unknown := [name for name in self.config.watch if name not in known]):
            return None
        (nearest,) = difflib.get_close_matches(unknown[0], known, n=1, cutoff=0)
        return SettingError(
            f"FRONTIER_WATCH names {unknown[0]!r}, but no item that the spider has yielded has "
            f"that field. Did you mean {nearest!r:.80}?"
        )

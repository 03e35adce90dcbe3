"""The entry to the stats, the progress line, and the notes for ``scrapy frontier status``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.progress.advice import Advice
from scrapy_frontiers.progress.notes import ProgressNotes
from scrapy_frontiers.progress.stats import Stats

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.limits.feature import Limits
    from scrapy_frontiers.model.visits import Visit


class Reporting(Feature):
    def __init__(self, context: Context, limits: Limits) -> None:
        self._advice = Advice(context)
        self._stats = Stats(context, limits.coverage)
        self._notes = ProgressNotes(context, limits.coverage)

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return (self._stats, self._advice) if self._advice.is_needed else (self._stats,)

    def tick(self) -> None:
        self._stats.tick()

    def checkpoint(self, *, final: bool) -> None:
        self._stats.count()
        self._notes.write(final=final)

    def close(self) -> None:
        self._stats.publish(is_logged=True)

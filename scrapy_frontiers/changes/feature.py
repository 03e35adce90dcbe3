"""The entry to the change filter and to continuous crawling."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.change_log import ChangeLog
from scrapy_frontiers.changes.continuous import Continuous
from scrapy_frontiers.changes.forgetting import Forgetting
from scrapy_frontiers.changes.freshness import Freshness
from scrapy_frontiers.changes.item_changes import ItemChanges
from scrapy_frontiers.changes.page_changes import PageChanges
from scrapy_frontiers.changes.page_items import PageItemChanges
from scrapy_frontiers.changes.passes import Passes
from scrapy_frontiers.changes.rows.notes import PageRows
from scrapy_frontiers.changes.stored_links import StoredLinks
from scrapy_frontiers.changes.unkeyed_items import UnkeyedItems
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.components import bypass_http_cache
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.hooks import Feature, PageHandler

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy import Request

    from scrapy_frontiers.blocks.feature import Blocks
    from scrapy_frontiers.items.feature import Items
    from scrapy_frontiers.jobs.feature import Job
    from scrapy_frontiers.limits.feature import Limits
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.plans.feature import Plans
    from scrapy_frontiers.sitemaps.feature import Sitemaps

logger = logging.getLogger(__name__)


def check_settings(context: Context) -> None:
    config = context.config
    if not context.makes_passes and (config.revisit, config.unlisted) != ("all", "revisit"):
        raise SettingError(
            "FRONTIER_REVISIT and FRONTIER_UNLISTED need "
            "SCHEDULER=scrapy_frontiers.ChangeFilterScheduler, without FRONTIER_CONTINUOUS."
        )
    if config.watch and (not context.makes_passes or config.revisit == "none"):
        raise SettingError(
            "FRONTIER_WATCH needs SCHEDULER=scrapy_frontiers.ChangeFilterScheduler, without "
            "FRONTIER_CONTINUOUS or FRONTIER_REVISIT=none."
        )
    if ignored := set(config.watch) & set(config.item_ignore):
        raise SettingError(f"FRONTIER_WATCH and FRONTIER_ITEM_IGNORE both name {min(ignored)!r}.")
    if config.changes_file and not (config.item_key and context.revisits):
        raise SettingError(
            "FRONTIER_CHANGES_FILE needs FRONTIER_ITEM_KEY, and either "
            "SCHEDULER=scrapy_frontiers.ChangeFilterScheduler or FRONTIER_CONTINUOUS=True."
        )


class Changes(CrawlPart, Feature):
    def __init__(
        self,
        context: Context,
        job: Job | None,
        items: Items,
        sitemaps: Sitemaps,
        plans: Plans | None,
        blocks: Blocks,
        limits: Limits,
    ) -> None:
        super().__init__(context)
        self._sitemaps, self._freshness = sitemaps, Freshness(context)
        self._items: ItemChanges | None = None
        if self.config.item_key:
            self._items = ItemChanges(
                context, self._freshness, ChangeLog(context, job, items.readers)
            )
        self._continuous = (
            Continuous(self.config, self.frontier) if self.config.continuous else None
        )
        self._error: SettingError | None = None
        self.passes: Passes | None = None
        if plans is not None and context.makes_passes:
            forgetting = Forgetting(self.frontier, self._items)
            self.passes = Passes(
                context, self._freshness, plans.following, blocks.hosts, limits, forgetting
            )
        if bypass_http_cache(context.crawler):
            logger.info("The HTTP cache is not used, since it would hide changes.")

    def start(self) -> None:
        for part in (self._continuous, self.passes, self._items):
            if part:
                part.start()

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        request.meta.pop(meta.LASTMOD, None)

    def visit(self, visit: Visit) -> Iterator[PageHandler]:
        """The first handler judges the page, and the others go by its verdict."""
        yield (page := PageChanges(self._freshness, self._sitemaps, self._continuous, visit))
        if self.passes:
            yield PageRows(self.passes.rows, page)
            yield StoredLinks(self.passes, page)
        if self._items:
            yield PageItemChanges(self._items, page)
        yield UnkeyedItems(self._freshness, page)

    def tick(self) -> None:
        if self.passes:
            self.passes.follow_fleet()
        if self._continuous:
            if self._continuous.tick():
                self.context.engine.wake()
            if self._items and self.frontier.ranker.is_leader:
                self._items.search_in_slices()

    def has_more(self) -> bool:
        """Whether it will add requests when the queue is empty."""
        return self.passes.has_more() if self.passes else True

    def conclude(self) -> bool:
        """Report the removed items. Return whether the crawl goes on, as a continuous one does."""
        self._freshness.cookies.report()
        self._freshness.noisy_fields.report()
        if self.passes is None:
            return True
        if self.passes.last_reading is None:
            return False
        self._error = self._freshness.watch.error()
        return self._items is not None and self._items.search_once(self.passes.last_reading)

    def report_failure(self) -> None:
        """All has been stored and written, so a mistake in a name costs no data."""
        if self._error is not None:
            self.context.fail_late(self._error)

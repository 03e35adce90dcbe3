"""Retire a host when it has given enough items, or when the project says so."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from scrapy_frontiers import signals
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.hooks import PageHandler

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)


class HostBudgets(CrawlPart, PageHandler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budget = self.frontier.dispatcher.budget
        context.crawler.signals.connect(self._retire, signals.retire_host)

    def sending(self, visit: Visit) -> None:
        visit.request.meta.pop(meta.RETIRE_HOST, None)  # it would be a copy of the parent's

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        if page.new_items and not visit.node.history:
            self._budget.count_items(visit.node.host, page.new_items)
        if visit.is_sent and visit.request.meta.get(meta.RETIRE_HOST):
            self._retire(visit.node.host)

    def _retire(self, host: str) -> None:
        logger.debug("Retired the host %s.", host)
        self._budget.switch(host_name(host), Off.RETIRED, is_off=True)
        self.frontier.dispatcher.note_change()


def host_name(text: str) -> str:
    """The name of a download slot, from that name or from a URL."""
    return (urlsplit(text).hostname or text) if "//" in text else text.strip()

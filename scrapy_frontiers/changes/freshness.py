"""What a run knows about its revisits, apart from any one page."""

from __future__ import annotations

import logging
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING

from scrapy.signals import request_reached_downloader

from scrapy_frontiers.changes import checksums
from scrapy_frontiers.changes.cookie_effects import CookieEffects
from scrapy_frontiers.changes.detection import (
    ChangeCheck,
    SpiderVersion,
    Verdict,
)
from scrapy_frontiers.changes.spider_code import digest_of_code
from scrapy_frontiers.changes.today import Pass
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model.nodes import (
    FINISHED,
    REVISIT,
    UNFILTERED,
    Node,
    State,
)

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.changes.history import History
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

#: The check of the page whose callback is running. Downloads that the callback makes inherit it.
in_callback: ContextVar[ChangeCheck | None] = ContextVar("check", default=None)
#: Meta keys of the downloads that no callback makes: media, robots.txt and the tests of a block.
_NOT_INLINE = {
    "handle_httpstatus_all",
    "handle_httpstatus_list",
    "dont_obey_robotstxt",
    "dont_cache",
}


_LASTMODS: Column[tuple[int, float]] = Column(
    Field.LASTMOD,
    lambda stored: (int(stored.split()[0]), float(stored.split()[1])),
    lambda pass_and_date: b"%d %r" % pass_and_date,
)


class Freshness(CrawlPart):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._nodes = self.frontier.nodes
        self.this_pass, self.cookies = Pass(), CookieEffects()
        self.began = time.time()
        self._spider_version = self._read_spider_version()
        #: The keys of pages that a known redirect has begun to lead to.
        self.retargeted: set[int] = set()
        self._forced: set[int] = set()
        context.crawler.signals.connect(self._note_download, request_reached_downloader)
        context.stats.update({verdict.stat: 0 for verdict in Verdict})

    def begin_check(self, visit: Visit) -> ChangeCheck:
        node = visit.node
        check = ChangeCheck(
            node, visit.request, self.config, self._spider_version, self._first_try(node)
        )
        for keys in (self.retargeted, self._forced):
            check.is_forced |= node.key in keys
            keys.discard(node.key)
        return check

    def is_due(self, history: History) -> bool:
        """Whether a quick pass must fetch a known record, whatever its rows say."""
        unseen_for = self.this_pass.number - history.last_pass
        is_overdue = not history.last_pass or unseen_for * self.config.audit >= 1
        is_edited = (
            bool(self._spider_version.digest)
            and self._spider_version.digest != history.spider_version
        )
        # A pipeline may drop an item for good, so that is tried less and less often.
        is_dropped = history.drops > 0 and unseen_for >= 1 << min(history.drops - 1, 10)
        return is_overdue or is_edited or is_dropped or history.must_run

    def run_again(self, node: Node) -> None:
        """Have the spider see a finished page in this run, changed or not."""
        self._forced.add(node.key)
        self.frontier.requeue([node], REVISIT)

    def run_retargeted_again(self) -> None:
        """Those that had finished before the redirect to them was seen."""
        for node in self._nodes.get(self.retargeted).values() if self.retargeted else ():
            if node.state in FINISHED:
                self.retargeted.remove(node.key)
                self.frontier.run_again(node.key)

    def note_dates(self, dates: dict[int, float]) -> None:
        """What a sitemap says of the pages with these keys."""
        number = self.this_pass.number
        _LASTMODS.set_many(
            self.frontier.metadata, {key: (number, when) for key, when in dates.items()}
        )

    def listed_date(self, node: Node) -> float | None:
        """The page's date in a sitemap of this pass."""
        is_listed = self.config.sitemaps and node.history and not self.config.continuous
        stored = _LASTMODS.get(self.frontier.metadata, node.key) if is_listed else None
        return stored[1] if stored and stored[0] == self.this_pass.number else None

    def _note_download(self, request: Request) -> None:
        check = in_callback.get()
        if check is not None and not check.is_finished and request not in self.context.visits:
            check.after.reads_more |= not request.meta.keys() & _NOT_INLINE

    def _read_spider_version(self) -> SpiderVersion:
        config, metadata = self.config, self.frontier.metadata
        code, began = digest_of_code(self.context.spider), self.began if config.full_pass else 0.0
        if config.item_key:
            return SpiderVersion(
                checksums.short_digest(code, *config.item_key, "", *config.item_ignore), began
            )
        if metadata.get("code") not in (None, code) and not config.full_pass:
            logger.warning(
                "The spider's code has changed, but pages that have not will not reach it. To pass "
                "them all on once, and keep the job's history, add -s FRONTIER_FULL_PASS=True."
            )
        metadata.set("code", code)
        return SpiderVersion(began=began)

    def _first_try(self, node: Node) -> Node | None:
        if not node.flags & UNFILTERED or node.parent is None:
            return None
        parent = self._nodes.find(node.parent)
        return (
            parent if parent and parent.page == node.page and parent.state is State.FAILED else None
        )

"""What a run knows about its revisits, apart from any one page."""

from __future__ import annotations

import time
from contextvars import ContextVar
from itertools import chain, islice
from typing import TYPE_CHECKING

from scrapy.signals import request_reached_downloader

from scrapy_frontiers.changes import checksums
from scrapy_frontiers.changes.clocks import Clocks
from scrapy_frontiers.changes.cookie_effects import CookieEffects
from scrapy_frontiers.changes.detection import (
    ChangeCheck,
    SpiderVersion,
    Verdict,
)
from scrapy_frontiers.changes.endings import Ending
from scrapy_frontiers.changes.history import History, ItemDigests
from scrapy_frontiers.changes.noisy_fields import NoisyFields
from scrapy_frontiers.changes.spider_code import digest_of_code
from scrapy_frontiers.changes.today import Pass
from scrapy_frontiers.changes.watch import Watch
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.jobs.ownership import digests_of_arguments
from scrapy_frontiers.model.nodes import (
    FINISHED,
    REVISIT,
    UNFILTERED,
    Node,
    State,
)
from scrapy_frontiers.patterns.outlines import outline

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.visits import Visit


_SAMPLE = 2000  # pages
#: The check of the page whose callback is running. Downloads that the callback makes inherit it.
in_callback: ContextVar[ChangeCheck | None] = ContextVar("check", default=None)
#: Meta keys of the downloads that no callback makes: media, robots.txt and the tests of a block.
_NOT_INLINE = {
    "handle_httpstatus_all",
    "handle_httpstatus_list",
    "dont_obey_robotstxt",
    "dont_cache",
}


class Freshness(CrawlPart):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._nodes = self.frontier.nodes
        self.this_pass, self.cookies = Pass(), CookieEffects()
        self.clocks, self.noisy_fields = Clocks(), NoisyFields()
        self.began, self.has_had_items = time.time(), False
        self._spider_version = self._read_spider_version()
        self.watch = Watch(context, self._spider_version.digest)
        #: The keys of pages that a known redirect has begun to lead to.
        self.retargeted: set[int] = set()
        self._forced: set[int] = set()
        self._endings: dict[object, Ending] = {}
        context.crawler.signals.connect(self._note_download, request_reached_downloader)
        context.stats.update({verdict.stat: 0 for verdict in Verdict})

    def begin_check(self, visit: Visit) -> ChangeCheck:
        node = visit.node
        check = ChangeCheck(
            node, visit.request, self.config, self._spider_version, self._first_try(node)
        )
        if node.key in self.retargeted:
            check.before.item_digests = ItemDigests.owed()
        for keys in (self.retargeted, self._forced):
            check.is_forced |= node.key in keys
            keys.discard(node.key)
        return check

    def is_due(self, history: History) -> bool:
        """Whether a quick pass must fetch a known record, whatever its rows say."""
        unseen_for = self.this_pass.number - history.last_pass
        is_overdue = not history.last_pass or unseen_for * self.config.audit >= 1
        # Up to 0.4.0, a job without an item key stored none.
        is_edited = history.spider_version not in (b"", self._spider_version.digest)
        # A pipeline may drop an item for good, so that is tried less and less often.
        is_dropped = history.drops > 0 and unseen_for >= 1 << min(history.drops - 1, 10)
        return is_overdue or is_edited or is_dropped or history.must_run

    def usual_ending(self, url: str) -> Ending:
        """A new page has no earlier visit to go by, but others of its kind have."""
        if (kind := outline(url)[:2]) not in self._endings:
            nodes = islice(
                chain.from_iterable(self._nodes.scan({State.STALE, State.DONE})), _SAMPLE
            )
            alike = (History.unpack(n.history) for n in nodes if outline(n.url)[:2] == kind)
            are_ended = [each.ending is Ending.HTML for each in alike]
            self._endings[kind] = (
                Ending.HTML if 2 * sum(are_ended) > len(are_ended) else Ending.NONE
            )
        return self._endings[kind]

    def run_again(self, node: Node, flags: int = REVISIT) -> None:
        """Have the spider see a finished page in this run, changed or not."""
        self._forced.add(node.key)
        self.frontier.requeue([node], flags)

    def run_retargeted_again(self) -> None:
        """Those that had finished before the redirect to them was seen."""
        for node in self._nodes.get(self.retargeted).values() if self.retargeted else ():
            if node.state in FINISHED:
                self.retargeted.remove(node.key)
                self.frontier.run_again(node.key)

    def _note_download(self, request: Request) -> None:
        check = in_callback.get()
        if check is not None and not check.is_finished and request not in self.context.visits:
            check.after.reads_more |= not request.meta.keys() & _NOT_INLINE

    def _read_spider_version(self) -> SpiderVersion:
        config, code = self.config, digest_of_code(self.context.spider)
        arguments = digests_of_arguments(self.frontier.metadata, config)
        digest = checksums.short_digest(code, *config.item_key, "", *config.item_ignore, *arguments)
        return SpiderVersion(digest, self.began if config.full_pass else 0.0)

    def _first_try(self, node: Node) -> Node | None:
        if not node.flags & UNFILTERED or node.parent is None:
            return None
        parent = self._nodes.find(node.parent)
        return (
            parent if parent and parent.page == node.page and parent.state is State.FAILED else None
        )

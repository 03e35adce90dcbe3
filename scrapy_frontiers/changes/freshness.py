"""Follow each visit, keep unchanged pages from the spider, and remember what was found."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response
from scrapy.signals import request_reached_downloader

from scrapy_frontiers import signals
from scrapy_frontiers.changes import checksums
from scrapy_frontiers.changes.continuous import Continuous
from scrapy_frontiers.changes.detection import (
    REDIRECT,
    ChangeCheck,
    SpiderVersion,
    Verdict,
)
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.spider_code import digest_of_code
from scrapy_frontiers.changes.today import Pass
from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.guards import versions
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.arguments import arguments_of
from scrapy_frontiers.model.meta import is_redirect
from scrapy_frontiers.model.nodes import (
    FINISHED,
    QUEUED,
    REVISIT,
    UNFILTERED,
    UNSTORED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.sitemaps.files import read_sitemap
from scrapy_frontiers.sitemaps.reading import Sitemaps
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)

#: The check of the page whose callback is running. Downloads that the callback makes inherit it.
_in_callback: ContextVar[ChangeCheck | None] = ContextVar("look", default=None)
#: Meta keys of the downloads that no callback makes: media, robots.txt and the tests of a block.
_NOT_INLINE = {
    "handle_httpstatus_all",
    "handle_httpstatus_list",
    "dont_obey_robotstxt",
    "dont_cache",
}


class Freshness(CrawlExtension):
    """A page's history is saved with its acknowledgement, so a kill cannot swallow a change."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config, frontier, crawler = self.config, self.frontier, context.crawler
        if not context.makes_passes and (config.revisit, config.unlisted) != ("all", "revisit"):
            raise SettingError(
                "FRONTIER_REVISIT and FRONTIER_UNLISTED need "
                "SCHEDULER=scrapy_frontiers.ChangeFilterScheduler, without FRONTIER_CONTINUOUS."
            )
        if not context.revisits:
            raise NotConfigured
        self._crawler = crawler
        self._nodes = frontier.nodes
        self._continuous = Continuous(config, frontier) if config.continuous else None
        self._sitemaps = frontier.extensions.find(Sitemaps)
        self.this_pass = Pass()
        self._filter = frontier.filter
        self._checks: dict[Node, ChangeCheck] = {}
        self._began = time.time()
        self._spider_version = self._read_spider_version()
        #: The keys of pages that a known redirect has begun to lead to.
        self._retargeted: set[int] = set()
        self._forced: set[int] = set()
        crawler.signals.connect(self._note_download, request_reached_downloader)
        self.context.stats.update({_stat(verdict): 0 for verdict in Verdict})
        if crawler.settings.getbool("HTTPCACHE_ENABLED"):
            logger.warning(
                "HTTPCACHE_ENABLED answers revisits from the cache, which hides changes. "
                "Set it to False."
            )

    def check_of(self, visit: Visit) -> ChangeCheck:
        return self._checks[visit.node]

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

    def has_more(self) -> bool:
        return self._continuous is not None

    async def start(self) -> None:
        if self._continuous is not None:
            self._continuous.start()

    def tick(self) -> None:
        if self._continuous is not None and self._continuous.tick():
            self.context.engine.wake()

    def review(self) -> bool:
        return self._continuous is not None

    def before_request(self, visit: Visit) -> bool:
        node, request = visit.node, visit.request
        if (check := self._checks.get(node)) is None:
            check = self._checks[node] = ChangeCheck(
                node, request, self.config, self._spider_version, self._first_try(node)
            )
            for keys in (self._retargeted, self._forced):
                check.is_forced |= node.key in keys
                keys.discard(node.key)
            is_barred = node.flags & REVISIT and self._filter.rule_against_queued(node)
            if is_barred or check.is_needless(request, self._listed_date(node)):
                check.verdict, visit.is_repeat = Verdict.SKIPPED, True
                return False
        request.meta.pop(meta.REVISIT, None)
        if check.before.checksum:
            request.meta[meta.REVISIT] = True
        check.add_validators(request)
        return True

    def downloaded(self, visit: Visit, result: object) -> bool:
        check = self._checks[visit.node]
        if isinstance(result, Response):
            with reading(self._crawler, result.url, "to compare it with its last visit"):
                check.read(visit.request, result)
        check.remove_validators(visit.request, *([result] if isinstance(result, Request) else []))
        if isinstance(result, Request) and is_redirect(visit.request, result):
            check.note_target(result.url)
        if not isinstance(result, Response):
            return True
        visit.is_repeat = check.verdict is Verdict.UNCHANGED and not check.is_forced
        if not visit.is_repeat:
            with reading(self._crawler, result.url, "as a sitemap"):
                listing = self._sitemaps.listing_of(visit) or read_sitemap(result, self._crawler)
                check.lastmods = listing.pages if listing else {}
            _in_callback.set(check)
        return not visit.is_repeat

    def abandoned(self, visit: Visit) -> None:
        del self._checks[visit.node]

    def redirected(self, visit: Visit, key: int) -> None:
        check = self._checks[visit.node]
        if visit.answer is Answer.REFUSED:
            check.discard()
            check.before.must_run = True  # the redirect takes the place of its stored links
        check.after.has_lost_links = bool(check.new_target) and not check.is_retargeted
        if check.is_retargeted and not self.config.item_key:
            self._retargeted.add(key)
        if check.new_target:
            self.context.stats[_stat(Verdict.CHANGED)] += 1
            self._crawler.signals.send_catch_log(
                signals.page_redirected,
                url=visit.node.url,
                target=check.new_target,
                spider=self.context.spider,
            )

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        request.meta.pop(meta.LASTMOD, None)

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        request.meta.pop(meta.LASTMOD, None)  # it would be a copy of the parent's
        if lastmod := self._checks[visit.node].lastmods.get(request.url):
            request.meta[meta.LASTMOD] = lastmod

    def page_finishing(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        check = self._checks[visit.node]
        if is_refused := visit.answer is Answer.REFUSED:
            check.discard()
            if visit.outcome is State.DONE and check.before.checksum:
                visit.fail("the spider asked for it again, or called it a ban")
        if check.verdict is Verdict.GONE:
            self._crawler.signals.send_catch_log(
                signals.page_gone,
                url=visit.node.url,
                response=check.gone,
                spider=self.context.spider,
            )
        has_failed = check.verdict is None and not check.after.is_retired
        has_links = any(link.request for link in links) if is_refused else links
        visit.is_repeat |= has_failed and bool(check.before.checksum) and not has_links
        if has_failed and not visit.is_repeat:  # an errback's links replace the stored ones
            check.before.must_run |= self._had_links(visit.node)
        if meta.SITEMAP in visit.request.meta:
            dated = ((link.key, check.lastmods.get(link.url)) for link in links)
            self.frontier.metadata.set_many(
                (f"lastmod/{key}", b"%d %r" % (self.this_pass.number, when))
                for key, when in dated
                if when
            )
        if not visit.is_repeat:
            check.after.items = visit.items
            check.after.has_lost_links = not links and self._had_links(visit.node)
            unfiltered = [link.key for link in links if link.flags & UNFILTERED]
            check.after.keep_unfiltered_links(unfiltered, visit.node.key, self.frontier.metadata)
        check.is_finished = True

    def may_renew(self, visit: Visit, state: State) -> bool:
        return state is State.FAILED or (self.config.continuous and bool(visit.node.history))

    def renews(self, visit: Visit, request: Request, node: Node) -> bool:
        check, history = self._checks[visit.node], History.unpack(node.history)
        is_own = node.parent == visit.node.key
        if history.is_retired:
            is_same_redirect = is_own and check.before.checksum == REDIRECT
            return (
                node.state in FINISHED
                and not is_same_redirect
                and self._may_be_back(visit, node, history, is_yielded=True)
            )
        if not self.config.continuous or node.key == visit.node.key:
            return False
        is_different = request.method != "GET" or arguments_of(request) != history.arguments
        has_a_say = is_own or (bool(node.history) and self.is_new_link(visit, node))
        is_newer = bool(node.history) and request.meta.get(meta.LASTMOD, 0) > history.visited
        if node.state in FINISHED or (node.state in QUEUED and not node.flags & UNSTORED):
            return is_newer or (is_different and has_a_say)
        check.has_missed_child |= is_different and has_a_say and bool(node.history)
        return False

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        check = self._checks.pop(visit.node)
        if not check.is_finished and visit.answer is not Answer.REFUSED:
            check.read_redirect()
        if check.verdict in {Verdict.CHANGED, Verdict.GONE}:
            versions.outdate(self.frontier.metadata, visit.node.url, check.began)
        has_changed = check.verdict in {Verdict.CHANGED, Verdict.GONE, Verdict.NEW}
        check.after.has_changed = (
            has_changed if check.has_new_items is None else check.has_new_items
        )
        if check.verdict is not Verdict.SKIPPED:
            check.after.last_pass = self.this_pass.number
        versions.renew(self.frontier.metadata, check.after, visit.content)
        if check.is_noise and check.verdict is Verdict.CHANGED:
            check.verdict = Verdict.UNCHANGED
        if check.is_finished and check.verdict is not None:
            self.context.stats[_stat(check.verdict)] += 1
        history = check.to_remember(visit)
        importance = self.frontier.ranker.strategy.importance(visit.node.values, record)
        if importance is not None:
            history.importance = importance
        if self._continuous is not None:
            self._continuous.schedule(visit, check, history)
        if visit.node.history or visit.outcome is not State.DROPPED:  # or else it is still new
            visit.node.history = history.pack()
        if check.verdict is Verdict.UNCHANGED and visit.is_repeat:
            self._ask_for_gone_links(visit, is_yielded=False)
        elif meta.SITEMAP in visit.request.meta:
            self._ask_for_gone_links(visit, is_yielded=True)

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        for node in self._nodes.get(self._retargeted).values() if self._retargeted else ():
            if node.state in FINISHED:  # before the redirect was seen
                self._retargeted.remove(node.key)
                self.frontier.run_again(node.key)

    def forgotten(self, node: Node) -> None:
        metadata = self.frontier.metadata
        versions.forget(metadata, node.url, History.unpack(node.history))
        for name in (f"lastmod/{node.key}", f"unfiltered/{node.key}", f"record/{node.page}"):
            metadata.delete(name)

    def _note_download(self, request: Request) -> None:
        check = _in_callback.get()
        if check is not None and not check.is_finished and request not in self.context.visits:
            check.after.reads_more |= not request.meta.keys() & _NOT_INLINE

    def _had_links(self, node: Node) -> bool:
        last = self.frontier.graph.get(node.key) if node.history else None
        return last is not None and bool(last.links)

    def _listed_date(self, node: Node) -> float | None:
        is_listed = self.config.sitemaps and node.history and not self.config.continuous
        stored = self.frontier.metadata.get(f"lastmod/{node.key}") if is_listed else None
        number, _, when = (stored or b"").partition(b" ")
        return float(when) if number == b"%d" % self.this_pass.number else None

    def _ask_for_gone_links(self, visit: Visit, *, is_yielded: bool) -> None:
        """Ask again for the gone pages that this one links to, since it has yielded no requests for
        them.
        """
        last = self.frontier.graph.get(visit.node.key) if self._nodes.counts[State.FAILED] else None
        linked = self._nodes.get(last.link_keys).values() if last else ()
        for node in [n for n in linked if n.state is State.FAILED and not n.flags & UNSTORED]:
            history = History.unpack(node.history)
            if history.is_retired and self._may_be_back(
                visit, node, history, is_yielded=is_yielded
            ):
                self.frontier.requeue([node], REVISIT)

    def _read_spider_version(self) -> SpiderVersion:
        config, metadata = self.config, self.frontier.metadata
        code, began = digest_of_code(self.context.spider), self._began * config.full_pass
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

    def is_new_link(self, visit: Visit, node: Node) -> bool:
        check = self._checks[visit.node]
        if check.earlier_links is None:
            last = self.frontier.graph.get(visit.node.key)
            check.earlier_links = frozenset(last.link_keys if last else ())
        return node.page not in check.earlier_links

    def _may_be_back(self, visit: Visit, node: Node, history: History, *, is_yielded: bool) -> bool:
        """However many pages link to one that is gone, it is asked for once in a while."""
        if history.is_dead_link and not is_yielded:
            return False
        if not self.config.continuous:
            return history.visited < self._began
        has_rested = time.time() - history.visited >= self.config.min_revisit_interval
        return has_rested and (not history.is_dead_link or self.is_new_link(visit, node))


def _stat(verdict: Verdict) -> str:
    return f"frontier/changes/{verdict.value}"

"""Follow each visit, keep unchanged pages from the spider, and remember what was found."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from scrapy_frontiers import signals
from scrapy_frontiers.extensions.context import Context, CrawlExtension
from scrapy_frontiers.extensions.freshness import checksums, versions
from scrapy_frontiers.extensions.freshness.continuous import Continuous
from scrapy_frontiers.extensions.freshness.detection import REDIRECT, Edition, Look, Verdict
from scrapy_frontiers.extensions.freshness.history import History
from scrapy_frontiers.extensions.freshness.passes import Passes
from scrapy_frontiers.extensions.freshness.spider_code import digest_of_code
from scrapy_frontiers.extensions.sitemaps.files import Listing, read_sitemap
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
from scrapy_frontiers.strategies.traversal import ChangeFilter
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

logger = logging.getLogger(__name__)


class Freshness(CrawlExtension):
    """A page's history is saved with its acknowledgement, so a kill cannot swallow a change."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        config, frontier, crawler = self.config, self.frontier, context.crawler
        if not revisits(frontier):
            raise NotConfigured
        self._crawler = crawler
        self._nodes = frontier.nodes
        self._revisits = Continuous(config, frontier) if config.continuous else Passes(frontier)
        self._filter = frontier.filter
        self._looks: dict[Node, Look] = {}
        self._began = time.time()
        self._edition = self._read_edition()
        #: The keys of pages that a known redirect has begun to lead to.
        self._retargeted: set[int] = set()
        self.context.stats.update({_stat(verdict): 0 for verdict in Verdict})
        if crawler.settings.getbool("HTTPCACHE_ENABLED"):
            logger.warning(
                "HTTPCACHE_ENABLED answers revisits from the cache, which hides changes. "
                "Set it to False."
            )

    @property
    def has_pass_ended(self) -> bool:
        return isinstance(self._revisits, Passes) and self._revisits.has_ended

    @property
    def is_pass_split(self) -> bool:
        """Whether an earlier run has visited some of the pass's pages."""
        return isinstance(self._revisits, Passes) and self._revisits.is_split

    def look_at(self, visit: Visit) -> Look:
        return self._looks[visit.node]

    def has_more(self) -> bool:
        return self._revisits.is_endless or self._nodes.counts[State.STALE] > 0

    async def start(self) -> None:
        self._revisits.start()

    def tick(self) -> None:
        if self._revisits.tick():
            self.context.engine.wake()

    def refill(self) -> bool:
        return not self._revisits.is_endless and self._revisits.refill()

    def review(self) -> bool:
        return self._revisits.is_endless

    def before_request(self, visit: Visit) -> bool:
        node, request = visit.node, visit.request
        if (look := self._looks.get(node)) is None:
            look = self._looks[node] = Look(
                node, request, self.config, self._edition, self._first_try(node)
            )
            look.is_forced |= node.key in self._retargeted
            self._retargeted.discard(node.key)
            is_barred = node.flags & REVISIT and self._filter.rule_against_queued(node)
            if is_barred or look.is_needless(request):
                look.verdict, visit.is_repeat = Verdict.SKIPPED, True
                return False
        request.meta.pop(meta.REVISIT, None)
        if look.before.checksum:
            request.meta[meta.REVISIT] = True
        look.add_validators(request)
        return True

    def downloaded(self, visit: Visit, result: object) -> bool:
        look = self._looks[visit.node]
        if isinstance(result, Response):
            with reading(self._crawler, result.url, "to compare it with its last visit"):
                look.read(visit.request, result)
        look.remove_validators(visit.request, *([result] if isinstance(result, Request) else []))
        if isinstance(result, Request) and is_redirect(visit.request, result):
            look.note_target(result.url)
        if not isinstance(result, Response):
            return True
        visit.is_repeat = look.verdict is Verdict.UNCHANGED and not look.is_forced
        if not visit.is_repeat:
            with reading(self._crawler, result.url, "as a sitemap"):
                look.lastmods = (read_sitemap(result, self._crawler) or Listing({}, [])).pages
        return not visit.is_repeat

    def abandoned(self, visit: Visit) -> None:
        del self._looks[visit.node]

    def redirected(self, visit: Visit, key: int) -> None:
        look = self._looks[visit.node]
        if visit.answer is Answer.REFUSED:
            look.discard()
            look.before.must_run = True  # the redirect takes the place of its stored links
        if look.is_retargeted and not self.config.item_key:
            self._retargeted.add(key)
        if look.new_target:
            self.context.stats[_stat(Verdict.CHANGED)] += 1
            self._crawler.signals.send_catch_log(
                signals.page_redirected,
                url=visit.node.url,
                target=look.new_target,
                spider=self.context.spider,
            )

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        request.meta.pop(meta.LASTMOD, None)

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        request.meta.pop(meta.LASTMOD, None)  # it would be a copy of the parent's
        if lastmod := self._looks[visit.node].lastmods.get(request.url):
            request.meta[meta.LASTMOD] = lastmod

    def page_finishing(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        look = self._looks[visit.node]
        if is_refused := visit.answer is Answer.REFUSED:
            look.discard()
            if visit.outcome is State.DONE and look.before.checksum:
                visit.fail("the spider asked for it again, or called it a ban")
        if look.verdict is Verdict.GONE:
            self._crawler.signals.send_catch_log(
                signals.page_gone,
                url=visit.node.url,
                response=look.gone,
                spider=self.context.spider,
            )
        has_failed = look.verdict is None and not look.after.is_retired
        has_links = any(link.request for link in links) if is_refused else links
        visit.is_repeat |= has_failed and bool(look.before.checksum) and not has_links
        if not visit.is_repeat:
            unfiltered = [link.key for link in links if link.flags & UNFILTERED]
            look.after.keep_unfiltered_links(unfiltered, visit.node.key, self.frontier.metadata)
        look.is_finished = True

    def may_renew(self, visit: Visit, state: State) -> bool:
        return state is State.FAILED or (self._revisits.is_endless and bool(visit.node.history))

    def renews(self, visit: Visit, request: Request, node: Node) -> bool:
        look, history = self._looks[visit.node], History.unpack(node.history)
        is_own = node.parent == visit.node.key
        if history.is_retired:
            is_same_redirect = is_own and look.before.checksum == REDIRECT
            return (
                node.state in FINISHED
                and not is_same_redirect
                and self._may_be_back(visit, node, history, is_yielded=True)
            )
        if not self._revisits.is_endless or node.key == visit.node.key:
            return False
        is_different = request.method != "GET" or arguments_of(request) != history.arguments
        has_a_say = is_own or (bool(node.history) and self._is_new_link(visit, node))
        is_newer = bool(node.history) and request.meta.get(meta.LASTMOD, 0) > history.visited
        if node.state in FINISHED or (node.state in QUEUED and not node.flags & UNSTORED):
            return is_newer or (is_different and has_a_say)
        look.has_missed_child |= is_different and has_a_say and bool(node.history)
        return False

    def defers(self, visit: Visit, node: Node) -> bool:
        """Or else the arguments of a page in two listings would depend on which answered first."""
        if node.state is not State.STALE or node.parent is None or node.parent == visit.node.key:
            return False
        parent = self._nodes.find(node.parent)
        is_coming = parent is not None and parent.state in {State.PENDING, State.LEASED}
        return is_coming and not self._is_new_link(visit, node)

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        look = self._looks.pop(visit.node)
        if not look.is_finished and visit.answer is not Answer.REFUSED:
            look.read_redirect()
        if look.verdict in {Verdict.CHANGED, Verdict.GONE}:
            versions.outdate(self.frontier.metadata, visit.node.url, look.began)
        if look.is_noise and look.verdict is Verdict.CHANGED:
            look.verdict = Verdict.UNCHANGED
        if look.is_finished and look.verdict is not None:
            self.context.stats[_stat(look.verdict)] += 1
        history = look.to_remember(visit)
        importance = self.frontier.ranker.strategy.importance(visit.node.values, record)
        if importance is not None:
            history.importance = importance
        self._revisits.schedule(visit, look, history)
        visit.node.history = history.pack()
        if look.verdict is Verdict.UNCHANGED and visit.is_repeat:
            self._ask_for_gone_links(visit)

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        for node in self._nodes.get(self._retargeted).values() if self._retargeted else ():
            if node.state in FINISHED:  # before the redirect was seen
                self._retargeted.remove(node.key)
                self.frontier.run_again(node.key)

    def _ask_for_gone_links(self, visit: Visit) -> None:
        """An unchanged page yields no links, but still links to the pages that were gone."""
        last = self.frontier.graph.get(visit.node.key) if self._nodes.counts[State.FAILED] else None
        linked = self._nodes.get(last.link_keys).values() if last else ()
        for node in [n for n in linked if n.state is State.FAILED and not n.flags & UNSTORED]:
            history = History.unpack(node.history)
            if history.is_retired and self._may_be_back(visit, node, history, is_yielded=False):
                self.frontier.requeue([node], REVISIT)

    def _read_edition(self) -> Edition:
        config, metadata = self.config, self.frontier.metadata
        code, began = digest_of_code(self.context.spider), self._began * config.full_pass
        if config.item_key:
            return Edition(
                checksums.short_digest(code, *config.item_key, "", *config.item_ignore), began
            )
        if metadata.get("code") not in (None, code) and not config.full_pass:
            logger.warning(
                "The spider's code has changed, but pages that have not will not reach it. To pass "
                "them all on once, and keep the job's history, add -s FRONTIER_FULL_PASS=True."
            )
        metadata.set("code", code)
        return Edition(began=began)

    def _first_try(self, node: Node) -> Node | None:
        if not node.flags & UNFILTERED or node.parent is None:
            return None
        parent = self._nodes.find(node.parent)
        return (
            parent if parent and parent.page == node.page and parent.state is State.FAILED else None
        )

    def _is_new_link(self, visit: Visit, node: Node) -> bool:
        look = self._looks[visit.node]
        if look.earlier_links is None:
            last = self.frontier.graph.get(visit.node.key)
            look.earlier_links = frozenset(last.link_keys if last else ())
        return node.page not in look.earlier_links

    def _may_be_back(self, visit: Visit, node: Node, history: History, *, is_yielded: bool) -> bool:
        """However many pages link to one that is gone, it is asked for once in a while."""
        if history.is_dead_link and not is_yielded:
            return False
        if not self._revisits.is_endless:
            return history.visited < self._began
        has_rested = time.time() - history.visited >= self.config.min_revisit_interval
        return has_rested and (not history.is_dead_link or self._is_new_link(visit, node))


def revisits(frontier: Frontier) -> bool:
    return frontier.config.continuous or isinstance(frontier.ranker.strategy, ChangeFilter)


def _stat(verdict: Verdict) -> str:
    return f"frontier/changes/{verdict.value}"

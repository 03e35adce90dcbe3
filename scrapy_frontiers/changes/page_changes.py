"""Follow one visit: compare the page with its last visit, and remember what was found."""

from __future__ import annotations

import logging
import time
from itertools import islice
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.http import Response

from scrapy_frontiers import signals
from scrapy_frontiers.changes.detection import (
    REDIRECT,
    Verdict,
)
from scrapy_frontiers.changes.endings import Ending, ending_of
from scrapy_frontiers.changes.freshness import Freshness, in_callback
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.paging import is_next, is_numbered, stated_total
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.guards import versions
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.arguments import arguments_of
from scrapy_frontiers.model.hooks import Action, Decision, PageHandler
from scrapy_frontiers.model.meta import is_redirect
from scrapy_frontiers.model.nodes import (
    FINISHED,
    QUEUED,
    REVISIT,
    UNFILTERED,
    UNSEEN,
    UNSTORED,
    Node,
    PageRecord,
    State,
)
from scrapy_frontiers.sitemaps.files import read_sitemap, unpacked
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.changes.continuous import Continuous
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit
    from scrapy_frontiers.sitemaps.feature import Sitemaps


logger = logging.getLogger(__name__)

_EVERY_STATE, _ONLY_FAILED = frozenset(State), frozenset({State.FAILED})
#: A page that links to so many known records, among so many links, is a listing.
_ROWS, _MOST_LINKS = 3, 500
_COMPARED = frozenset({Verdict.CHANGED, Verdict.UNCHANGED})


class PageChanges(CrawlPart, PageHandler):
    """A page's history is saved with its acknowledgement, so a kill cannot swallow a change."""

    def __init__(
        self, freshness: Freshness, sitemaps: Sitemaps, continuous: Continuous | None, visit: Visit
    ) -> None:
        super().__init__(freshness.context)
        self._freshness, self._sitemaps, self._continuous = freshness, sitemaps, continuous
        self._crawler, self._nodes = self.context.crawler, self.frontier.nodes
        self.check = freshness.begin_check(visit)
        self.response: Response | None = None
        self._has_form = False
        visit.renewable = _EVERY_STATE if continuous and visit.node.history else _ONLY_FAILED

    @property
    def body(self) -> bytes:
        return b"" if self.response is None else self.response.body

    def skip(self, visit: Visit) -> Decision | None:
        node = visit.node
        if node.flags & REVISIT and (drop := self.frontier.filter.rule_against_queued(node)):
            rule = drop.value
        elif node.flags & REVISIT and not self.check.may_replay:
            rule = "not safe to repeat"
        else:
            return None
        self.check.verdict, visit.is_repeat = Verdict.SKIPPED, True
        return Decision(Action.IGNORE, rule)

    def sending(self, visit: Visit) -> None:
        visit.request.meta.pop(meta.REVISIT, None)
        if self.check.before.checksum:
            visit.request.meta[meta.REVISIT] = True
        self.check.add_validators(visit.request)

    def downloaded(self, visit: Visit, result: object) -> bool:
        check = self.check
        if isinstance(result, Response):
            with reading(self._crawler, result.url, "to compare it with its last visit"):
                check.read(visit.request, result)
        check.remove_validators(visit.request, *([result] if isinstance(result, Request) else []))
        if isinstance(result, Request) and is_redirect(visit.request, result):
            check.note_target(result.url)
        if not isinstance(result, Response):
            return True
        visit.is_as_before, self.response = check.verdict is Verdict.UNCHANGED, result
        is_login = visit.node.depth < self.config.start_chain  # a mere revisit must not log in
        visit.is_repeat = visit.is_as_before and (
            result.status == 304 or (is_login and not check.is_forced)
        )
        check.after.needs_body |= visit.sets_cookie
        if not visit.is_repeat:
            check.after.gives_cookie = self._freshness.cookies.is_giver(result)
            check.after.goes_first = check.after.gives_cookie and (
                check.before.goes_first or not self._freshness.has_had_items
            )
            self._read_file(visit, result)
            in_callback.set(check)
        return not visit.is_repeat

    def item(self, visit: Visit, item: object) -> bool:
        return not self.check.is_cut  # it may lack a part

    def callback_ended(self, visit: Visit) -> Sequence[object]:
        """A listing's first page has several URLs, which would look like a notice on all."""
        check = self.check
        if check.verdict is Verdict.CHANGED and not (visit.items or check.before.items):
            linked = self._nodes.get(list(visit.links)[:_MOST_LINKS]).values()
            records = (node for node in linked if History.unpack(node.history).items)
            visit.is_as_before = len(list(islice(records, _ROWS))) == _ROWS
        return ()

    def abandoned(self, visit: Visit) -> None:
        self.check, self.response = self._freshness.begin_check(visit), None

    def redirected(self, visit: Visit, key: int) -> None:
        check = self.check
        if visit.answer is Answer.REFUSED:
            check.discard()
            check.before.must_run = True  # the redirect takes the place of its stored links
        has_had_content = bool(check.new_target) and not check.is_retargeted
        check.after.has_lost_links = has_had_content or self._is_new_in_a_listing(visit.node)
        check.after.is_diverted = visit.answer is Answer.ANSWERED and (
            check.after.has_lost_links or check.before.is_diverted
        )
        if check.is_retargeted and not self.config.item_key:
            self._freshness.retargeted.add(key)
        if check.new_target:
            self.context.stats[Verdict.CHANGED.stat] += 1
            self._crawler.signals.send_catch_log(
                signals.page_redirected,
                url=visit.node.url,
                target=check.new_target,
                spider=self.context.spider,
            )

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        self._has_form |= request.method != "GET"
        request.meta.pop(meta.LASTMOD, None)  # it would be a copy of the parent's
        if self._continuous and (lastmod := self.check.lastmods.get(request.url)):
            request.meta[meta.LASTMOD] = lastmod

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        check = self.check
        if is_refused := visit.answer is Answer.REFUSED:
            check.discard()
            if visit.outcome is State.DONE and check.before.checksum:
                visit.fail("the spider asked for it again, or called it a ban")
        elif check.is_cut and visit.outcome is State.DONE:
            logger.warning("%s is cut short, so it keeps its earlier items.", visit.node.url)
            visit.fail("it is cut short")
            check.discard()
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
        if not visit.is_repeat:
            check.after.items = visit.items
            check.after.needs_body = visit.sets_cookie or visit.has_private_link or self._has_form
            check.has_new_link = check.verdict in _COMPARED and self._has_new_link(links)
            check.after.total = None
            if self.response is not None and (visit.items or len(links)) > 1:
                with reading(self._crawler, visit.node.url, "for its number of rows"):
                    check.after.total = stated_total(self.response)
            check.after.has_lost_links = not (links or visit.items) and self._had_links(visit.node)
            unfiltered = [link.key for link in links if link.flags & UNFILTERED]
            check.after.keep_unfiltered_links(unfiltered, visit.node.key, self.frontier.metadata)
        self._freshness.has_had_items |= bool(check.after.items)
        check.is_finished = True

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        if known is None or link.request is None or known.state in UNSEEN:
            return None
        if known.state in visit.renewable and self._renews(visit, link.request, known):
            return Decision(Action.QUEUE, "renewed link")
        return None

    def _renews(self, visit: Visit, request: Request, node: Node) -> bool:
        check, history = self.check, History.unpack(node.history)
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

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        check = self.check
        if not check.is_finished and visit.answer is not Answer.REFUSED:
            check.read_redirect()
        if check.verdict in {Verdict.CHANGED, Verdict.GONE}:
            versions.outdate(self.frontier.metadata, visit.node.url, check.began)
        has_changed = check.verdict in {Verdict.CHANGED, Verdict.GONE, Verdict.NEW}
        check.after.has_changed = (
            has_changed if check.has_new_items is None else check.has_new_items
        )
        if check.verdict is not Verdict.SKIPPED:
            check.after.last_pass = self._freshness.this_pass.number
        self._become_original(check.after, visit.content)
        if check.verdict in _COMPARED:
            is_news = check.after.has_changed or check.has_new_link
            check.verdict = Verdict.CHANGED if is_news else Verdict.UNCHANGED
        if visit.is_repeat and check.verdict is Verdict.UNCHANGED and check.before.items:
            self._freshness.noisy_fields.note(())
        if check.is_finished and check.verdict is not None:
            self._freshness.cookies.note(visit.request, check)
            self.context.stats[check.verdict.stat] += 1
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

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        self._freshness.run_retargeted_again()

    def is_new_link(self, visit: Visit, node: Node) -> bool:
        check = self.check
        if check.earlier_links is None:
            last = self.frontier.graph.get(visit.node.key)
            check.earlier_links = frozenset(last.link_keys if last else ())
        return node.page not in check.earlier_links

    def _read_file(self, visit: Visit, response: Response) -> None:
        with reading(self._crawler, response.url, "as a sitemap"):
            listing = self._sitemaps.listing_of(visit) or read_sitemap(
                response, self._crawler, is_expected=False
            )
            self.check.lastmods = listing.pages if listing else {}
            if response.status == 200:
                body = unpacked(response, self._crawler) if listing else response.body
                is_new = self._is_new(visit.node)
                if is_new and ending_of(body, Ending.HTML) is Ending.MISSING:
                    self.check.before.ending = self._freshness.usual_ending(visit.node.url)
                self.check.read_ending(body)

    def _is_new(self, node: Node) -> bool:
        return self._freshness.this_pass.number > 1 and not node.history

    def _is_new_in_a_listing(self, node: Node) -> bool:
        parent = self._nodes.find(node.parent) if self._is_new(node) and node.parent else None
        return parent is not None and (is_numbered(node.url) or is_next(parent.url, node.url))

    def _has_new_link(self, links: Sequence[DiscoveredLink]) -> bool:
        keys = [link.key for link in links if link.request is not None]
        return len(self._nodes.get(keys)) < len(keys)

    def _may_be_back(self, visit: Visit, node: Node, history: History, *, is_yielded: bool) -> bool:
        """However many pages link to one that is gone, it is asked for once in a while."""
        if history.is_dead_link and not is_yielded:
            return False
        if not self.config.continuous:
            return history.visited < self._freshness.began
        has_rested = time.time() - history.visited >= self.config.min_revisit_interval
        return has_rested and (not history.is_dead_link or self.is_new_link(visit, node))

    def _become_original(self, history: History, content: str) -> None:
        """The page is now the checksum guard's original of this content, and of no earlier one."""
        if content and history.content not in ("", content):
            self.frontier.metadata.delete(history.content)
        history.content = content or history.content

    def _had_links(self, node: Node) -> bool:
        last = self.frontier.graph.get(node.key) if node.history else None
        return last is not None and bool(last.links)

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

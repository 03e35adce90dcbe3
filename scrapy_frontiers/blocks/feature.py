"""Give each page one outcome, by keeping it from finishing while it may be a refusal."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec import msgpack
from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.defer import deferred_from_coro
from twisted.python.failure import Failure

from scrapy_frontiers import clock
from scrapy_frontiers.blocks import signatures
from scrapy_frontiers.blocks.block import Block
from scrapy_frontiers.blocks.blocked_hosts import BlockedHosts
from scrapy_frontiers.blocks.held_responses import HeldResponses, Submit
from scrapy_frontiers.blocks.probes import PAUSE, Probes, Unanswerable
from scrapy_frontiers.blocks.remedies import Remedies, is_deliberate
from scrapy_frontiers.blocks.signatures import Kind, Signature
from scrapy_frontiers.blocks.suspicion import (
    FIRST_GOOD_PAGES,
    GoodPage,
    Recent,
    Suspect,
    Suspicion,
)
from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.frontier.outage import attempt
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.drops import GuardDrop
from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.model.private import private_values
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.visits import Visit

_MOST_HOSTS = 5000
#: So early in a host's crawl, a page with neither items nor links may be a notice.
_FIRST_REQUESTS = 2
#: A suspect waits this many seconds, plus its host's delay, for a later answer that clears it.
_PATIENCE = 2.0
#: A block that is over by the time of its test gets a warning only if it refused this many pages.
_WORTH_A_WARNING = 5


class Blocks(CrawlPart, Feature, PageHandler):
    def __init__(self, context: Context, submit: Submit) -> None:
        super().__init__(context)
        self.hosts = BlockedHosts(context)
        self._waits = self.config.block_wait > 0
        self._probes, self._held = (
            Probes(context),
            HeldResponses(context, submit, self.hosts.refused_pages),
        )
        self._remedies = Remedies(self.frontier)
        self._suspicions: LRUCache[str, Suspicion] = LRUCache(_MOST_HOSTS)
        self._recent = Recent()
        #: The hosts that may have suspects, and those that are being tested or are blocked.
        self._doubted: dict[str, Suspicion] = {}
        self._blocks: dict[str, Block] = {}
        self._warned: set[str] = set()
        self._results: dict[Visit, tuple[Response | Signature, float]] = {}

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return (self,)

    def downloaded(self, visit: Visit, result: object) -> bool:
        now = clock.now()
        if isinstance(result, Failure) and isinstance(result.value, GuardDrop):
            result = result.value.response
        if isinstance(result, Response):
            # Where much depends on it, the page is read before its callback can edit it.
            is_urgent = self._waits or self.context.revisits
            self._results[visit] = self._signature_of(visit, result) if is_urgent else result, now
            with reading(self.context.crawler, result.url, "to see whether it is a ban"):
                if signatures.is_ban(self.context.spider, visit.request, result):
                    self._results[visit] = signatures.BAN, now
        elif isinstance(result, Failure) and not isinstance(result.value, IgnoreRequest):
            self._results[visit] = signatures.NO_RESPONSE, now
        elif isinstance(result, Request) and meta.is_redirect(visit.request, result):
            signature = signatures.of_redirect(result)
            if signature.kind is not Kind.REDIRECT:
                visit.answer = Answer.GONE  # it has moved for good
            self._observe(visit, signature, now, may_hold=False)
        return True

    def withholds(self, visit: Visit) -> bool:
        """The spider has finished with the page.

        Return True if it is held back as a possible refusal.
        """
        if visit not in self._results:
            return False
        result, ended = self._results.pop(visit)
        signature = self._signature_of(visit, result) if isinstance(result, Response) else result
        return self._observe(visit, signature, ended, may_hold=not self.frontier.chain.holds_queue)

    def redirected(self, visit: Visit, key: int) -> None:
        self._remedies.redirected(visit, key)

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        self._held.queue_if_due(visit.node.key)
        if visit.node.host in self._remedies:
            attempt(self._remedies.hasten, otherwise=[])

    def conclude_if_quiet(self) -> None:
        frontier = self.frontier
        is_quiet = self._doubted and not frontier.in_flight
        if is_quiet and (frontier.dispatcher.budget.spent or not len(frontier)):
            for host in list(self._doubted):
                self._conclude(host)

    def tick(self) -> None:
        now = clock.now()
        self._held.queue_all_due()  # the store may have been away
        self._remedies.hasten()
        for host, suspicion in list(self._doubted.items()):
            if host in self._remedies:
                continue
            state, block = self.frontier.dispatcher.hosts.get(host), self._blocks.get(host)
            latest = max((suspect.ended for suspect in suspicion.suspects), default=0.0)
            if block is not None and block.is_resting:
                self._probes.pause(host, now + PAUSE)
            elif (
                not state.active
                and max(latest, state.paused_until) + _PATIENCE + 2 * state.gap < now
            ):
                self._conclude(host)
        self.conclude_if_quiet()

    def close(self) -> None:
        self._probes.close()
        if self.context.error is not None:
            return
        self.hosts.close()
        for host, suspicion in self._doubted.items():
            if (block := self._blocks.get(host)) is not None:
                self._held.refuse(suspicion.take(block.explains), keeps_place=True)
            self._held.clear(suspicion.take(bool))

    def _signature_of(self, visit: Visit, response: Response) -> Signature:
        # Reading every page would slow a crawl that can only warn, so there an item is trusted.
        is_trusted = visit.items or meta.SITEMAP in visit.request.meta
        if not (is_trusted and response.status < 400):
            with reading(self.context.crawler, response.url, "to see whether it is a refusal"):
                return signatures.of_response(response)
        return signatures.ANSWER

    def _observe(self, visit: Visit, signature: Signature, ended: float, *, may_hold: bool) -> bool:
        node, host = visit.node, visit.node.host
        pattern = self.context.tracker.site_stats.pattern_of(node.url)
        page = Suspect(node, visit.request, pattern, signature, visit.started or ended, ended)
        page.is_retried = not visit.items and node.page in visit.repeats
        page.may_repeat = node.depth >= self.config.start_chain - 1
        page.is_dead_end = self._is_dead_end(page, visit)
        suspicion, block = self._suspicion(host), self._blocks.get(host)
        is_error = signature.kind in (Kind.ERROR, Kind.BAN) and not visit.items
        if signature.kind is not Kind.REDIRECT:
            self.hosts.refused_pages.note_answer(node, is_refusal=is_error)
            if self._is_left_to_spider(page, visit, suspicion):
                return False
        is_refused = block is not None and block.is_confirmed and block.explains(page)
        if is_refused or page.is_retried or signature.kind is Kind.BAN:
            visit.answer = Answer.REFUSED
        known = len(suspicion.first_good_pages)
        if is_refused:
            suspicion.suspects.append(page)
        if is_held := is_refused or suspicion.is_suspect(page, visit):
            self._doubted[host] = suspicion
            # A crawl that does not wait out blocks holds a page only if its outcome is unclear and
            # matters.
            is_in_doubt = visit.answer is not Answer.REFUSED and (
                signature.is_error or node.history
            )
            may_hold &= bool(self._waits or is_refused or is_in_doubt)
            if is_held := may_hold and not page.is_retried:
                self._held.hold(page, visit)
        if known < len(suspicion.first_good_pages) and self._may_store(page.request):
            # For a later run that is refused from its first request.
            body = None if page.request.method == "GET" else page.request.body
            stored = page.request.url, signature.detail, body
            self.frontier.metadata.set(self._name_of_good_page(node, known), msgpack.encode(stored))
        if host in self._doubted:
            self._review(suspicion, page)
        return is_held

    def _is_left_to_spider(self, page: Suspect, visit: Visit, suspicion: Suspicion) -> bool:
        """Note what the spider has done about the page, if that may be a refusal."""
        is_odd = page.signature.is_error or page.is_temporary or suspicion.has_like(page)
        is_handled = is_odd and is_deliberate(visit)
        self._remedies.note(visit, is_refusal=is_handled or page.signature.is_error)
        if is_handled:
            suspicion.leave_to_spider(page)
        else:
            suspicion.note_unheeded(page)
        return is_handled

    def _is_dead_end(self, page: Suspect, visit: Visit) -> bool:
        if visit.items or visit.link_count or page.signature.kind is not Kind.PAGE:
            return False
        total = self.context.tracker.site_stats.host(page.pattern.host).total
        is_dead_end = self._waits and not total.items and total.requests < _FIRST_REQUESTS
        if is_dead_end := is_dead_end and not page.node.history:
            self.hosts.refused_pages.note_dead_end(page.node)
        return is_dead_end

    def _is_last(self) -> bool:
        resting = [host for host, block in self._blocks.items() if block.is_resting]
        return attempt(lambda: self.hosts.are_all_that_is_left(resting), otherwise=False)

    def _may_store(self, request: Request) -> bool:
        has_secret = any(place.part == "body" for place, _ in private_values(request))
        return self.frontier.backend.durable and not has_secret

    def _review(self, suspicion: Suspicion, page: Suspect) -> None:
        host = page.node.host
        if (block := self._blocks.get(host)) is not None:
            if not block.is_left:
                return
            self._held.refuse(suspicion.take(block.explains), keeps_place=block.is_given_up)
            if block.is_given_up or block.explains(page) or page.started < block.confirmed_at:
                return
            del self._blocks[host]
        self._held.clear(suspicion.take_cleared_by(page))
        may_test = host not in self._remedies or suspicion.is_full
        if may_test and (first := suspicion.run()) is not None:
            self._test(first, may_wait=first.has_become_alike and not suspicion.is_full)
        elif not suspicion.suspects:
            del self._doubted[host]

    def _conclude(self, host: str) -> None:
        """No further answer is coming that could clear the host's suspects."""
        if (block := self._blocks.get(host)) is not None and not block.is_left:
            return
        suspicion = self._doubted[host]
        may_ask = block is None and not self.frontier.dispatcher.budget.spent
        if may_ask and (suspect := suspicion.last_word()) is not None:
            self._test(suspect, may_wait=False)
        else:
            del self._doubted[host]
            self._held.clear(suspicion.take(bool))

    def _test(self, suspect: Suspect, *, may_wait: bool) -> None:
        """With ``may_wait``, a test that lacks a good page to ask for waits until one has come."""
        host = suspect.node.host
        suspicion = self._doubted[host]
        if not (good_pages := suspicion.good_pages_for(suspect, self._stored_good_pages(suspect))):
            if not may_wait:  # nothing shows that it used to be otherwise
                self._held.clear(suspicion.take(bool))
            return
        block = self._blocks[host] = Block(
            self.context, self._probes, self.hosts, suspect, good_pages
        )
        deferred_from_coro(self._see_through(block, suspicion))

    async def _see_through(self, block: Block, suspicion: Suspicion) -> None:
        try:
            with suppress(Unanswerable):
                return await self._settle(block, suspicion)
            if not self._probes.is_closed:
                # The budget is spent, or a middleware of the project ignores the probes.
                has_budget = self.config.max_requests or self.config.max_requests_per_run
                if block.is_confirmed or has_budget:
                    self._held.refuse(suspicion.take(block.explains), keeps_place=True)
                self._held.clear(suspicion.take(bool))
                del self._blocks[block.host]
        except Exception as error:
            self.context.fail(error)

    async def _settle(self, block: Block, suspicion: Suspicion) -> None:
        host, began, held = block.host, clock.now(), self._held
        if await block.is_real():
            block.confirmed_at = clock.now()
            suspicion.note_refusal(block.suspect.signature)
            self._announce(block)
            held.clear(suspicion.take(lambda suspect: not block.explains(suspect)))
            since = suspicion.blocked_since = min(suspicion.blocked_since, block.confirmed_at)
            if not (self._waits and await block.wait(since, self._is_last)):
                block.is_left = True
                return held.refuse(suspicion.take(block.explains), keeps_place=block.is_given_up)
            held.ask_again(suspicion.take(block.explains))
        elif await block.has_passed():
            suspicion.note_refusal(block.suspect.signature)
            refused = suspicion.take(block.explains)
            if len(refused) >= _WORTH_A_WARNING:
                self._announce(block)
            if self._waits:
                held.ask_again(refused)
            else:
                held.refuse(refused, keeps_place=False)
        else:
            held.clear(suspicion.take_false_alarm(block.suspect, began))
        del self._blocks[host]
        self.conclude_if_quiet()
        return None

    def _announce(self, block: Block) -> None:
        block.announce(warns=block.host not in self._warned)
        self._warned.add(block.host)

    def _stored_good_pages(self, suspect: Suspect) -> Iterator[GoodPage]:
        """They get today's headers and ``meta``, which are the suspect's."""
        names = [self._name_of_good_page(suspect.node, n) for n in range(FIRST_GOOD_PAGES)]
        for stored in filter(None, self.frontier.metadata.get_many(names)):
            url, words, body = msgpack.decode(stored)
            if split(url).origin == split(suspect.request.url).origin:
                method = "GET" if body is None else "POST"
                request = suspect.request.replace(url=url, method=method, body=body)
                yield GoodPage(request, Signature(Kind.PAGE, words))

    def _name_of_good_page(self, node: Node, number: int) -> str:
        return self.frontier.metadata.beside(f"safe/{number}/{node.host}", node.key)

    def _suspicion(self, host: str) -> Suspicion:
        suspicion = self._doubted.get(host) or self._suspicions.get(host)
        suspicion = suspicion or Suspicion(self._recent, would_wait=self._waits)
        self._suspicions[host] = suspicion
        return suspicion

"""Test a suspicion and, if the host does refuse the crawl, wait until it answers again."""

from __future__ import annotations

import logging
import math
import secrets
from datetime import datetime
from itertools import cycle
from typing import TYPE_CHECKING

from scrapy_frontiers import clock, signals
from scrapy_frontiers.blocks.probes import PAUSE, Probes
from scrapy_frontiers.blocks.safety import logs_out
from scrapy_frontiers.blocks.signatures import Kind, Signature, of_redirect

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy import Request

    from scrapy_frontiers.blocks.blocked_hosts import BlockedHosts
    from scrapy_frontiers.blocks.suspicion import Suspect
    from scrapy_frontiers.context import Context

logger = logging.getLogger(__name__)

_FIRST_REST = 5.0  # seconds
#: The counters of each host's blocks that have ended, by which a fleet's workers hear of that.
_ENDED = "blocks ended"
# A worker that waits for another's probes gives it this many seconds beyond the limit.
_GRACE = 10.0


class Block:
    """One suspicion of one host, from its test to its end."""

    def __init__(
        self,
        context: Context,
        probes: Probes,
        hosts: BlockedHosts,
        suspect: Suspect,
        good_pages: list[Request],
    ) -> None:
        self._context, self._probes, self._good_pages = context, probes, good_pages
        self.suspect, self.host = suspect, suspect.node.host
        self._metadata = context.frontier.metadata
        self._blocked_hosts = hosts
        self._signatures = {suspect.signature}
        #: When the test showed it to be real.
        self.confirmed_at = math.inf
        self.is_resting = False
        self._since = math.inf
        self._is_last: Callable[[], bool] = bool
        #: The block is real, and the crawl does not wait for it, or has stopped waiting.
        self.is_left = self.is_given_up = False

    @property
    def is_confirmed(self) -> bool:
        return self.confirmed_at < math.inf

    def explains(self, suspect: Suspect) -> bool:
        return self._is_like(suspect.signature)

    async def is_real(self) -> bool:
        """Whether a page that used to answer is now refused.

        A "sold out" page looks like a block, but other pages still answer. A 404 needs two such
        pages, since the first may have been deleted.
        """
        for good_page in self._good_pages[
            : 2 if self.suspect.signature.kind is Kind.MISSING else 1
        ]:
            if not await self._refuses(good_page):
                return False
        return True

    async def _refuses(self, request: Request) -> bool:
        suspect = self.suspect
        signature = await self._probes.ask(self.host, request, is_resting=self.is_resting)
        # The suspect may be the page to which the block redirects.
        is_target = of_redirect(suspect.request).kind is Kind.REDIRECT
        if is_target and signature.kind is Kind.REDIRECT:
            self._signatures.add(signature)
        # After a single odd page, only the same signature is proof. Any other error may come from
        # a token that has expired.
        is_proof_due = not (suspect.is_sign or self.is_confirmed)
        return signature in self._signatures if is_proof_due else self._is_like(signature)

    async def has_passed(self) -> bool:
        """Whether the suspect now answers, so that a block may have ended just before the test."""
        suspect = self.suspect
        is_repeatable = suspect.request.method == "GET" or suspect.signature.is_error
        is_repeatable &= suspect.may_repeat and not logs_out(suspect.request.url)
        if suspect.is_retried or not (suspect.is_sign and is_repeatable):
            return False
        again = await self._probes.ask(self.host, suspect.request, is_resting=False)
        return not (again.is_error or again == suspect.signature)

    def announce(self, *, warns: bool) -> None:
        context, url = self._context, self.suspect.request.url
        context.stats["frontier/blocks"] += 1
        wait = context.config.block_wait
        logger.log(
            logging.WARNING if warns else logging.INFO,
            "%s has refused the crawl since %s: %s gave %s. %s",
            self.host,
            datetime.fromtimestamp(self.suspect.ended + clock.skew()).isoformat(" ", "seconds"),
            *(url, self.suspect.signature),
            f"Waiting up to {wait:g} s (FRONTIER_BLOCK_WAIT), and then asking again."
            if wait
            else "Such pages count as failed. To wait and ask again, set FRONTIER_BLOCK_WAIT.",
            extra={"spider": context.spider},
        )
        context.crawler.signals.send_catch_log(
            signals.host_blocked, host=self.host, url=url, spider=context.spider
        )

    async def wait(self, since: float, is_last: Callable[[], bool]) -> bool:
        """Return whether the host answers again. In a fleet, one worker asks for all.

        The wait counts from ``since``. ``is_last`` says that the crawl has only this left to do.
        """
        self._since, self._is_last, self.is_resting = since, is_last, True
        self._probes.pause(self.host, clock.now() + PAUSE)
        ended = self._metadata.counters(_ENDED)[self.host]
        is_prober = self._metadata.claim(f"block {ended} {self.host}", secrets.randbits(63))
        if not is_prober and await self._follow(ended):
            self.is_given_up = self.host in self._blocked_hosts.hosts()
        else:
            self.is_given_up = not await self._rest_and_probe()
            if self.is_given_up:
                self._blocked_hosts.give_up(self.host)
            self._metadata.increment(_ENDED, self.host)
        self.is_resting = False
        return not self.is_given_up

    def _is_like(self, signature: Signature) -> bool:
        return signature in self._signatures or signature.kind in (Kind.ERROR, Kind.BAN)

    @property
    def _deadline(self) -> float:
        config = self._context.config
        # A crawl that is meant to stay open has no later run to leave the host to.
        is_endless = config.continuous or config.keep_open
        wait = min(config.block_wait, _FIRST_REST) if self._is_last() else config.block_wait
        return math.inf if is_endless else self._since + wait

    async def _rest_and_probe(self) -> bool:
        rest, longest = _FIRST_REST, self._context.config.block_wait
        state = self._context.frontier.dispatcher.hosts.get(self.host)
        good_pages = cycle(self._good_pages)
        is_over = self.confirmed_at >= self._deadline  # earlier blocks have used the time up
        while not is_over:
            end = clock.now() + min(rest, longest)
            while (left := min(end, self._deadline) - clock.now()) > 0:
                await self._probes.sleep(min(left, PAUSE))
            while (longer := state.paused_until - clock.now()) > PAUSE:
                await self._probes.sleep(longer)  # the server has sent Retry-After
            is_over = clock.now() >= self._deadline
            if not await self._refuses(next(good_pages)):
                return True
            rest = min(2 * rest, longest)
        return False

    async def _follow(self, ended: int) -> bool:
        """False if the worker that probes seems to have died."""
        until = self.confirmed_at + self._context.config.block_wait + _GRACE
        while self._metadata.counters(_ENDED)[self.host] <= ended:
            if clock.now() > until:
                return False
            await self._probes.sleep(PAUSE / 2)
        return True

"""Ask a host for one page, outside the queue and at a polite time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

from scrapy_frontiers import clock
from scrapy_frontiers.blocks import signatures
from scrapy_frontiers.engine.engine import Timer, call_later
from scrapy_frontiers.model import meta
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context

_ONE_REQUEST = {"dont_retry": True, "dont_redirect": True, "dont_cache": True}
#: A host rests through short pauses of this length. If its worker dies, the rest ends by itself.
PAUSE = 1.0  # seconds


class Unanswerable(Exception):
    """No probe can be sent, as when the crawl is closing or its budget is spent."""


class Probes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._hosts = context.frontier.dispatcher.hosts
        self._sleepers: dict[Deferred[None], Timer] = {}
        self.is_closed = False

    async def ask(self, host: str, like: Request, *, is_resting: bool) -> signatures.Signature:
        """Send one probe.

        The pause of a resting host is ignored, but one that the server asked for is kept.
        """
        context, state = self._context, self._hosts.get(host)
        turn = max(state.last_start + state.gap, 0 if is_resting else state.paused_until)
        if turn > clock.now():
            self.pause(host, turn + state.gap)  # or the queue would take that turn
            await self.sleep(turn - clock.now())
        own = {k: v for k, v in like.meta.items() if not meta.is_resource(v)} | _ONE_REQUEST
        own.pop("playwright_include_page", None)  # no callback would close it
        request = Request(
            like.url, NO_CALLBACK, like.method, like.headers, like.body, meta=own, dont_filter=True
        )
        try:
            response = await context.engine.download(request)
        except IgnoreRequest:
            raise Unanswerable from None
        except Exception:
            return signatures.NO_RESPONSE
        finally:
            self._check_open()
        with reading(context.crawler, like.url, "to see whether it is a refusal"):
            is_ban = signatures.is_ban(context.spider, request, response)
            return signatures.BAN if is_ban else signatures.of_response(response)
        return signatures.ANSWER

    def pause(self, host: str, until: float) -> None:
        self._hosts.pause(host, until)
        self._context.frontier.dispatcher.note_change()

    async def sleep(self, seconds: float) -> None:
        self._check_open()
        sleeper: Deferred[None] = Deferred()
        self._sleepers[sleeper] = call_later(max(seconds, 0), lambda: sleeper.callback(None))
        await maybe_deferred_to_future(sleeper)
        del self._sleepers[sleeper]
        self._check_open()

    def close(self) -> None:
        self.is_closed = True
        for sleeper, timer in list(self._sleepers.items()):
            if not sleeper.called:
                timer.cancel()
                sleeper.callback(None)

    def _check_open(self) -> None:
        if self.is_closed or self._context.error is not None:
            raise Unanswerable

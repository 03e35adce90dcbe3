"""What robots.txt asks of an origin, whichever download slots its requests are in (RFC 9309)."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from weakref import WeakSet

from scrapy import Request, Spider, signals
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from scrapy_frontiers import clock
from scrapy_frontiers.engine.components import RobotsCache, check_last
from scrapy_frontiers.model.answers import Answer, answer_of
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.politeness.waits import Waits

logger = logging.getLogger(__name__)

_MAX_AGE = 86_400.0
_MAX_AGE_UNANSWERED = 600.0  # a middleware may have kept the request back
_FIRST_REST, _LAST_REST = 1.0, 3600.0


@dataclass(slots=True)
class _Origin:
    #: When robots.txt is to be read again.
    expires: float
    #: Until then its rules are unknown, and so no page may be requested.
    is_closed: bool = False
    #: The rules that Scrapy has are from a real answer.
    is_sound: bool = False
    failures: int = 0
    last_start: float = -math.inf
    #: The time given to the last request that was handed back.
    last_turn: float = -math.inf


class Robots:
    def __init__(self, context: Context, waits: Waits) -> None:
        self._config = context.config
        if not self._config.politeness:
            raise NotConfigured
        self._cache = RobotsCache(context.crawler)
        self._crawler = context.crawler
        self._visits = context.visits
        self._waits = waits
        self._retries = context.crawler.settings.getint("RETRY_TIMES")
        self._origins: dict[str, _Origin] = {}
        self._with_answer: WeakSet[Request] = WeakSet()
        #: The visits that have been handed back, and until when. The reader pops them.
        self.postponed: dict[Visit, float] = {}
        self._cache.add_check(self._check)
        check_last(context.crawler, self._check)
        context.crawler.signals.connect(self._answered, signals.response_downloaded)
        context.crawler.signals.connect(self._left_downloader, signals.request_left_downloader)

    def refresh(self, visit: Visit) -> None:
        netloc, now = _netloc(visit.node.url), clock.now()
        origin = self._origins.setdefault(netloc, _Origin(now + _MAX_AGE_UNANSWERED))
        if origin.expires <= now:
            origin.expires, origin.is_closed = now + _MAX_AGE_UNANSWERED, False
            self._cache.forget(netloc, is_sound=origin.is_sound)
            origin.is_sound = False

    def delay(self, visit: Visit) -> float:
        netloc, asked = _netloc(visit.node.url), 0.0
        if self._config.obey_crawl_delay:
            with reading(self._crawler, f"the robots.txt of {netloc}", "for its delay"):
                asked = self._cache.delay(netloc, visit.request)
        return self._waits.crawl_delay(netloc, asked)

    def note_start(self, visit: Visit, when: float) -> None:
        self._origins[_netloc(visit.node.url)].last_start = when

    def _check(self, request: Request, spider: Spider | None = None) -> Request | None:
        is_obeying = not request.meta.get("dont_obey_robotstxt")
        if is_obeying and self._cache.was_forbidden(_netloc(request.url), request):
            raise IgnoreRequest("Forbidden by robots.txt")
        if (visit := self._visits.get(request)) is None:
            return None
        origin, now = self._origins[_netloc(visit.node.url)], clock.now()
        if origin.is_closed and is_obeying:
            self.postponed[visit] = origin.expires
        elif (delay := self.delay(visit)) and now < origin.last_start + delay:
            # Each request gets a time of its own. Otherwise all would wake at once, and only one
            # could go.
            self.postponed[visit] = origin.last_turn = (
                max(origin.last_start, origin.last_turn) + delay
            )
        return request if visit in self.postponed else None

    def _answered(self, response: Response, request: Request) -> None:
        if request.callback is NO_CALLBACK:
            self._with_answer.add(request)
            self._read(response, request, f"answers {response.status}")

    def _left_downloader(self, request: Request) -> None:
        """No answer counts as a server error: RFC 9309, 2.3.1.4."""
        if request.callback is NO_CALLBACK and request not in self._with_answer:
            self._read(Response(request.url, status=503), request, "cannot be reached")

    def _read(self, response: Response, request: Request, outcome: str) -> None:
        first_url = request.meta.get("redirect_urls", [request.url])[0]
        is_robots = urlsplit(first_url).path == "/robots.txt"
        if not is_robots or (origin := self._origins.get(netloc := _netloc(first_url))) is None:
            return
        if 300 <= response.status < 400:
            return
        origin.is_sound = answer_of(response) is not Answer.REFUSED
        # A block answers 403 to robots.txt too, and that does not mean that its rules have ended.
        if self._cache.has_earlier(netloc):
            if not origin.is_sound or response.status in (401, 403):
                origin.is_sound = False
                return
            self._cache.drop_earlier(netloc)
        rest = self._rest_after(response, origin, netloc)
        origin.is_closed = rest is not None
        origin.failures = 0 if response.status == 200 else origin.failures + origin.is_closed
        origin.expires = clock.now() + (_MAX_AGE if rest is None else rest)
        if rest is not None:
            request.meta["dont_retry"] = True  # Scrapy would ask again at once
            logger.warning(
                "%s %s, so no page of that site is requested. Asking again in %g s.",
                *(first_url, outcome, rest),
            )

    def _rest_after(self, response: Response, origin: _Origin, netloc: str) -> float | None:
        """None if the answer stands. A single crawl gives up after RETRY_TIMES, as Scrapy does."""
        is_unreachable = self._config.continuous and response.status >= 500
        if not (is_unreachable or origin.failures < self._retries):
            return None
        if asked := self._waits.retry_after(netloc, response):
            return asked
        return (
            min(_FIRST_REST * 2 ** min(origin.failures, 20), _LAST_REST) if is_unreachable else None
        )


def _netloc(url: str) -> str:
    return urlsplit(url).netloc

"""End spider traps: by fixed limits, by learned aliases, and by what each pattern yields."""

from __future__ import annotations

import logging
from collections import Counter
from math import isqrt
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urljoin
from weakref import WeakSet

from scrapy import Request, signals
from w3lib.url import safe_url_string

from scrapy_frontiers.engine.hooks import watch_outputs
from scrapy_frontiers.middlewares.guard import Guard, is_page
from scrapy_frontiers.middlewares.traps.aliases import is_token
from scrapy_frontiers.middlewares.traps.evidence import Evidence
from scrapy_frontiers.middlewares.traps.limits import Limits
from scrapy_frontiers.middlewares.traps.standalone import Standalone
from scrapy_frontiers.middlewares.traps.steering import Steering
from scrapy_frontiers.middlewares.traps.verdicts import TRIAL, features
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.unreadable import reading
from scrapy_frontiers.yields.tracker import outline_of

if TYPE_CHECKING:
    from scrapy import Spider
    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from scrapy_frontiers.extensions.context import Context
    from scrapy_frontiers.yields.patterns import Pattern
    from scrapy_frontiers.yields.tallies import Outcome


logger = logging.getLogger(__name__)

_FIRST_PROBE = 16


class SpiderTrapMiddleware(Guard):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._limits = Limits(self._config)
        self._evidence = Evidence(self._tracker, self._limits)
        self._urls = self._tracker.ledger.urls
        self._polls: WeakSet[Request] = WeakSet()
        self._refusals: Counter[object] = Counter()
        self._steering: Steering | None = None
        self._standalone: Standalone | None = None
        self._tracker.judge = self._complete
        crawler.signals.connect(self._open, signals.spider_opened)
        crawler.signals.connect(self._note_redirect, signals.response_downloaded)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        is_seed = request.meta.get("is_start_request") and not request.meta.get("depth")
        is_retry = request.dont_filter and "retry_times" in request.meta
        if is_seed or is_retry or not _is_judged(request):
            return
        if meta.holds_resource(request) or self._is_exempt(request):
            return
        if request.dont_filter and not self._urls.note(f"unfiltered {request.url}"):
            self._polls.add(request)  # the spider means to fetch one URL again and again
            return
        pattern = self._evidence.pattern_of(request)
        if limit := self._limits.exceeded(request):
            self._refuse(request, pattern, Drop(f"trap/{limit}"), "it exceeds a limit")
        if self._limits.of(pattern.host).trap_patience:
            self._refuse_alias(request, pattern)
            self._refuse_without_yield(request, pattern)
            self._evidence.note_sent(request, pattern)

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response:
        if 200 <= response.status < 300 and self._learns_from(request):
            with reading(self._crawler, response.url, "to find spider traps"):
                self._evidence.read(request, response)
        return response

    def _refuse_alias(self, request: Request, pattern: Pattern) -> None:
        # A redirect's target is the server's own choice of spelling.
        if request.method != "GET" or request.dont_filter or request.meta.get("redirect_times"):
            return
        rule = self._evidence.aliases.rule_against(request.url, pattern)
        if rule and not self._is_probe((pattern.host, rule)):
            drop = Drop.TRAP_SESSION if is_token(rule) else Drop.TRAP_ALIAS
            self._refuse(request, pattern, drop, f"it differs from a fetched URL only in {rule}")

    def _refuse_without_yield(self, request: Request, pattern: Pattern) -> None:
        # A pattern without a wildcard is one URL, and soon another will have the same parts.
        tries = TRIAL if pattern.has_wildcard else 1
        is_trial = sum(self._urls.count_up(f"tried {part}", tries) for part in features(pattern))
        if is_trial or not self._evidence.is_cut(request, pattern):
            return
        has_yielded = self._evidence.verdicts(pattern.host).has_yielded(pattern)
        if not (self._is_close_probe(pattern) if has_yielded else self._is_probe(pattern.folder)):
            if self._standalone is not None:
                self._standalone.hold(request)
            self._refuse(request, pattern, Drop.TRAP_BARREN, "such pages bring nothing new")

    def _is_probe(self, subject: object) -> bool:
        """Count a refusal, and say whether the request should go after all, ever more rarely."""
        count = self._count_refusal(subject)
        return count >= _FIRST_PROBE and count.bit_count() == 1 and count.bit_length() % 2 == 1

    def _is_close_probe(self, pattern: Pattern) -> bool:
        """Let the 4th, 9th, 16th and so on go, since more records may follow some dead links."""
        count = self._count_refusal(pattern)
        return count > 1 and isqrt(count) ** 2 == count

    def _count_refusal(self, subject: object) -> int:
        if len(self._refusals) > 100_000:
            self._refusals.clear()
        self._refusals[subject] += 1
        return self._refusals[subject]

    def _refuse(self, request: Request, pattern: Pattern, drop: Drop, why: str) -> NoReturn:
        rule = drop.value.removeprefix("trap/")
        # A trap can make up patterns without end, but each stays in its folder.
        logger.log(
            logging.INFO if self._urls.note(f"logged {rule} {pattern.folder}") else logging.DEBUG,
            "Dropped %s as a spider trap (%s): %s. To allow URLs like %s, raise %s or set it to 0, "
            "for all hosts or in FRONTIER_TRAP_HOSTS.",
            *(request.url, rule, why, pattern, drop.setting),
        )
        raise self._drop(request, drop, f"spider trap ({rule}): {why}; see {drop.setting}")

    def _learns_from(self, request: Request) -> bool:
        is_judged = _is_judged(request) and request not in self._polls
        return is_judged and bool(self._limits.of(outline_of(request).host).trap_patience)

    def _complete(self, request: Request, outcome: Outcome) -> None:
        if self._learns_from(request):
            self._evidence.complete(request, outcome)

    def _note_redirect(self, response: Response, request: Request) -> None:
        location = response.headers.get("Location") if 300 <= response.status < 400 else None
        if location and self._learns_from(request):
            with reading(self._crawler, response.url, "to find spider traps"):
                target = urljoin(request.url, safe_url_string(location))
                self._evidence.read_redirect(
                    request, target, is_permanent=response.status in (301, 308)
                )

    def _use_frontier(self, context: Context) -> None:
        super()._use_frontier(context)
        self._steering = Steering(context, self._evidence)
        context.frontier.extensions.append(self._steering)

    def _open(self) -> None:
        if self._steering is None or not self._steering.sees_links:
            watch_outputs(self._crawler, self._evidence.note_link)
        if self._steering is None:
            self._standalone = Standalone(self._crawler, self._evidence)


def _is_judged(request: Request) -> bool:
    # A revisit is expected to bring nothing new.
    return is_page(request) and not any(map(request.meta.get, (meta.ALLOW_TRAP, meta.REVISIT)))

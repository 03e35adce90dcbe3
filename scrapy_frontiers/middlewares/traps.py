"""End spider traps: by fixed limits, by learned aliases, and by what each pattern brings."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, NamedTuple, NoReturn
from urllib.parse import urljoin
from weakref import WeakKeyDictionary, WeakSet

from cachetools import LRUCache
from scrapy import Request, signals
from w3lib.url import safe_url_string

from scrapy_frontiers.guards.guard import Guard, reader_of
from scrapy_frontiers.guards.traps.aliases import Aliases
from scrapy_frontiers.guards.traps.audit import Audit
from scrapy_frontiers.guards.traps.holding import FrontierHolding, Holding, StandaloneHolding
from scrapy_frontiers.guards.traps.limits import TrapLimits
from scrapy_frontiers.guards.traps.novelty import Content, scope_of
from scrapy_frontiers.guards.traps.rule import TrapRule
from scrapy_frontiers.guards.traps.steering import Steering
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import ALIASES, Drop
from scrapy_frontiers.site_stats.alias_rules import is_token
from scrapy_frontiers.site_stats.counts import Novelty
from scrapy_frontiers.site_stats.rates import Reward
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Container

    from scrapy import Spider
    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from scrapy_frontiers.guards.feature import Guards
    from scrapy_frontiers.guards.standalone import Standalone
    from scrapy_frontiers.patterns.outlines import Pattern
    from scrapy_frontiers.site_stats.tracker import Observation, Tracker


logger = logging.getLogger(__name__)

#: A pattern is trusted to have new text after this many pages, if nearly all have earned a reward.
_PAGES_TO_TRUST = 64
#: One of its pages in this many is still read in full. If that has nothing new, the trust ends.
_ONE_IN = 16


class Unfiltered(NamedTuple):
    """A fact: the spider has asked for this URL with ``dont_filter``."""

    url: str


class Logged(NamedTuple):
    """A fact: the log has told of this rule in this folder."""

    rule: str
    host: str
    folder: tuple[str, ...]


class SpiderTrapMiddleware(Guard):
    _holding: Holding

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._limits = TrapLimits(self._config)
        self._polls: WeakSet[Request] = WeakSet()
        #: Each page's content, and its reader as it was before the callback could change it.
        self._read: WeakKeyDictionary[Request, tuple[Content, str | None]] = WeakKeyDictionary()
        self._aliases_met: LRUCache[tuple[Pattern, str], int] = LRUCache(100_000)
        crawler.signals.connect(self._note_redirect, signals.response_downloaded)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        if not self._is_judged(request):
            return
        is_seed = request.meta.get("is_start_request") and not request.meta.get("depth")
        is_retry = meta.is_retry(request)
        is_exempt = is_seed or is_retry or meta.holds_resource(request) or self._is_exempt(request)
        visit = self._visits.get(request)
        if not (is_exempt or (visit is not None and visit.is_planned)):
            self._judge(request, self._holding.sampled_from(request))
        if self._learns_from(request) and (reader := _alias_reader(request)):
            self._aliases.note_sent(request.url, reader)

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response:
        if 200 <= response.status < 300 and response.body and self._learns_from(request):
            with reading(self._crawler, response.url, "to find spider traps"):
                content = Content(response, self._site_stats.pattern_of(request.url).host)
                self._read[request] = content, _alias_reader(request)
        return response

    def page_read(self, request: Request, observation: Observation) -> None:
        outcome = observation.outcome
        content, reader = self._read.pop(request, (None, None))
        if content is None or not outcome.is_answer:
            return
        pattern = self._site_stats.pattern_of(request.url)
        host = self._site_stats.host(pattern.host)
        has_new_item = host.reward_of(outcome) is Reward.ITEM
        scope = "" if host.items_decide else scope_of(request.url, pattern, self._site_stats.facts)
        own, is_tested = host.model[pattern], host.total.requests % _ONE_IN == 0
        is_trusted = own.requests > _PAGES_TO_TRUST and own.reward > 0.95 and not is_tested
        # The text of a page with an item is still noted, so that its other views are known.
        if is_trusted and host.items_decide and not outcome.items:
            outcome.novelty = Novelty.TEXT
            if reader:
                self._aliases.record_unread(request.url, reader)
            return
        with reading(self._crawler, request.url, "to find spider traps"):
            outcome.novelty = content.judge(
                self._site_stats.texts,
                is_strict=not pattern.is_plain,
                scope=scope,
                is_trusted=is_trusted,
            )
            if reader:
                self._aliases.record(
                    request.url, reader, content, observation.note.items, has_new_item=has_new_item
                )

    def _judge(self, request: Request, sampled_from: Drop | None) -> None:
        is_unfiltered = request.dont_filter and not sampled_from
        if is_unfiltered and not self._site_stats.facts.note(Unfiltered(request.url)):
            self._polls.add(request)  # the spider means to fetch one URL again and again
            return
        pattern = self._site_stats.pattern_of(request.url)
        if (limit := self._limits.exceeded(request)) and not (sampled_from and limit.is_audited):
            self._refuse(request, pattern, limit, "it exceeds a limit")
        if sampled_from in ALIASES:
            self._aliases.note_sample(request.url)
        if not (patience := self._limits.patience(pattern.host)):
            return
        # An alias may have been proven since a sample of an unproductive pattern was set aside.
        if sampled_from in (None, Drop.TRAP_UNPRODUCTIVE) and (
            rule := self._alias_rule(request, pattern)
        ):
            drop = Drop.TRAP_SESSION if is_token(rule) else Drop.TRAP_ALIAS
            self._refuse(request, pattern, drop, f"it differs from a fetched URL only in {rule}")
        trap_rule = TrapRule(self._site_stats.host(pattern.host), patience)
        if not sampled_from and trap_rule.is_set_aside(pattern):
            self._refuse(request, pattern, Drop.TRAP_UNPRODUCTIVE, "such pages bring nothing new")

    def _alias_rule(self, request: Request, pattern: Pattern) -> str | None:
        """The 1st, 4th, 16th and so on of a pattern's aliases go all the same, to test the rule."""
        # A redirect's target is the server's own choice of spelling.
        if request.dont_filter or request.meta.get("redirect_times"):
            return None
        reader = _alias_reader(request)
        if not (reader and (rule := self._aliases.rule_against(request.url, reader))):
            return None
        count = self._aliases_met[pattern, rule] = self._aliases_met.get((pattern, rule), 0) + 1
        is_power_of_four = count.bit_count() == 1 and count.bit_length() % 2 == 1
        if not is_power_of_four:
            return rule
        self._tracker.observe(request).outcome.is_sample = True
        return None

    def _refuse(self, request: Request, pattern: Pattern, drop: Drop, why: str) -> NoReturn:
        rule = drop.value.removeprefix("trap/")
        # A trap can make up patterns without end, but each stays in its folder.
        is_first = self._site_stats.facts.note(Logged(rule, pattern.host, pattern.path[:1]))
        logger.log(
            logging.INFO if is_first else logging.DEBUG,
            "%s %s as a spider trap (%s): %s. To allow URLs like %s, raise %s or set it to 0, "
            "for all hosts or in FRONTIER_TRAP_HOSTS.",
            *("Set aside" if drop.is_audited else "Dropped", request.url),
            *(rule, why, pattern, drop.setting),
        )
        if drop.is_audited:
            self._holding.hold(request, drop)
        raise self._drop(request, drop, f"spider trap ({rule}): {why}; see {drop.setting}")

    def _is_judged(self, request: Request) -> bool:
        # A revisit is expected to bring nothing new.
        is_allowed = request.meta.get(meta.ALLOW_TRAP) or request.meta.get(meta.REVISIT)
        return self._is_page(request) and not is_allowed

    def _learns_from(self, request: Request) -> bool:
        if not self._is_judged(request) or request in self._polls:
            return False
        return self._limits.patience(self._site_stats.pattern_of(request.url).host) > 0

    def _note_redirect(self, response: Response, request: Request) -> None:
        location = response.headers.get("Location") if response.status in (301, 308) else None
        if location and self._learns_from(request):
            with reading(self._crawler, response.url, "to find spider traps"):
                target = urljoin(request.url, safe_url_string(location))
                self._aliases.record_redirect(request.url, target)

    def _use(self, tracker: Tracker, scheduled: Container[Request]) -> None:
        super()._use(tracker, scheduled)
        self._site_stats, self._aliases = tracker.site_stats, Aliases(tracker)
        self._audit = Audit(self._site_stats, self._limits, self._aliases, self._config.seed)

    def _use_frontier(self, guards: Guards) -> None:
        super()._use_frontier(guards)
        self._holding = holding = FrontierHolding(guards.context, self._audit)
        guards.add_trap_guard(holding, Steering(guards.context, self._limits, self._aliases))

    def _use_standalone(self, standalone: Standalone) -> None:
        super()._use_standalone(standalone)
        self._holding = StandaloneHolding(self._crawler, standalone, self._audit)


def _alias_reader(request: Request) -> str | None:
    return reader_of(request) if request.method == "GET" else None

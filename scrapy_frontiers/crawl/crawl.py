"""Follow each request through Scrapy, and keep the frontier and its features in step."""

from __future__ import annotations

import logging
from contextlib import closing
from typing import TYPE_CHECKING

from scrapy import Request, signals
from scrapy.exceptions import CloseSpider, DontCloseSpider, IgnoreRequest
from twisted.python.failure import Failure

from scrapy_frontiers import clock
from scrapy_frontiers.context import ERROR, Context, guarded
from scrapy_frontiers.crawl.features import Features
from scrapy_frontiers.crawl.outcomes import Outcomes
from scrapy_frontiers.crawl.request_adapter import RequestAdapter
from scrapy_frontiers.crawl.slow_pages import MAX_UNRANKED, SlowPages
from scrapy_frontiers.engine.alarm import Alarm
from scrapy_frontiers.engine.engine import (
    exit_with_failure,
    hide_traceback,
    is_run_by_a_command,
    sleep,
)
from scrapy_frontiers.engine.hooks import Hooks
from scrapy_frontiers.errors import FrontierError, StoreError, UnrestorableError
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.nodes import State

if TYPE_CHECKING:
    from twisted.internet.defer import Deferred

    from scrapy_frontiers.crawl.environment import ScrapyEnvironment
    from scrapy_frontiers.model.hooks import Decision
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_TICK = 0.25
_QUICK_TICK = 0.005
_MAX_SKIPS = 100  # in one turn of the event loop
_PATIENCE = 5.0  # with one callback, at concurrency 1
_ENOUGH_REQUESTS = 100  # for a lazy start(), where CONCURRENT_REQUESTS sets no limit


class Crawl:
    """The listener of ``engine.hooks``, and what a scheduler or a priority queue calls."""

    def __init__(self, context: Context, env: ScrapyEnvironment) -> None:
        self.context, self.env, self.frontier = context, env, context.frontier
        self._engine, self._scoring, self._visits = context.engine, context.scoring, context.visits
        self._dispatcher = self.frontier.dispatcher
        self.features = Features(context, self._submit)
        self._politeness = self.features.politeness
        self._adapter = RequestAdapter(context, env)
        self._outcomes = Outcomes(context)
        self._slow_pages = SlowPages()
        self._replacement: tuple[Request, Visit] | None = None
        self._seed_error: Exception | None = None
        self._last_download, self._reason = 0.0, ""
        self._has_started = self._is_start_lazy = False
        #: Nothing between the engine and the frontier wants to see each request.
        self.is_only_filter = False
        self._wake = Alarm(self._engine.wake)
        self._ticks = Alarm(self._tick)
        self._hurry = Alarm(self._quick_tick)
        connect = context.crawler.signals.connect
        connect(self._idle, signals.spider_idle)
        connect(self._correct_finish_reason, signals.spider_closed)
        connect(self._correct_finish_reason, signals.feed_exporter_closed)
        connect(self._engine_stopped, signals.engine_stopped)
        self.hooks = Hooks(context.crawler, self)

    # What the scheduler calls.

    def enqueue(self, request: Request, seen: bool | None = None) -> bool:
        is_accepted = self._enqueue(request, seen)
        if (error := self._seed_error) is not None:
            self._seed_error = None
            raise error  # on a start request, the engine expects it and shuts down
        return bool(is_accepted)

    @guarded
    def next_request(self) -> Request | None:
        now = clock.now()
        if self._scoring.is_full:
            return None
        # The engine asks before the last callback has run, and its links may be the best.
        is_serial = self.frontier.slots == 1
        if is_serial and self.frontier.in_flight and now < self._last_download + _PATIENCE:
            self._wake.set(self._last_download + _PATIENCE - now)
            return None
        if (visit := self._lease(now)) is None:
            if (when := self._dispatcher.next_wake(now)) is not None:
                self._wake.set(when - now)
            self._hurry_if_starving()
            self.features.starved()
            return None
        if visit.request in self._visits:  # the engine cannot run one object twice at once
            visit.request = visit.request.copy()
        visit.request.meta.pop(meta.REWARD, None)  # it would be a copy of the parent's
        self._visits[visit.request] = visit
        self.env.count("dequeued")
        return visit.request

    @guarded
    def has_work(self) -> bool:
        return self.frontier.has_work(clock.now())

    async def close(self, reason: str) -> None:
        await self.features.closing()
        if not self.context.is_closed:
            self._reason = reason
            self._wind_up(reason)
            self.context.is_closed = True
            for alarm in (self._wake, self._ticks, self._hurry):
                alarm.cancel()
            self._scoring.close()
            if self._has_started:
                await self.features.items.close()
                self._correct_finish_reason()
            else:
                self.frontier.backend.close()

    # What the engine's hooks call.

    async def starting(self) -> None:
        try:
            await self.features.start()
        except FrontierError as error:
            self.context.error = error
            logger.error("%s", error)
            hide_traceback(error)
            raise error.with_traceback(None) from None
        self._has_started = True
        self._tick()
        self._dispatcher.note_change()

    async def stopped(self) -> None:
        if self.context.error is None:
            return
        if not is_run_by_a_command():
            raise self.context.error.with_traceback(None)
        exit_with_failure(self.context.crawler)

    def hold_start(self) -> Deferred[None] | None:
        return self.features.worker.hold_start() if self.features.worker else None

    @guarded
    def start_should_wait(self) -> bool:
        self._is_start_lazy = True
        room = max((self.frontier.slots or _ENOUGH_REQUESTS) - self.frontier.in_flight, 1)
        return self._count_waiting(room) >= room

    @guarded
    def start_ended(self) -> None:
        self._is_start_lazy = False
        self.frontier.chain.end_seeds()
        self.features.start_requests_ended()
        self._engine.wake()

    @guarded
    def hides_scheduler_empty(self) -> bool:
        # A lazy start() goes on as soon as there is room, or one slow host would hold up all.
        return bool(self.start_should_wait() if self._is_start_lazy else self._count_waiting(1))

    @guarded
    def downloaded(self, request: Request, result: object) -> bool:
        if (visit := self._visits.get(request)) is None:
            return False
        if self._politeness.is_postponed(visit):
            del self._visits[request]
            self.frontier.retry(visit, request)
            self.env.count("dequeued", change=-1)
            self._dispatcher.note_change()
            return True
        self._last_download = clock.now()
        credentials = self.features.credentials
        if has_lapsed := credentials is not None and credentials.shows_lapse(visit, result):
            result = Failure(IgnoreRequest("the login has lapsed"))  # type: ignore[no-untyped-call]
        if isinstance(result, Request):
            self._replacement = result, visit
        self._outcomes.note(visit, result)
        answers = [handler.downloaded(visit, result) for handler in visit.handlers]
        is_hidden = has_lapsed or not all(answers)
        if self._politeness.held:
            self._hurry.set(_QUICK_TICK)
        visit.is_muted = is_hidden and meta.holds_resource(request)
        return is_hidden and not visit.is_muted

    def yielded(self, output: object, parent: Request) -> bool:
        if (visit := self._visits.get(parent)) is None:
            return True
        if visit.is_muted or isinstance(output, Request):
            return not visit.is_muted
        visit.items += 1
        return not visit.handlers.of_items or self._passes(visit, output) is not False

    @guarded
    def held_items(self, parent: Request) -> list[object]:
        if (visit := self._visits.get(parent)) is None or visit.is_muted:
            return []
        return [item for each in visit.handlers.of_items for item in each.callback_ended(visit)]

    @guarded
    def takes_repeat(self, link: Request, parent: Request) -> bool:
        visit = self._visits.get(parent) if self.is_only_filter else None
        return visit is not None and not visit.is_muted and self._adapter.take_repeat(link, visit)

    @guarded
    def finished(self, request: Request) -> None:
        self._replacement = None
        if (visit := self._visits.pop(request, None)) is not None:
            self._outcomes.end(visit)
            self.features.statistics.count_items(visit)
            self._slow_pages.forget(visit)
            if self.features.blocks.withholds(visit):
                self._politeness.release(visit)
                self._dispatcher.note_change()
            else:
                self._submit(visit, final=True)

    # Signals.

    def _idle(self) -> None:
        reason = self._go_on_or_end()
        if reason := self.context.stop_reason or reason:
            raise CloseSpider(reason)

    @guarded
    def _go_on_or_end(self) -> str | None:
        """Return the finish reason, if a feature names one."""
        goes_on = self.features.go_on()
        if self.context.stop_reason:
            return None
        if not (goes_on or self.context.config.keep_open):
            return self.features.finish_reason()
        self._dispatcher.note_change()
        if self.frontier.has_work(clock.now()) and not self.frontier.backend.shared:
            self._engine.wake()
        raise DontCloseSpider

    def _correct_finish_reason(self) -> None:
        """A pipeline or a feed may fail when the reason has been chosen."""
        has_failed = self.context.error or self.features.items.error or self.context.lost_items
        if has_failed and self.context.crawler.stats is not None:
            self.context.crawler.stats.set_value("finish_reason", ERROR)

    async def _engine_stopped(self) -> None:
        await sleep(0.02)  # Scrapy logs an error if a long step holds up closing its connections
        with closing(self.frontier.backend):
            self.features.stopped(self._reason)

    # The steps of a page.

    @guarded
    def _passes(self, visit: Visit, item: object) -> bool:
        return all(handler.item(visit, item) for handler in visit.handlers.of_items)

    @guarded
    def _enqueue(self, request: Request, seen: bool | None) -> bool:
        if self._replacement is not None and self._replacement[0] is request:
            visit, self._replacement = self._replacement[1], None
            return self._replace(visit, request, seen)
        source, is_seed = self.hooks.parents.pop(request, None), request is self.hooks.start.seed
        parent = None if source is None else self._visits.get(source)
        try:
            is_accepted = self._adapter.add(request, parent, seen, is_seed=is_seed)
        except StoreError:
            raise
        except Exception as error:  # most likely from the project's fingerprinter
            self.context.stats["frontier/dropped/error"] += 1
            if is_seed:
                self._seed_error = error
            else:
                logger.exception("Cannot schedule %s", request)
            return False
        if parent is None:
            self._dispatcher.note_change()
        elif is_accepted and len(parent.unranked) >= MAX_UNRANKED:
            self._submit(parent, final=False)
        elif is_accepted and len(parent.unranked) == 1:
            self._slow_pages.watch(parent)
            self._hurry_if_starving()
        return is_accepted

    def _replace(self, visit: Visit, request: Request, seen: bool | None) -> bool:
        if seen is not False and self._adapter.is_echo(visit, request):
            return False
        del self._visits[visit.request]
        is_accepted = self._adapter.replace(visit, request, seen)
        self._dispatcher.note_change()
        return is_accepted

    def _lease(self, now: float) -> Visit | None:
        for _ in range(_MAX_SKIPS):
            try:
                visit = self.frontier.lease(now)
            except UnrestorableError as error:
                logger.error("%s. It is set aside as failed.", error)
                self.context.stats["frontier/unrestorable"] += 1
                continue
            if visit is None:
                return None
            if (decision := visit.handlers.skip(visit)) is None:
                visit.is_sent = True
                for handler in visit.handlers:
                    handler.sending(visit)
                return visit
            self._skip(visit, decision)
        self._wake.set(0)
        return None

    def _skip(self, visit: Visit, decision: Decision) -> None:
        if decision.drop:
            visit.outcome, visit.reason = State.DROPPED, Reason(decision.drop)
            self.env.dropped_late(visit.request, decision.drop)
        else:
            self.env.note_decision(visit.request, decision)
        self._dispatcher.hosts.release(visit.node.host, None)
        self._outcomes.refund(visit)
        self._submit(visit, final=True)

    def _count_waiting(self, enough: int) -> int:
        # A start chain holds the queue until start() has ended, so start() must not wait for it.
        is_held = self.frontier.chain.holds_queue
        return 0 if is_held else self._dispatcher.count_waiting(enough)

    def _submit(self, visit: Visit, *, final: bool) -> None:
        if not final:
            self.features.statistics.admitting_early(visit)
            if self.features.credentials:
                self.features.credentials.admitting_early(visit)
        self._scoring.submit(visit, final=final)
        self._drain()
        self._engine.wake()
        if self._scoring:
            self._hurry.set(_QUICK_TICK)

    def _drain(self) -> None:
        if not self.frontier.backend.shared:
            self._scoring.drain()
        elif self._scoring:  # with the next round trip, several pages at once
            self._dispatcher.note_change()

    def _hurry_if_starving(self) -> None:
        if self._slow_pages and not len(self.frontier):
            self._hurry.set(_QUICK_TICK)

    @guarded
    def _quick_tick(self) -> None:
        if self._scoring or self._politeness.held:
            self._drain()
            self._politeness.release_if_idle()
            self._engine.wake()
            self._hurry.set(_QUICK_TICK)
        if not len(self.frontier):
            self._submit_stalled()
        self._hurry_if_starving()

    @guarded
    def _tick(self) -> None:
        self._ticks.set(_TICK)
        self._submit_stalled()
        self.features.tick()

    def _submit_stalled(self) -> None:
        for visit in self._slow_pages.stalled():
            self._submit(visit, final=False)

    @guarded
    def _wind_up(self, reason: str) -> None:
        self._scoring.is_paused = False
        self._scoring.drain(wait=True)
        self.features.close(reason)
        self.frontier.ranker.close()

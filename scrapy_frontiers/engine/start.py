"""Watch the spider's ``start()``, and pace it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from scrapy import Request
from scrapy.utils.defer import maybe_deferred_to_future

from scrapy_frontiers import clock
from scrapy_frontiers.engine.compatibility import patch

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from twisted.internet.defer import Deferred

#: For this many start requests the event loop turns after each, as in Scrapy. After that it turns
#: only at intervals.
_ONE_BY_ONE = 100
_SECONDS_IN_ONE_TURN = 0.02


class StartListener(Protocol):
    def hold_start(self) -> Deferred[None] | None:
        """What to wait for, if anything, before the next start request is taken."""

    def start_should_wait(self) -> bool | None:
        """A lazy ``start()`` asks whether there are requests enough for now."""

    def start_ended(self) -> None: ...


class StartHooks:
    """Requests wait for their host in the frontier, so the downloader seldom looks full.

    Two callers of ``needs_backout`` would be misled by that: a lazy ``start()``, which would be
    drained, and the engine, which would spend a turn of the event loop on each start request.
    """

    def __init__(self, engine: Any, listener: StartListener) -> None:
        self._engine, self._listener = engine, listener
        self._is_engine_full, self._engine_loop = engine.needs_backout, engine._slot.nextcall._func
        self._is_in_start = self._is_in_engine_loop = self._is_after_request = False
        self._requests, self._next_turn = 0, 0.0
        #: What ``start()`` yielded last.
        self.seed: object = None
        patch(engine, "needs_backout", self._needs_backout)
        patch(engine._slot.nextcall, "_func", self._run_loop)
        if engine._start is not None:
            patch(engine, "_start", self._watch(engine._start))

    async def _watch(self, outputs: AsyncIterator[object]) -> AsyncIterator[object]:
        try:
            self._is_in_start = True
            async for output in outputs:
                self._is_in_start, self.seed = False, output
                self._is_after_request = isinstance(output, Request)
                yield output
                if (wait := self._listener.hold_start()) is not None:
                    await maybe_deferred_to_future(wait)
                self._is_in_start = True
        finally:
            self._is_in_start = False
            self._listener.start_ended()

    def _needs_backout(self) -> bool:
        if self._is_after_request:  # the engine asks whether to go on without a turn
            self._is_after_request = False
            self._requests += 1
            if self._requests > _ONE_BY_ONE:
                return not self._is_turn_due()
        is_asked_by_start = self._is_in_start and not self._is_in_engine_loop
        should_wait = is_asked_by_start and self._listener.start_should_wait()
        return bool(should_wait or self._is_engine_full())

    def _is_turn_due(self) -> bool:
        if is_due := (now := clock.now()) >= self._next_turn:
            self._next_turn = now + _SECONDS_IN_ONE_TURN
        return is_due

    def _run_loop(self) -> None:
        self._is_in_engine_loop = True
        try:
            self._engine_loop()
        finally:
            self._is_in_engine_loop = False

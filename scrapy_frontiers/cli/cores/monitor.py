"""What the supervisor reads from the job, and its line of progress."""

from __future__ import annotations

import os
import shutil
import sys
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.model.nodes import State

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.cli.cores.private_redis import PrivateRedis
    from scrapy_frontiers.cli.redis_job import RedisJob

_INTERVAL, _INTERVAL_IN_A_FILE = 1.0, 60.0
_CLEAR = "\r\033[K"


class Monitor:
    """The job may not exist yet, and Redis may be away. The workers report both."""

    def __init__(
        self, open_job: Callable[[], RedisJob], server: PrivateRedis | None, *, is_silent: bool
    ) -> None:
        self._open_job, self._server, self._is_silent = open_job, server, is_silent
        self._is_live = sys.stderr.isatty()
        self._looked = self._shown = time.monotonic()
        self._done, self._line = 0, ""

    def tick(self, workers: int) -> None:
        if (now := time.monotonic()) < self._looked + _INTERVAL:
            return
        self._looked = now
        if self._server is not None:
            self._server.keep_running()
        if self._is_live or now >= self._shown + _INTERVAL_IN_A_FILE:
            self._shown = now
            self._show(f", workers: {workers}", is_last=False)

    def close(self) -> None:
        self._show("", is_last=True)

    def say(self, message: str) -> None:
        self._write(f"{message}\n")

    def pages_done(self) -> int:
        self._read()
        return self._done

    def declare_dead(self, pid: int) -> None:
        with suppress(FrontierError), closing(self._open_job()) as job:
            job.declare_dead(pid)

    def _read(self) -> None:
        with suppress(FrontierError), closing(self._open_job()) as job:
            counts, totals = job.backend.nodes.counts, job.backend.metadata.counters(TOTALS)
            waiting = State.PENDING, State.DELAYED, State.STALE, State.LEASED, State.WAITING
            self._done = counts[State.DONE] + counts[State.FAILED]
            self._line = (
                f"{counts[State.DONE]:,} pages done, {counts[State.FAILED]:,} failed, "
                f"{sum(counts[state] for state in waiting):,} pending, "
                f"{totals['items/new']:,} items"
            )

    def _show(self, ending: str, *, is_last: bool) -> None:
        self._read()
        if not self._line or self._is_silent:
            return
        if self._is_live and not is_last:
            self._write((self._line + ending)[: shutil.get_terminal_size().columns - 1] + "\r")
        else:
            self._write(f"{self._line}{ending}\n")

    def _write(self, text: str) -> None:
        """Unbuffered, since a signal's handler may write too."""
        with suppress(OSError):
            os.write(sys.stderr.fileno(), (_CLEAR * self._is_live + text).encode())

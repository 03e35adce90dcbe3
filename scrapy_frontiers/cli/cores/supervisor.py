"""Start the workers, replace those that die, and stop them all."""

from __future__ import annotations

import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from scrapy_frontiers.cli.cores import worker
from scrapy_frontiers.cli.cores.worker import FAILED, HAS_STARTED, MAY_END, MAY_START

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.cli.cores.monitor import Monitor

_TICK = 0.25
#: For each worker, with no page done in between. A request that kills three is set aside.
_MOST_DEATHS = 5


class _Worker:
    def __init__(self, arguments: list[str], locks: Sequence[int]) -> None:
        self.arguments, (self.line, theirs) = arguments, socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", worker.__name__, str(theirs.fileno()), *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *locks],
                start_new_session=True,  # or Ctrl-C would reach it twice
            )
        self.has_started = False
        self._allowed: set[bytes] = set()
        #: The processes that have died in its place, and still count as living.
        self.replaces: list[int] = []

    def allow(self, permission: bytes) -> None:
        if permission not in self._allowed:
            self._allowed.add(permission)
            with suppress(OSError):  # it has ended
                self.line.send(permission)

    def stop(self, *, is_forced: bool) -> None:
        is_waiting = MAY_START not in self._allowed
        self.process.send_signal(signal.SIGKILL if is_forced or is_waiting else signal.SIGTERM)

    def listen(self) -> None:
        with suppress(OSError):
            if self.line.recv(1) == HAS_STARTED:
                self.has_started = True
                return
        with suppress(subprocess.TimeoutExpired):  # its line closes just before it ends
            self.process.wait(_TICK)


class Supervisor:
    def __init__(
        self, commands: Sequence[list[str]], locks: Sequence[int], monitor: Monitor
    ) -> None:
        """Each command is the arguments of ``scrapy crawl``. The workers inherit the ``locks``."""
        self._locks, self._monitor = locks, monitor
        self._has_begun = self._has_failed = False
        self._stops = 0
        self._deaths, self._most_deaths = 0, _MOST_DEATHS * len(commands)
        self._done_at_last_death = -1
        self._workers = [_Worker(arguments, locks) for arguments in commands]

    def run(self) -> bool:
        """Return whether the crawl went well."""
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: self._stop())
        try:
            while self._workers:
                self._give_permissions()
                ready, _, _ = select.select([each.line for each in self._workers], [], [], _TICK)
                for each in list(self._workers):
                    if each.line in ready:
                        each.listen()
                    self._look_after(each)
                self._monitor.tick(len(self._workers))
        finally:
            for each in self._workers:
                each.line.close()
            for each in self._workers:
                each.process.wait()
        return not self._has_failed

    def _give_permissions(self) -> None:
        """The first worker begins the run by itself, and finds any mistake in the settings."""
        have_started = all(each.has_started for each in self._workers)
        for each in self._workers if self._has_begun else self._workers[:1]:
            each.allow(MAY_START)
            if have_started or self._stops:
                each.allow(MAY_END)

    def _look_after(self, each: _Worker) -> None:
        self._has_begun |= each.has_started
        # Not sooner, or the only living worker would begin a new run, with new budgets.
        while each.has_started and each.replaces:
            self._monitor.declare_dead(each.replaces.pop())
        if (status := each.process.poll()) is None:
            return
        self._workers.remove(each)
        each.line.close()
        # The settings have worked for the first, so Redis may just have been away.
        if status == FAILED and (each.has_started or not self._has_begun):
            self._has_failed = True
            if not (self._has_begun or self._stops):
                self._stop(is_quiet=True)
        elif status and not self._stops:
            self._replace(each, status)
        elif status and each.has_started:
            self._has_failed = True  # its latest items may not be in the feeds

    def _replace(self, dead: _Worker, status: int) -> None:
        done = self._monitor.pages_done()
        self._deaths = 1 + self._deaths * (done == self._done_at_last_death)
        self._done_at_last_death = done
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if self._deaths > self._most_deaths:
            self._monitor.say(f"The workers keep dying ({cause}), so the crawl stops.")
            self._has_failed = True
            self._stop(is_quiet=True)
            return
        self._monitor.say(f"A worker has died ({cause}). Another takes its place.")
        self._workers.append(new := _Worker(dead.arguments, self._locks))
        new.replaces = [*dead.replaces, dead.process.pid]
        if not self._has_begun:
            self._monitor.declare_dead(dead.process.pid)

    def _stop(self, *, is_quiet: bool = False) -> None:
        self._stops += 1
        if self._stops == 1 and not is_quiet:
            self._monitor.say("Stopping the workers. Press Ctrl-C again to kill them.")
        for each in self._workers:
            each.stop(is_forced=self._stops > 1)

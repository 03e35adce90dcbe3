"""One worker's line to the job: it sends batches, keeps leases alive and rides out outages."""

from __future__ import annotations

import hashlib
import logging
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from redis.exceptions import NoScriptError

from scrapy_frontiers.errors import StoreError, UnavailableError
from scrapy_frontiers.frontier.backend import FORMAT

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from scrapy_frontiers.backends.redis.connection import Client, Connection

logger = logging.getLogger(__name__)

T = TypeVar("T")
Argument = bytes | str | int | float
Operation = tuple[Argument, ...]

_PARTS = (
    *("job", "undo", "nodes", "changes", "logs", "entries"),
    *("hosts", "slots", "workers", "leases", "main"),
)
# "absent" never exists. While a cluster moves the job's slot, it refuses a call that lacks one of
# its keys, so the script never runs on half of the job. That also covers the keys that cannot be
# declared because their names are read in the script: those for each host, worker and counter.
_KEYS = (
    *("job", "absent", "nodes", "queues", "delayed", "resting", "hosts", "ready", "waiting"),
    *("spent", "pages", "visits", "notes", "news", "workers", "seeding", "batches", "leases"),
    *("items", "marks", "shared", "shares"),
)
_SCRIPT = "\n".join(files(__package__).joinpath(f"{part}.lua").read_text() for part in _PARTS)
_SHA = hashlib.sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()
_BEATS_PER_LEASE = 5
_RETRY_SECONDS = 0.25
_REMINDER_SECONDS = 60.0


class Reply(NamedTuple):
    """What main.lua returns."""

    duplicates: list[bytes]
    #: The key, the node, its parent, and whether it must run alone.
    leases: list[tuple[bytes, bytes, bytes, int]]
    #: Hosts on which this worker may run a request that it holds, or never may.
    slots: list[bytes]
    refusals: list[bytes]
    set_aside: list[bytes]
    pages: list[tuple[bytes, bytes]]
    values: list[tuple[bytes, bytes]]
    #: The leader's model, if it is newer than this worker's.
    fit: bytes
    counts: list[int]
    hosts: int
    workers: int
    last_page: int
    last_value: int
    last_fit: int
    is_leader: int
    has_work: int
    #: Some host is ready, waiting for its time, or downloading.
    is_moving: int
    is_behind: int
    spent: bytes
    seconds_to_wait: bytes
    shared: list[tuple[bytes, bytes]]
    last_share: int


def process_name(pid: int) -> str:
    """What the name of its worker begins with."""
    return f"{socket.gethostname()}/{pid}/"


class Session:
    """Operations are staged, then sealed into a batch, which is sent until it arrives."""

    def __init__(self, connection: Connection, name: str, lease_seconds: float) -> None:
        self._connection = connection
        self._lease_seconds = lease_seconds
        self.address = connection.address
        # The braces keep all of a job's keys on one node of a cluster.
        self.prefix = f"{{{name}}}:"
        self._keys = [f"{self.prefix}{name}".encode() for name in _KEYS]
        self.worker = process_name(os.getpid()) + secrets.token_hex(2)
        self.staged: list[Operation] = []
        self._sealed: list[Operation] = []
        self._batches = self._arrived = 0
        self._heart: threading.Thread | None = None
        self._is_leaving = threading.Event()
        self._outage: UnavailableError | None = None
        #: Redis's record of this worker's leases and download slots may differ from its own.
        self.needs_reconciling = False
        #: False while the job is being read. A failed lookup must then raise, or its default could
        #: later be stored.
        self.has_started = False

    @property
    def is_down(self) -> bool:
        return self._outage is not None

    @property
    def unsent(self) -> int:
        return len(self.staged) + len(self._sealed)

    def exists(self) -> bool:
        return self.format() is not None

    def format(self) -> int | None:
        version = self.read(lambda client: client.hget(f"{self.prefix}job", "format"))
        if version is not None and not (version.isdigit() and int(version) <= FORMAT):
            raise StoreError(
                f"The job {self.prefix}* has format {version.decode('latin-1')}, and this release "
                f"reads up to format {FORMAT}. Upgrade scrapy-frontiers, or set FRONTIER_REDIS_KEY."
            )
        return None if version is None else int(version)

    def create(self) -> None:
        if not self.exists():
            self.read(lambda client: client.hsetnx(f"{self.prefix}job", "format", FORMAT))

    def look(self) -> Reply:
        """The job's counts. This writes nothing."""
        return self.read(lambda client: self._run(client, []))

    def join(self, *options: Argument) -> Reply:
        reply = self.send([("join", *options)], is_worker=True)
        self._heart = threading.Thread(target=self._beat, name="frontier-lease", daemon=True)
        self._heart.start()
        return reply

    def read(self, command: Callable[[Client], T]) -> T:
        if self._outage is not None:
            raise UnavailableError(str(self._outage))
        try:
            return self._connection.run(command)
        except UnavailableError as error:
            if self._heart is not None:
                logger.warning("%s Waiting for it. Ctrl-C stops this worker.", error)
                self._outage, self.needs_reconciling = error, True
            raise

    def look_up(self, command: Callable[[Client], T], default: T) -> T:
        """As ``read``, but an outage in a running crawl gives the default."""
        try:
            return self.read(command)
        except UnavailableError:
            if not (self.is_down and self.has_started):
                raise
            return default

    def stage(self, *operation: Argument) -> None:
        self.staged.append(operation)

    def seal(self) -> None:
        if self.staged:
            self._sealed += self._next_batch(), *self.staged
            self.staged = []

    def send(self, live: Sequence[Operation], *, is_worker: bool = False) -> Reply:
        """Send what is sealed, then operations that are not to be repeated if this fails."""
        # A full Redis refuses a script only if its first write may use more memory, so such a write
        # comes first.
        operations: list[Operation] = (
            [("beat", self._lease_seconds)] if self._heart or is_worker else []
        )
        operations += ("expect", self._arrived), *self._sealed, self._next_batch(), *live
        reply = self.read(lambda client: self._run(client, operations))
        self._sealed, self._arrived = [], self._batches
        self.needs_reconciling = bool(reply.is_behind)
        return reply

    def leave(self) -> None:
        self._is_leaving.set()
        self._connection.run(lambda client: self._run(client, [("leave",)]))

    def close(self) -> None:
        """What has not been sent is lost, and its pages run again."""
        self._is_leaving.set()
        if not self.is_down and (self._heart is not None or self._batches):
            with suppress(StoreError):
                self.leave()
        self._connection.close()

    def _next_batch(self) -> Operation:
        self._batches += 1
        return "batch", self._batches

    def _run(self, client: Client, operations: Sequence[Operation]) -> Reply:
        arguments: list[Argument] = [len(self._keys), *self._keys, self.worker]
        for name, *rest in operations:
            arguments += name, len(rest), *rest
        try:
            return Reply(*client.evalsha(_SHA, *arguments))
        except NoScriptError:
            return Reply(*client.eval(_SCRIPT, *arguments))

    def _beat(self) -> None:
        """In a thread, so that neither a slow callback nor a silent Redis can stop the other."""
        beat = [("beat", self._lease_seconds, "if known")]
        beaten = reminded = time.monotonic()
        while not self._is_leaving.wait(min(_RETRY_SECONDS, self._lease_seconds / 10)):
            now, was_down = time.monotonic(), self.is_down
            if not was_down:
                reminded = now
                if now - beaten < self._lease_seconds / _BEATS_PER_LEASE:
                    continue
            try:
                self._connection.run(lambda client: self._run(client, beat))
            except UnavailableError:
                if now - reminded > _REMINDER_SECONDS:
                    reminded = now
                    logger.warning("Still waiting for Redis at %s.", self.address)
                continue
            except Exception:  # the event loop will meet the same error, and stop the crawl
                logger.debug("A heartbeat failed.", exc_info=True)
            beaten = now
            if was_down:
                logger.info("Redis at %s is back.", self.address)
                self._outage = None

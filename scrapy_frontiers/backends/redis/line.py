"""One worker's line to Redis, which rides out outages."""

from __future__ import annotations

import logging
import os
import secrets
import socket
from typing import TYPE_CHECKING, TypeVar

from scrapy_frontiers.errors import UnavailableError

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.connection import Connection

logger = logging.getLogger(__name__)

T = TypeVar("T")
U = TypeVar("U")


def process_name(pid: int) -> str:
    """What the name of its worker begins with."""
    return f"{socket.gethostname()}/{pid}/"


class Line:
    def __init__(self, connection: Connection, lease_seconds: float) -> None:
        self.connection, self.lease_seconds = connection, lease_seconds
        self.worker = process_name(os.getpid()) + secrets.token_hex(2)
        #: Set when a call to any shard fails. The heartbeat clears it when all answer again.
        self.outage: UnavailableError | None = None
        self._outages = 0
        #: It has joined the job, as a command never does.
        self.is_worker = False
        #: False while the job is being read. A failed lookup must then raise, or its default could
        #: later be stored.
        self.has_started = False

    @property
    def is_down(self) -> bool:
        return self.outage is not None

    @property
    def breaks(self) -> int:
        """It rises whenever a server may have gone back to an earlier state."""
        return self._outages + self.connection.sockets

    def read(self, command: Callable[[Client], T]) -> T:
        if self.outage is not None:
            raise UnavailableError(str(self.outage))
        try:
            return self.connection.run(command)
        except UnavailableError as error:
            if self.is_worker:
                logger.warning("%s Waiting for it. Ctrl-C stops this worker.", error)
                self.outage, self._outages = error, self._outages + 1
            raise

    def look_up(self, command: Callable[[Client], T], default: U) -> T | U:
        """As ``read``, but an outage in a running crawl gives the default."""
        try:
            return self.read(command)
        except UnavailableError:
            if not (self.is_down and self.has_started):
                raise
            return default

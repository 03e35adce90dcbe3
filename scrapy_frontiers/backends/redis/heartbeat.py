"""Keep a worker's leases alive, and notice when an outage has ended."""

from __future__ import annotations

import logging
import threading
import time
from contextlib import closing
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import UnavailableError

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.script import Calls
    from scrapy_frontiers.backends.redis.shards import Shards

logger = logging.getLogger(__name__)

_BEATS_PER_LEASE = 5
_RETRY_SECONDS = 0.25
_REMINDER_SECONDS = 60.0


class Heartbeat(threading.Thread):
    """A thread, so that neither a slow callback nor a silent Redis can stop the other."""

    def __init__(self, shards: Shards) -> None:
        super().__init__(name="frontier-lease", daemon=True)
        self._line, self._shards = shards.line, shards
        self._is_leaving = threading.Event()

    def start(self) -> None:
        self._connection = self._line.connection.for_another_thread()
        super().start()

    def stop(self) -> None:
        self._is_leaving.set()

    def run(self) -> None:
        with closing(self._connection):
            self._keep_beating()

    def _keep_beating(self) -> None:
        line = self._line
        beaten = reminded = time.monotonic()
        while not self._is_leaving.wait(min(_RETRY_SECONDS, line.lease_seconds / 10)):
            now, was_down = time.monotonic(), line.is_down
            if not was_down:
                reminded = now
                if now - beaten < line.lease_seconds / _BEATS_PER_LEASE:
                    continue
            if not self._beat():
                if now - reminded > _REMINDER_SECONDS:
                    reminded = now
                    logger.warning("Still waiting for Redis at %s.", line.connection.address)
                continue
            beaten = now
            if was_down and self._answers(dict.fromkeys(range(len(self._shards)), ())):
                logger.info("Redis at %s is back.", line.connection.address)
                line.outage = None

    def _beat(self) -> bool:
        """A shard that is away must not cost the worker its leases on the others."""
        beat = [("beat", self._line.lease_seconds, "if known")]
        answers = [self._answers({each.shard: beat}) for each in self._shards if each.holds]
        return all(answers)

    def _answers(self, calls: Calls) -> bool:
        try:
            self._connection.run(self._shards.command(calls))
        except UnavailableError:
            return False
        except Exception:  # the event loop will meet the same error, and stop the crawl
            logger.debug("A heartbeat failed.", exc_info=True)
        return True

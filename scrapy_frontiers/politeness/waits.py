"""What servers ask for: Crawl-delay, Retry-After, and a rest when they are overloaded."""

from __future__ import annotations

import logging
import re
import time
from typing import TYPE_CHECKING

from scrapy_frontiers.dates import http_date

if TYPE_CHECKING:
    from scrapy.http import Response

    from scrapy_frontiers.config import Config

logger = logging.getLogger(__name__)

_OVERLOADED = frozenset({429, 503})
_FIRST_BACKOFF, _LAST_BACKOFF = 1.0, 60.0


class Waits:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._backoffs: dict[str, tuple[float, float]] = {}  # length and end, by host
        self._capped: set[tuple[str, str]] = set()

    def crawl_delay(self, host: str, asked: float) -> float:
        return self._cap(host, "Crawl-delay", asked, self._config.max_crawl_delay)

    def retry_after(self, host: str, response: Response) -> float | None:
        """None if the response does not ask for a rest."""
        if response.status not in _OVERLOADED or (asked := _retry_after(response)) is None:
            return None
        if not self._config.obey_retry_after:
            return 0.0
        return self._cap(host, "Retry-After", asked, self._config.max_retry_after)

    def pause_after(self, host: str, response: Response, now: float) -> float:
        """For how many seconds the host must be left alone after this response."""
        length, end = self._backoffs.get(host, (0.0, now))
        if response.status not in _OVERLOADED:
            if length and now >= end:
                del self._backoffs[host]
            return 0.0
        if (asked := self.retry_after(host, response)) is not None:
            return asked
        # Requests that were in flight together fail together, and count once.
        if not self._config.backoff or now < end:
            return 0.0
        length = min(2 * length or _FIRST_BACKOFF, _LAST_BACKOFF)
        self._backoffs[host] = length, now + length
        return length

    def _cap(self, host: str, name: str, asked: float, most: float) -> float:
        if asked > most and (host, name) not in self._capped:
            self._capped.add((host, name))
            setting = "FRONTIER_MAX_" + name.upper().replace("-", "_")
            logger.warning(
                "%s asks for a %s of %g s. Waiting %g s instead; %s sets that limit.",
                *(host, name, asked, most, setting),
            )
        return min(asked, most)


def _retry_after(response: Response) -> float | None:
    """The header in seconds, or None if it is absent or unreadable."""
    value = (response.headers.get("Retry-After") or b"").decode("latin-1").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if (when := http_date(value)) is None:
        return None
    # The server's clock may differ from ours, and its Date header says by how much.
    sent = http_date((response.headers.get("Date") or b"").decode("latin-1"))
    return max(0.0, when - (time.time() if sent is None else sent))

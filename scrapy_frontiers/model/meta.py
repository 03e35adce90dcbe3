"""The ``frontier_*`` meta keys."""

from __future__ import annotations

import logging
import math
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy import Request

logger = logging.getLogger(__name__)

NOT_BEFORE = "frontier_not_before"
REWARD = "frontier_reward"
ALLOW_DUPLICATE = "frontier_allow_duplicate"
ALLOW_TRAP = "frontier_allow_trap"
RETIRE_HOST = "frontier_retire_host"
FORCE = "frontier_force"
CHANGE_SELECTOR = "frontier_change_selector"
# Set by the frontier.
REVISIT = "_frontier_revisit"
LASTMOD = "_frontier_lastmod"
TOO_DEEP = "_frontier_too_deep"
SITEMAP = "_frontier_sitemap"
SAMPLE = "_frontier_sample"
_RETRIED_URL = "_frontier_retried_url"

#: From Scrapy 2.20 on, a retry has this in place of ``dont_filter``. The scheduler removes it.
SKIP_DUPEFILTER_ONCE = "skip_dupefilter_once"


def not_before(request: Request) -> float | None:
    value = request.meta.get(NOT_BEFORE)
    if isinstance(value, datetime):
        return value.timestamp()
    return _number(value, NOT_BEFORE, "a datetime or a Unix time")


def reward(request: Request) -> float | None:
    value = _number(request.meta.get(REWARD), REWARD, "a number from 0 to 1")
    return None if value is None else min(max(value, 0.0), 1.0)


def _number(value: object, key: str, expected: str) -> float | None:
    if value is None:
        return None
    try:
        if math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    except (TypeError, ValueError):
        pass
    _warn_once(key, type(value).__name__, expected)
    return None


@cache
def _warn_once(key: str, kind: str, expected: str) -> None:
    logger.warning("The meta key %s is ignored: expected %s, not this %s.", key, expected, kind)


def holds_resource(request: Request) -> bool:
    """Whether its meta has something that only a callback would close, such as a browser's tab."""
    return any(map(is_resource, request.meta.values()))


def is_resource(value: object) -> bool:
    return hasattr(value, "close") or hasattr(value, "aclose")


def mark_retry(request: Request) -> None:
    """Keep a retry recognisable after a scheduler has taken ``SKIP_DUPEFILTER_ONCE`` from it."""
    if request.meta.get(SKIP_DUPEFILTER_ONCE):
        request.meta[_RETRIED_URL] = request.url


def is_unfiltered(request: Request) -> bool:
    """Whether a request that a scheduler has accepted was exempt from its duplicate filter."""
    return request.dont_filter or request.meta.get(_RETRIED_URL) == request.url


def is_retry(request: Request) -> bool:
    """A link that copies a retry's meta has ``retry_times`` too, but is filtered as usual."""
    return "retry_times" in request.meta and is_unfiltered(request)


def skips_filter(request: Request) -> bool:
    """Whether a request on its way to the scheduler is exempt from the duplicate filter."""
    return bool(request.dont_filter or request.meta.get(SKIP_DUPEFILTER_ONCE))


def is_redirect(old: Request, new: Request) -> bool:
    return bool(new.meta.get("redirect_times", 0) > old.meta.get("redirect_times", 0))

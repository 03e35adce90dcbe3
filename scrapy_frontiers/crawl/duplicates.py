"""Honour a duplicate filter other than the frontier's own store."""

from __future__ import annotations

import copy
import logging
from typing import TYPE_CHECKING

from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_frontiers.model.visits import Filtering

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)


def custom_filter(crawler: Crawler) -> BaseDupeFilter | None:
    """The project's own ``DUPEFILTER_CLASS``, built so that it keeps no file."""
    cls = load_object(crawler.settings["DUPEFILTER_CLASS"])
    if cls is RFPDupeFilter:
        return None
    if any(base.__module__.startswith("scrapy_redis.") for base in getattr(cls, "__mro__", ())):
        # It would refuse the links of a page that runs again after a kill.
        logger.info("DUPEFILTER_CLASS %s is not used: the frontier has its own.", cls.__name__)
        return None
    # Its file would not change together with the backend, so a kill would lose requests.
    jobless = copy.copy(crawler)
    jobless.settings = crawler.settings.copy()
    jobless.settings.frozen = False
    jobless.settings.set("JOBDIR", None, jobless.settings.maxpriority())
    dupefilter: BaseDupeFilter = build_from_crawler(cls, jobless)
    return dupefilter


def warn_if_persistent(dupefilter: BaseDupeFilter) -> None:
    kinds = ("io", "_io", "redis", "sqlite", "dbm", "_dbm", "shelve", "pymongo", "sqlalchemy")
    if any(type(value).__module__.startswith(kinds) for value in vars(dupefilter).values()):
        logger.warning(
            "DUPEFILTER_CLASS %s seems to keep its own record of requests. After a kill it may "
            "refuse some that the frontier never stored. The frontier needs no filter: remove it.",
            type(dupefilter).__name__,
        )


class OutsideFilter:
    """Reconciles an outside filter's answers with the backend's memory of earlier runs."""

    def __init__(self, crawler: Crawler) -> None:
        self._never_filters = load_object(crawler.settings["DUPEFILTER_CLASS"]) is BaseDupeFilter
        self._passed: set[int] = set()

    def filtering(self, page: int, *, seen: bool) -> Filtering:
        if seen:  # the store may have lost a page that the filter has passed
            return Filtering.BY_STORE if page in self._passed else Filtering.REFUSED
        if self._never_filters or page in self._passed:
            return Filtering.NONE  # the filter has passed this page twice, so it wants repeats
        self._passed.add(page)
        return Filtering.BY_STORE

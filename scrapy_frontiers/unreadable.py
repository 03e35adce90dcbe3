"""A response that the package cannot read costs that response its analysis, and nothing more."""

from __future__ import annotations

import logging
from contextlib import contextmanager
from typing import TYPE_CHECKING

from scrapy.exceptions import IgnoreRequest

from scrapy_frontiers.errors import FrontierError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)

_STAT = "frontier/unreadable"


@contextmanager
def reading(crawler: Crawler, url: str, purpose: str) -> Iterator[None]:
    try:
        yield
    except (FrontierError, IgnoreRequest):
        raise
    except Exception as error:
        assert crawler.stats is not None
        crawler.stats.inc_value(_STAT)
        logger.log(
            logging.WARNING if crawler.stats.get_value(_STAT, 1) == 1 else logging.DEBUG,
            "Cannot read %s %s: %s: %.200r. The spider still gets it. The stat %s counts these.",
            *(url, purpose, type(error).__name__, str(error), _STAT),
        )

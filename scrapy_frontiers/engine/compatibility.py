"""How Scrapy's versions differ, and the checks before a patch is made.

docs/architecture.rst lists every patch, and tests/engine/ tests what each assumes of Scrapy.
"""

from __future__ import annotations

import logging
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING

import scrapy
from scrapy.core.downloader import Slot

from scrapy_frontiers.errors import FrontierError

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

logger = logging.getLogger(__name__)

#: The newest release of Scrapy that the tests have been run on.
NEWEST_TESTED = 2, 19
#: Scrapy 2.13 has Deferred methods where later versions have coroutines.
HAS_COROUTINES = scrapy.version_info >= (2, 14)
_SUFFIX = "_async" if HAS_COROUTINES else ""

_OF_ENGINE = (
    *(f"start{_SUFFIX}", f"close_spider{_SUFFIX}", f"download{_SUFFIX}"),
    *("_handle_downloader_output", "_start", "needs_backout", "paused", "signals", "spider"),
    *("_slot.close_if_idle", "_slot.closing", "_slot.inprogress", "_slot.remove_request"),
    *("_slot.nextcall._func", "_slot.nextcall.schedule", "spider._parse"),
    *("_slot.scheduler", f"scraper.itemproc.process_item{_SUFFIX}"),
    *("downloader.get_slot_key", "downloader.slots"),
    *("downloader.middleware.methods", "downloader.middleware.middlewares"),
    *(f"scraper.close_spider{_SUFFIX}", "scraper.handle_spider_output_async"),
    *("scraper.call_spider_async", "scraper.handle_spider_error", "scraper.spidermw.middlewares"),
)
_OF_SLOT = "close", "concurrency", "delay", "lastseen", "queue"


def may_save_time() -> bool:
    """Whether to make the patches that only save time. On an untested Scrapy, none is made."""
    return scrapy.version_info[:2] <= NEWEST_TESTED


def patch(component: object, name: str, replacement: object) -> None:
    """Replace an attribute of one of this crawl's objects. No class of Scrapy is changed."""
    require(component, name)
    if not may_save_time():
        _warn_of_untested_scrapy()
    setattr(component, name, replacement)


def check_internals(crawler: Crawler) -> None:
    """Stop before a job is opened if the engine lacks something that is needed later."""
    require(crawler.engine, *_OF_ENGINE)
    known = {*dir(Slot), *Slot.__init__.__code__.co_names}  # no slot exists yet
    for name in (*_OF_SLOT, "jitter" if "jitter" in known else "randomize_delay"):
        if name not in known:
            raise _incompatible("Slot", name)


def require(component: object, *names: str) -> None:
    for name in names:
        try:
            attrgetter(name)(component)
        except AttributeError:
            raise _incompatible(type(component).__name__, name) from None


@cache
def _warn_of_untested_scrapy() -> None:
    logger.warning(
        "Scrapy %s is newer than any that this scrapy-frontiers was tested with (%d.%d). Its "
        "shortcuts are switched off, so the crawl may be slower. Check the items of a crawl "
        "that you know, or upgrade scrapy-frontiers.",
        *(scrapy.__version__, *NEWEST_TESTED),
    )


def _incompatible(owner: str, name: str) -> FrontierError:
    newest = ".".join(map(str, NEWEST_TESTED))
    return FrontierError(
        f"scrapy-frontiers cannot work with Scrapy {scrapy.__version__}, whose {owner} has no "
        f"{name}. Upgrade scrapy-frontiers, or install Scrapy 2.13 to {newest}."
    )

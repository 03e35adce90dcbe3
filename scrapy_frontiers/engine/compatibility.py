"""How Scrapy's versions differ, and the checks before a patch is made.

docs/architecture.rst lists every patch, and tests/engine/ tests what each assumes of Scrapy.
"""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING

import scrapy
from scrapy.core.downloader import Slot

from scrapy_frontiers.errors import FrontierError

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_frontiers.config import Config

#: The newest release of Scrapy that the tests have been run on. setup.cfg has the same bound.
NEWEST_TESTED = 2, 19
#: Scrapy 2.13 has Deferred methods where later versions have coroutines.
HAS_COROUTINES = scrapy.version_info >= (2, 14)
_SUFFIX = "_async" if HAS_COROUTINES else ""
_REMEDY = "Upgrade scrapy-frontiers, or install Scrapy 2.13 to {}.{}.".format(*NEWEST_TESTED)

_OF_ENGINE = (
    *(f"start{_SUFFIX}", f"close_spider{_SUFFIX}", f"download{_SUFFIX}"),
    *("_handle_downloader_output", "_start", "needs_backout", "paused", "signals", "spider"),
    *("_slot.close_if_idle", "_slot.closing", "_slot.inprogress", "_slot.remove_request"),
    *("_slot.nextcall._func", "_slot.nextcall.schedule", "spider._parse"),
    *("_slot.scheduler", f"scraper.itemproc.process_item{_SUFFIX}"),
    *("downloader.get_slot_key", "downloader.slots"),
    *("downloader.middleware.methods", "downloader.middleware.middlewares"),
    *(f"scraper.close_spider{_SUFFIX}", "scraper.handle_spider_output_async"),
    *("scraper.call_spider_async", "scraper.spidermw.middlewares"),
)
_OF_SLOT = "close", "concurrency", "delay", "lastseen", "queue"


def check_version(config: Config) -> None:
    """A patch that no longer means what it did could lose items without an error."""
    if scrapy.version_info[:2] > NEWEST_TESTED and not config.allow_untested_scrapy:
        raise FrontierError(
            f"This scrapy-frontiers has not been tested with Scrapy {scrapy.__version__}, "
            f"and could lose items under it. {_REMEDY} To crawl anyway, set "
            "FRONTIER_ALLOW_UNTESTED_SCRAPY=True."
        )


def patch(component: object, name: str, replacement: object) -> None:
    """Replace an attribute of one of this crawl's objects. No class of Scrapy is changed."""
    require(component, name)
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


def _incompatible(owner: str, name: str) -> FrontierError:
    return FrontierError(
        f"scrapy-frontiers cannot work with Scrapy {scrapy.__version__}, whose {owner} has no "
        f"{name}. {_REMEDY}"
    )

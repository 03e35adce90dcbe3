"""Use Scrapy's feed exporter, or its parts alone. A slot is one file of a feed."""

from __future__ import annotations

import operator
import re
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, cast

from scrapy import Spider, signals
from scrapy.extensions import feedexport
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage
from scrapy.utils.conf import build_component_list
from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from scrapy_frontiers.engine.compatibility import require
from scrapy_frontiers.engine.components import first_of

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from scrapy.crawler import Crawler

TIME_IN_NAME = re.compile(r"%\((batch_)?time\)")
_fill: Callable[[str, Mapping[str, Any]], str] = getattr(
    feedexport, "apply_uri_params", operator.mod
)


class Feed:
    """One entry of FEEDS, whose files the caller writes in place of Scrapy's exporter."""

    def __init__(self, exporter: FeedExporter, template: str, options: dict[str, Any]) -> None:
        self._exporter, self._spider = cast("Any", exporter), exporter.crawler.spider
        self.template, self.options = template, options
        self.exporter_class = exporter.exporters[options["format"]]
        self.accepts = exporter.filters[template].accepts

    def uri(self, time: float, batch: int = 1) -> str:
        values = self._exporter._get_uri_params(self._spider, None) | name_values(time, batch)
        if function := self.options["uri_params"]:
            values = load_object(function)(values, self._spider) or values
        return _fill(self.template, values)

    def overwrites(self, *, default: bool = False) -> bool:
        """Scrapy 2.20 has the feed option ``mode`` in place of ``overwrite``."""
        if mode := self.options.get("mode"):
            return bool(mode != "append")
        return bool(self.options.get("overwrite", default))

    def slot(self, uri: str, batch: int = 1, *, appends: bool = False) -> FeedSlot:
        """It opens nothing yet."""
        options = self.options
        if appends:
            options = options | {
                "overwrite": False,
                **({"mode": "append"} if "mode" in options else {}),
            }
        slot: FeedSlot = self._exporter._start_new_batch(
            batch, uri, options, self._spider, self.template
        )
        return slot

    def path(self, uri: str) -> str | None:
        """None unless it is a file on this machine."""
        storage = self.slot(uri).storage
        return storage.path if isinstance(storage, FileFeedStorage) else None


def name_values(time: float, batch: int = 1) -> dict[str, object]:
    """The placeholders of a feed's URI that do not come from the spider."""
    date = datetime.fromtimestamp(time, timezone.utc)
    return {
        "time": date.replace(microsecond=0).isoformat().replace(":", "-"),
        "batch_time": date.isoformat().replace(":", "-"),
        "batch_id": batch,
    }


def take_feeds(exporter: FeedExporter) -> list[Feed]:
    """Leave the exporter with nothing to write. It must be done before the spider opens."""
    require(exporter, "_get_uri_params", "_start_new_batch", "exporters")
    feeds = [Feed(exporter, *each) for each in exporter.feeds.items()]
    exporter.feeds.clear()
    return feeds


def take_item_handler(exporter: FeedExporter) -> Callable[[object, Spider], object]:
    """Give the exporter's handler of items, which the caller is to call from now on."""
    exporter.crawler.signals.disconnect(exporter.item_scraped, signals.item_scraped)
    return exporter.item_scraped


def feed_exporter(crawler: Crawler) -> FeedExporter | None:
    assert crawler.extensions is not None
    if (exporter := first_of(crawler.extensions.middlewares, FeedExporter)) is not None:
        require(exporter, "feeds", "filters", "slots")
    return exporter


def wants_feeds(crawler: Crawler) -> bool:
    """Whether the settings name a feed, and leave Scrapy's exporter on."""
    settings = crawler.settings
    extensions = build_component_list(settings.getwithbase("EXTENSIONS"))
    has_exporter = any(
        each in (FeedExporter, global_object_name(FeedExporter)) for each in extensions
    )
    return has_exporter and bool(settings["FEEDS"] or settings["FEED_URI"])


def without_password(uri: str) -> str:
    return re.sub(r"//[^/]*@", "//", uri)

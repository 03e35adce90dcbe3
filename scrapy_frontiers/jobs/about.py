"""What a crawl notes about itself, so that ``scrapy frontier`` can do without its spider."""

from __future__ import annotations

import inspect
import os
import re
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from scrapy_frontiers import clock
from scrapy_frontiers.config import PARSERS, Config
from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.components import has_default_callback
from scrapy_frontiers.jobs.job_folders import has_placeholders

if TYPE_CHECKING:
    from scrapy import Spider

    from scrapy_frontiers.frontier.backend import Metadata

_WAITING_HOSTS = 20


class About(msgspec.Struct):
    """As of the latest start. The fields are stored by name."""

    spider: str = ""
    worker: str = ""
    #: The class's name, and the values of a start request.
    strategy: str = ""
    seed: tuple[float, ...] = (0.0,)
    concurrency: int = 16
    concurrency_per_host: int = 8
    settings: dict[str, Any] = {}
    #: The spider's methods that can take a response, with "" if a request need name none.
    callbacks: list[str] | None = None
    #: It looks at known pages again, for changes.
    revisits: bool = False


class Description(CrawlPart):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._noted_at = 0.0

    def write(self) -> None:
        given, ranker = self.config.settings, self.frontier.ranker
        names = (name for name in PARSERS if given.get(name) is not None and "_REDIS_" not in name)
        has_delay = float(given["DOWNLOAD_DELAY"]) > 0
        about = About(
            self.context.spider.name,
            f"{socket.gethostname()}/{os.getpid()}",
            ranker.strategy.source.__name__,
            ranker.seed,
            int(given["CONCURRENT_REQUESTS"]),
            1 if has_delay else int(given["CONCURRENT_REQUESTS_PER_DOMAIN"]),
            {name: _filled(name, given[name], self.config) for name in names},
            _callbacks(self.context.spider),
            self.context.revisits,
        )
        self.frontier.metadata.set("about", msgspec.msgpack.encode(about, enc_hook=_plain))

    def note_waiting_hosts(self) -> None:
        if not self.frontier.backend.shared and time.monotonic() - self._noted_at >= 1:
            self._noted_at, skew = time.monotonic(), clock.skew()
            waiting = self.frontier.dispatcher.hosts.waiting(_WAITING_HOSTS)
            dates = {host: until + skew for host, until in waiting.items()}
            self.frontier.metadata.set("waiting", msgspec.json.encode(dates))


def read_about(metadata: Metadata) -> About:
    stored = metadata.get("about")
    return msgspec.msgpack.decode(stored, type=About) if stored else About()


def read_waiting(metadata: Metadata) -> dict[str, float]:
    """Hosts that may not be asked yet, and the Unix time from which they may."""
    return msgspec.json.decode(metadata.get("waiting") or b"{}", type=dict[str, float])


def _filled(name: str, value: object, config: Config) -> object:
    """The command has no spider from which to fill in a path's placeholders."""
    paths = {"FRONTIER_GOAL": config.goal, "FRONTIER_SEMANTIC_MODEL": config.semantic_model}
    return paths[name] if name in paths and has_placeholders(str(value)) else value


def _callbacks(spider: Spider) -> list[str]:
    names = [""] if has_default_callback(spider) else []
    for name, function in inspect.getmembers(type(spider), inspect.isfunction):
        if not (name.startswith("__") or function.__module__.startswith("scrapy.")):
            with suppress(TypeError):
                inspect.signature(getattr(spider, name)).bind("response")
                if inspect.ismethod(getattr(spider, name)):
                    names.append(name)
    return names


def _plain(value: object) -> object:
    if isinstance(value, re.Pattern):
        return f"(?:{value.pattern})"
    return dict(value) if hasattr(value, "keys") else str(value)  # type: ignore[call-overload]

"""Every ``FRONTIER_*`` setting, parsed and checked once."""

from __future__ import annotations

import difflib
import logging
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from scrapy_frontiers import parsing
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.model.placement import MOST_SHARDS
from scrapy_frontiers.parsing import boolean, choice, integer, number

if TYPE_CHECKING:
    import re
    from collections.abc import Callable, Mapping

logger = logging.getLogger(__name__)

T = TypeVar("T")
PREFIX = "FRONTIER_"
#: The settings that end a run early.
BUDGETS = (
    *("max_pages", "max_pages_per_host", "min_harvest"),
    *("max_requests", "max_requests_per_run", "max_items_per_host", "coverage"),
)
_DAY = 86_400.0

share = number(0, 1)


def _setting(default: T, parse: Callable[[Any], object]) -> T:
    return field(default_factory=lambda: default, metadata={"parse": parse})


@dataclass(frozen=True)
class Config:
    """The field ``max_pages`` is the setting ``FRONTIER_MAX_PAGES``, and so on."""

    settings: Mapping[Any, Any] = field(default_factory=dict, repr=False)
    #: JOBDIR with its placeholders filled in, if it has any.
    filled_jobdir: Path | None = None

    topic: Mapping[str, float] = _setting({}, parsing.weighted_terms)
    goal: tuple[str, ...] = _setting((), parsing.sources)
    language: str | None = _setting(None, parsing.text)
    scorer: str | type = _setting("lexical", parsing.component)
    semantic_model: str = _setting("Xenova/all-MiniLM-L6-v2", parsing.text)
    relevance_threshold: float = _setting(0.3, share)

    item_key: tuple[str, ...] = _setting((), parsing.names)
    item_ignore: tuple[str, ...] = _setting((), parsing.names)

    min_score: float | None = _setting(None, number())
    allow: tuple[str | re.Pattern[str], ...] = _setting((), parsing.patterns)
    deny: tuple[str | re.Pattern[str], ...] = _setting((), parsing.patterns)
    max_pages: int = _setting(0, integer())
    max_pages_per_host: int = _setting(0, integer())
    max_requests: int = _setting(0, integer())
    max_requests_per_run: int = _setting(0, integer())
    max_items_per_host: int = _setting(0, integer())
    coverage: float = _setting(0.0, share)
    min_harvest: float = _setting(0.0, share)
    harvest_window: int = _setting(200, integer(1))

    strategy: str | type | None = _setting(None, parsing.component)
    refresh_growth: float = _setting(0.05, number(0))
    pagerank_damping: float = _setting(0.85, number(0, 0.99))
    fish_depth: int = _setting(3, integer())
    fish_width: int = _setting(10, integer(1))
    fish_boost: float = _setting(1.5, number(0))
    shark_depth: int = _setting(3, integer())
    shark_decay: float = _setting(0.5, share)
    shark_anchor_weight: float = _setting(0.8, share)
    shark_inherited_weight: float = _setting(0.5, share)
    parent_weight: float = _setting(0.6, share)
    parent_shrinkage: float = _setting(1.0, number(0))
    astar_weight: float = _setting(64.0, number(0))
    astar_hop_cost: float = _setting(0.1, number(0))
    adaptive_discount: float = _setting(0.6, number(0, 0.99))
    adaptive_exploration: float = _setting(1.0, number(0))
    model: Path | None = _setting(None, parsing.path)
    seed: int = _setting(0, integer())
    plan: Path | None = _setting(None, parsing.path)
    audit: float = _setting(0.05, share)
    sitemaps: bool = _setting(False, boolean)

    store: str | None = _setting(None, choice("memory", "sqlite", "redis"))
    renamed_from: str | None = _setting(None, parsing.text)
    ignore_arguments: tuple[str, ...] = _setting((), parsing.names)
    record: bool = _setting(False, boolean)
    pipeline_repeats: int = _setting(10_000, integer())
    start_chain: int = _setting(0, integer())

    redis_key: str = _setting("%(spider)s:frontier", parsing.text)
    redis_sentinels: tuple[tuple[str, int], ...] = _setting((), parsing.sentinels)
    redis_master: str = _setting("mymaster", parsing.text)
    redis_sentinel_tls: bool | None = _setting(None, boolean)
    redis_sentinel_username: str | None = _setting(None, str)
    redis_sentinel_password: str | None = _setting(None, str)
    redis_socket: str | None = _setting(None, str)
    redis_shards: int = _setting(1, integer(1, MOST_SHARDS))
    redis_pickle: bool = _setting(False, boolean)
    lease: float = _setting(20.0, number(1))
    keep_open: bool = _setting(False, boolean)

    revisit: str = _setting("all", choice("all", "changed", "none"))
    watch: tuple[str, ...] = _setting((), parsing.names)
    unlisted: str = _setting("revisit", choice("revisit", "remove", "keep"))
    change_selector: str | None = _setting(None, parsing.selector)
    changes_file: str | None = _setting(None, parsing.file_template)
    history_days: float = _setting(730.0, number(0))
    confirm_removals: bool = _setting(False, boolean)
    full_pass: bool = _setting(False, boolean)
    revisit_all_methods: bool = _setting(False, boolean)
    sitemap_trust: float = _setting(7 * _DAY, number(0))
    continuous: bool = _setting(False, boolean)
    pages_per_hour: float = _setting(3600.0, number(0.001))
    min_revisit_interval: float = _setting(3600.0, number(0))
    max_revisit_interval: float = _setting(90 * _DAY, number(0.001))

    politeness: bool = _setting(True, boolean)
    obey_crawl_delay: bool = _setting(True, boolean)
    obey_retry_after: bool = _setting(True, boolean)
    backoff: bool = _setting(True, boolean)
    max_crawl_delay: float = _setting(60.0, number(0))
    max_retry_after: float = _setting(600.0, number(0))
    block_wait: float = _setting(0.0, number(0))

    checksum: str = _setting("body", choice("body", "text", "near"))
    checksum_ignore_links: bool = _setting(False, boolean)
    trap_max_depth: int = _setting(0, integer())
    trap_max_path_depth: int = _setting(20, integer())
    trap_max_repeats: int = _setting(3, integer())
    trap_max_url_length: int = _setting(2083, integer())
    trap_max_parameters: int = _setting(30, integer())
    trap_patience: int = _setting(50, integer())
    trap_hosts: Mapping[str, Mapping[str, object]] = _setting({}, parsing.by_host)

    allow_untested_scrapy: bool = _setting(False, boolean)

    @classmethod
    def from_settings(cls, settings: Mapping[Any, Any]) -> Config:
        values = {}
        for name, parse in PARSERS.items():
            value = settings.get(name)
            if value is None or (isinstance(value, str) and not value.strip()):
                continue
            try:
                values[name.removeprefix(PREFIX).lower()] = parse(value)
            except ValueError as error:
                raise SettingError(f"{name}={value!r}: {error}.") from None
        _warn_of_unknown_names(settings)
        config = cls(settings=settings, **values)
        if config.store == "sqlite" and not settings.get("JOBDIR"):
            raise SettingError("FRONTIER_STORE=sqlite needs a folder: set JOBDIR.")
        if config.min_revisit_interval > config.max_revisit_interval:
            if "min_revisit_interval" not in values:
                return replace(config, min_revisit_interval=config.max_revisit_interval)
            raise SettingError(
                f"FRONTIER_MIN_REVISIT_INTERVAL ({config.min_revisit_interval:g} s) is above "
                f"FRONTIER_MAX_REVISIT_INTERVAL ({config.max_revisit_interval:g} s)."
            )
        return config

    @property
    def job_folder(self) -> Path | None:
        """Where the frontier is kept, or None if it is in memory."""
        folder = self.filled_jobdir or self.settings.get("JOBDIR")
        return Path(folder) if folder and self.store in {None, "sqlite"} else None

    @property
    def is_durable(self) -> bool:
        return self.job_folder is not None or self.store == "redis"

    def redis_name(self, spider: str) -> str:
        return self.redis_key.replace("%(spider)s", spider)

    @property
    def expects_items(self) -> bool:
        """Whether the settings show that items are the goal, before any has come."""
        return bool(self.max_items_per_host or self.item_key)

    @property
    def has_scorer(self) -> bool:
        """Whether relevance comes from text, rather than from items alone."""
        return bool(self.topic or self.goal or str(self.scorer).lower() != "lexical")


PARSERS: dict[str, Callable[[Any], Any]] = {
    PREFIX + setting.name.upper(): setting.metadata["parse"]
    for setting in fields(Config)
    if setting.metadata
}


def _warn_of_unknown_names(settings: Mapping[Any, Any]) -> None:
    for name in map(str, settings):
        if name.upper().startswith((PREFIX, "FRONTIERS_")) and name not in PARSERS:
            _warn_once(name)


@cache
def _warn_once(name: str) -> None:
    (nearest,) = difflib.get_close_matches(name.upper(), PARSERS, n=1, cutoff=0)
    logger.warning("Unknown setting %s is ignored. Did you mean %s?", name, nearest)

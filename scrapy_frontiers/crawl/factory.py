"""Build a crawl's parts from its settings, or stop before anything is touched."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.memory.backend import MemoryBackend
from scrapy_frontiers.backends.sqlite.backend import SqliteBackend
from scrapy_frontiers.components import load_subclass
from scrapy_frontiers.config import Config
from scrapy_frontiers.context import Context
from scrapy_frontiers.crawl.crawl import Crawl
from scrapy_frontiers.crawl.environment import ScrapyEnvironment
from scrapy_frontiers.engine.compatibility import check_version
from scrapy_frontiers.engine.components import keep_spider_state_in
from scrapy_frontiers.engine.engine import Engine, abandon, hide_traceback
from scrapy_frontiers.errors import FrontierError, SettingError
from scrapy_frontiers.frontier.frontier import Frontier
from scrapy_frontiers.frontier.ranking import reads_links
from scrapy_frontiers.frontier.scoring_queue import ScoringQueue
from scrapy_frontiers.jobs import job_folders
from scrapy_frontiers.jobs.ownership import claim_job
from scrapy_frontiers.jobs.takeover import take_over
from scrapy_frontiers.jobs.upgrade import strategy_of_job, upgrade_job
from scrapy_frontiers.model.keys import page_keys
from scrapy_frontiers.relevance.assessor import Assessor
from scrapy_frontiers.site_stats.tracker import Tracker
from scrapy_frontiers.strategies.adaptive import AdaptiveAStar, ChangeFilter
from scrapy_frontiers.strategies.base import Strategy
from scrapy_frontiers.strategies.bundled import build_strategy
from scrapy_frontiers.strategies.traversal import BreadthFirst

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy import Request, Spider
    from scrapy.crawler import Crawler

    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.frontier.environment import Environment
    from scrapy_frontiers.strategies.algorithm import Algorithm

logger = logging.getLogger(__name__)


def open_crawl(crawler: Crawler, strategy: type[Strategy] | None, *, is_scheduler: bool) -> Crawl:
    try:
        return _open(crawler, strategy, is_scheduler=is_scheduler)
    except FrontierError as error:
        abandon(crawler)
        logger.error("%s", error)
        hide_traceback(error)
        raise error.with_traceback(None) from None
    except Exception:
        abandon(crawler)
        raise


def _open(crawler: Crawler, cls: type[Strategy] | None, *, is_scheduler: bool) -> Crawl:
    config = Config.from_settings(crawler.settings)
    check_version(config)
    engine, spider = Engine(crawler), crawler.spider
    assert spider is not None
    cls = _strategy_class(config, cls)
    if engine.serves_a_tool:
        # It must get the pages that it asks for, and leave the job and the model alone.
        config, cls = Config(crawler.settings, store="memory"), BreadthFirst
    else:
        _advise(crawler, config, cls)
        config = _with_own_folder(crawler, config, is_scheduler=is_scheduler)
        config = _with_own_files(config, spider)
    strategy = build_strategy(cls, config)
    if config.model and not isinstance(strategy, AdaptiveAStar):
        logger.warning("FRONTIER_MODEL is ignored: this scheduler learns no model.")
    assessor = Assessor(config, score_links=reads_links(strategy, config))
    _check_mode(config, strategy, is_scheduler=is_scheduler)
    tracker = Tracker(crawler, config)
    env = ScrapyEnvironment(
        crawler, engine, tracker, is_scheduler=is_scheduler, durable=config.is_durable
    )
    with ExitStack() as on_error:
        frontier, page_key = _open_frontier(crawler, config, strategy, env, on_error)
        scoring = ScoringQueue(assessor, frontier)
        context = Context(
            crawler,
            spider,
            engine,
            config,
            frontier,
            assessor,
            scoring,
            tracker,
            page_key,
            env.stats,
            is_scheduler,
        )
        crawl = Crawl(context, env)
        on_error.pop_all()
    return crawl


def _open_frontier(
    crawler: Crawler, config: Config, strategy: Algorithm, env: Environment, on_error: ExitStack
) -> tuple[Frontier, Callable[[Request], int]]:
    """Also gives the function from a request to its key, which a job may dictate."""
    assert crawler.spider is not None
    if config.store == "redis":
        # Imported only here: redis-py takes a tenth of a second to load.
        from scrapy_frontiers.fleet.joining import join

        return join(crawler, config, strategy, env, on_error)
    backend: Backend
    if config.job_folder is None:
        backend = MemoryBackend(keeps_requests=config.continuous)
    elif (config.job_folder / job_folders.REDIS_FOLDER).exists():
        raise SettingError(
            f"JOBDIR {config.job_folder} holds the job of several workers. Go on with "
            "scrapy frontier crawl, or set another JOBDIR."
        )
    else:
        backend = SqliteBackend(config.job_folder, RequestCodec(crawler.spider))
        on_error.callback(backend.close)
        claim_job(backend, crawler.spider, config)
        upgrade_job(backend)
        strategy = strategy_of_job(backend, strategy)
        take_over(crawler, env, backend, config.job_folder)
    slots = crawler.settings.getint("CONCURRENT_REQUESTS")
    return Frontier(config, strategy, backend, env, slots), page_keys(crawler.request_fingerprinter)


def _with_own_folder(crawler: Crawler, config: Config, *, is_scheduler: bool) -> Config:
    """Fill in JOBDIR's placeholders. Scrapy has by now made a folder of the unfilled name."""
    template = str(crawler.settings["JOBDIR"] or "")
    if not job_folders.has_placeholders(template):
        return config
    folder = job_folders.fill(template, crawler.spider)
    if folder == Path(template):
        return config
    if not is_scheduler:
        raise SettingError(
            f"JOBDIR={template}: Scrapy's own scheduler does not fill in placeholders. "
            "Set SCHEDULER instead of SCHEDULER_PRIORITY_QUEUE, or name the folder in full."
        )
    job_folders.remove_unfilled(template)
    try:
        keep_spider_state_in(crawler, folder)
    except OSError as error:
        raise SettingError(f"JOBDIR={template}: cannot make {folder}: {error.strerror}.") from None
    return replace(config, filled_jobdir=folder)


def _with_own_files(config: Config, spider: Spider) -> Config:
    """Fill in the placeholders of the other settings that are paths."""
    fill = partial(job_folders.fill_path, spider=spider)
    return replace(
        config,
        model=config.model and Path(fill("FRONTIER_MODEL", str(config.model))),
        plan=config.plan and Path(fill("FRONTIER_PLAN", str(config.plan))),
        goal=tuple(fill("FRONTIER_GOAL", source) for source in config.goal),
        semantic_model=fill("FRONTIER_SEMANTIC_MODEL", config.semantic_model),
    )


def _strategy_class(config: Config, own: type[Strategy] | None) -> type[Strategy]:
    if own is not None:
        if config.strategy is not None:
            logger.warning("FRONTIER_STRATEGY is ignored: only FrontierScheduler reads it.")
        return own
    if config.strategy is None:
        raise SettingError(
            "FrontierScheduler needs FRONTIER_STRATEGY, the import path of your Strategy subclass. "
            "For a bundled algorithm, set SCHEDULER=scrapy_frontiers.AStarScheduler or another."
        )
    return load_subclass("FRONTIER_STRATEGY", config.strategy, Strategy)


def _check_mode(config: Config, strategy: Algorithm, *, is_scheduler: bool) -> None:
    if not is_scheduler and (config.continuous or config.store == "redis"):
        setting = "FRONTIER_CONTINUOUS" if config.continuous else "FRONTIER_STORE=redis"
        raise SettingError(
            f"{setting} needs one of this package's schedulers. "
            "Set SCHEDULER instead of SCHEDULER_PRIORITY_QUEUE."
        )
    if config.plan and config.continuous:
        raise SettingError(
            "FRONTIER_PLAN is audited and written when a crawl ends, so it cannot be used with "
            "FRONTIER_CONTINUOUS."
        )
    if config.record and not config.is_durable:
        raise SettingError(
            "FRONTIER_RECORD needs a store that lasts. Set JOBDIR, or FRONTIER_STORE=redis."
        )
    if strategy.revisits and not (config.is_durable or config.continuous):
        raise SettingError(
            "ChangeFilterScheduler compares each run with the last, so it needs a backend that "
            "lasts. Set JOBDIR, as in -s JOBDIR=job, or FRONTIER_STORE=redis."
        )


def _advise(crawler: Crawler, config: Config, strategy: type[Strategy]) -> None:
    if not config.has_scorer and strategy is not ChangeFilter:
        logger.info("No FRONTIER_TOPIC or FRONTIER_GOAL: pages that yield items are the goal.")
    if crawler.settings.getint("DEPTH_PRIORITY"):
        logger.warning(
            "DEPTH_PRIORITY sets request priorities, which outrank the frontier's order. "
            "Set it to 0."
        )
    if crawler.settings.get("JOBDIR") and config.store == "memory":
        logger.warning("FRONTIER_STORE=memory keeps no requests in JOBDIR: a rerun starts afresh.")

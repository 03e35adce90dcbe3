"""Connect to Redis, check that this worker agrees with the job, and join it."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, cast

from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.backends.redis.backend import RedisBackend
from scrapy_frontiers.backends.redis.connection import Connection
from scrapy_frontiers.backends.redis.shards import Shards
from scrapy_frontiers.engine.components import is_redis_spider
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.fleet.takeover import Takeover, TheirFingerprinter, has_their_crawl
from scrapy_frontiers.frontier.frontier import Frontier
from scrapy_frontiers.jobs.ownership import claim_job
from scrapy_frontiers.jobs.rerank import differences, ranking_of
from scrapy_frontiers.jobs.upgrade import strategy_of_job, upgrade_job
from scrapy_frontiers.model.keys import page_keys

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from contextlib import ExitStack

    from scrapy import Request
    from scrapy.crawler import Crawler

    from scrapy_frontiers.backends.redis.dispatcher import RedisDispatcher
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.environment import Environment
    from scrapy_frontiers.strategies.algorithm import Algorithm

logger = logging.getLogger(__name__)


def join(
    crawler: Crawler, config: Config, strategy: Algorithm, env: Environment, on_error: ExitStack
) -> tuple[Frontier, Callable[[Request], int]]:
    assert crawler.spider is not None
    name = config.redis_name(crawler.spider.name)
    shards = _open_shards(crawler, config, name)
    on_error.callback(shards.close)
    backend = RedisBackend(
        shards, RequestCodec(crawler.spider, is_trusted=config.redis_pickle, is_shared=True)
    )
    claim_job(backend, crawler.spider, config)
    upgrade_job(backend)
    strategy = strategy_of_job(backend, strategy)
    frontier = Frontier(
        config, strategy, backend, env, crawler.settings.getint("CONCURRENT_REQUESTS")
    )
    own = ranking_of(strategy, config)
    _check_agreement(name, differences(backend.metadata.set_default("ranking", own), own))
    takeover = Takeover(crawler, config, backend)
    fingerprinter = TheirFingerprinter() if takeover.is_theirs else crawler.request_fingerprinter
    page_key = backend.placement.page_keys(page_keys(fingerprinter))
    dispatcher = cast("RedisDispatcher", frontier.dispatcher)
    dispatcher.waits_for_others = not is_redis_spider(crawler.spider)
    dispatcher.join()
    takeover.run(frontier, page_key)
    logger.info(
        "Joined %s on Redis at %s as %s. Workers: %d",
        *(name, shards.line.connection.address, backend.worker, backend.workers),
    )
    return frontier, page_key


def _open_shards(crawler: Crawler, config: Config, name: str) -> Shards:
    connection, wanted = Connection(config), config.redis_shards
    is_new = layout.read_layout(connection, name) is None
    if is_new and wanted > 1 and has_their_crawl(crawler, connection):
        raise SettingError(
            "FRONTIER_REDIS_SHARDS cannot split the crawl that scrapy-redis has left, since its "
            "seen set does not name hosts. Leave the setting out, or delete that crawl's keys."
        )
    layout.create(connection, name, wanted)
    shards = Shards(connection, name, config.lease)
    if wanted not in {1, len(shards)}:
        logger.warning(
            "FRONTIER_REDIS_SHARDS=%d applies only to a new job. %s keeps its %d.",
            *(wanted, name, len(shards)),
        )
    return shards


def _check_agreement(name: str, conflicts: Mapping[str, tuple[object, object]]) -> None:
    if conflicts:
        listed = "; ".join(f"{s} is {job!r}, not {own!r}" for s, (job, own) in conflicts.items())
        raise SettingError(
            f"This worker would rank pages differently from the job {name} in Redis, whose "
            f"{listed}. Use the job's settings, set another FRONTIER_REDIS_KEY, "
            "or run scrapy frontier reset."
        )

"""Turn the options of ``scrapy frontier crawl`` into a store and each worker's command."""

from __future__ import annotations

import logging
import os
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from scrapy.settings import SETTINGS_PRIORITIES, Settings, default_settings
from scrapy.utils.conf import arglist_to_dict, feed_process_params_from_cli
from scrapy.utils.misc import load_object

from scrapy_frontiers.addon import Addon
from scrapy_frontiers.backends.redis.connection import Connection
from scrapy_frontiers.backends.sqlite.database import FILE_NAME
from scrapy_frontiers.cli.cores.monitor import Monitor
from scrapy_frontiers.cli.cores.private_redis import private_redis
from scrapy_frontiers.cli.cores.supervisor import Supervisor
from scrapy_frontiers.cli.redis_job import RedisJob
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.jobs import job_folders
from scrapy_frontiers.schedulers import FrontierScheduler

if TYPE_CHECKING:
    from argparse import Namespace
    from pathlib import Path

    from scrapy import Spider


def crawl(options: Namespace, project: Settings) -> bool:
    """Return whether it went well."""
    if options.pdb or options.profile:
        raise FrontierError("--pdb and --profile need one process. Use scrapy crawl.")
    spider, settings = _spider(options, project), project.copy()
    spider.update_settings(settings)
    feed_process_params_from_cli(settings, options.output, overwrite_output=options.overwrite)
    folder = job_folders.fill(str(settings["JOBDIR"]), spider) if settings["JOBDIR"] else None
    own = {"FRONTIER_STORE": "redis", **_scheduler(settings), **_log_level(options, settings)}
    with ExitStack() as stack:
        server = None
        if not _has_redis(settings):
            _check_folder(folder)
            server = stack.enter_context(private_redis(folder))
            own["FRONTIER_REDIS_SOCKET"] = server.socket
        settings.setdict(own, "cmdline")
        config = Config.from_settings(settings)
        Connection(config).close()
        commands = [
            [*_arguments(options), *_as_options(own | _own_folder(folder, number))]
            for number in range(1, 1 + (options.workers or _cores()))
        ]
        open_job = partial(RedisJob, config, spider.name, settings)
        monitor = Monitor(open_job, server, is_silent=options.nolog)
        went_well = Supervisor(commands, [server.users.fileno()] if server else [], monitor).run()
        monitor.close()
        if server is not None:
            server.keep_running()
            server.compact()
    return went_well


def _spider(options: Namespace, settings: Settings) -> type[Spider]:
    """With its arguments as attributes, for the placeholders of JOBDIR."""
    loader = load_object(settings["SPIDER_LOADER_CLASS"]).from_settings(settings.frozencopy())
    if options.name not in loader.list():
        known = ", ".join(sorted(loader.list())) or "none here"
        raise FrontierError(f"No spider {options.name!r}. The project's spiders: {known}.")
    try:
        arguments = arglist_to_dict(options.arguments)
    except ValueError:
        raise FrontierError("Invalid -a value, use -a NAME=VALUE.") from None
    return type("Spider", (loader.load(options.name),), arguments)


def _scheduler(settings: Settings) -> dict[str, str]:
    """Scrapy's own would have every worker crawl the whole site."""
    if any(load_object(addon) is Addon for addon in settings.getdict("ADDONS")):
        Addon().update_settings(settings)
    if settings["SCHEDULER"] == default_settings.SCHEDULER:
        return {"SCHEDULER": "scrapy_frontiers.AStarScheduler"}
    try:  # to issubclass, every scheduler is a subclass of every other
        is_ours = FrontierScheduler in load_object(settings["SCHEDULER"]).__mro__
    except (ImportError, NameError, ValueError, TypeError, AttributeError):
        is_ours = False
    if not is_ours:
        raise FrontierError(
            f"SCHEDULER={settings['SCHEDULER']} is none of this package's, which the workers "
            "need. Add -s SCHEDULER=scrapy_frontiers.AStarScheduler, or another."
        )
    return {}


def _log_level(options: Namespace, settings: Settings) -> dict[str, str]:
    """Their logs would drown the line of progress."""
    given = arglist_to_dict(options.set)
    is_wanted = options.loglevel or options.log_file or "LOG_LEVEL" in given
    is_verbose = settings["LOG_LEVEL"] in ("DEBUG", "INFO", logging.DEBUG, logging.INFO)
    return {"LOG_LEVEL": "WARNING"} if is_verbose and not is_wanted else {}


def _has_redis(settings: Settings) -> bool:
    """A project may have a REDIS_URL for other ends, such as a pipeline."""
    store = Config.from_settings(settings).store
    if store not in (None, "redis"):
        raise FrontierError(f"Workers cannot share FRONTIER_STORE={store}. Leave it out.")
    return bool(store) or settings.getpriority("REDIS_URL") == SETTINGS_PRIORITIES["cmdline"]


def _check_folder(folder: Path | None) -> None:
    if folder and any((folder / name).exists() for name in (FILE_NAME, "requests.queue")):
        raise FrontierError(
            f"JOBDIR {folder} holds the job of one process, which workers cannot share. Go on "
            "with scrapy crawl, or set another JOBDIR."
        )


def _own_folder(folder: Path | None, number: int) -> dict[str, str]:
    """For ``spider.state``."""
    return {"JOBDIR": str(folder / job_folders.WORKERS_FOLDER / str(number))} if folder else {}


def _arguments(options: Namespace) -> list[str]:
    lists = {
        "-a": options.arguments,
        "--output": options.output,
        "--overwrite-output": options.overwrite,
        "--set": options.set,
        "--logfile": filter(None, [options.logfile]),
        "--loglevel": filter(None, [options.loglevel]),
    }
    pairs = (f"{name}={value}" for name, values in lists.items() for value in values)
    return [options.name, *pairs, *["--nolog"] * options.nolog]


def _as_options(settings: dict[str, str]) -> list[str]:
    return [f"--set={name}={value}" for name, value in settings.items()]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

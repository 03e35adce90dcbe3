"""Find a job from the settings, and open it without joining its crawl."""

from __future__ import annotations

import shutil
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, Settings
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.sqlite import database
from scrapy_frontiers.backends.sqlite.backend import REQUESTS_NAME, SqliteBackend
from scrapy_frontiers.config import PARSERS, Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.frontier.filters import UrlFilter, denials
from scrapy_frontiers.jobs import job_folders
from scrapy_frontiers.jobs.about import About, read_about, read_waiting
from scrapy_frontiers.jobs.commands import CommandQueue, JobCommand
from scrapy_frontiers.model.keys import page_keys
from scrapy_frontiers.site_stats.storage import read_site_stats

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from pathlib import Path

    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.site_stats.site_stats import SiteStats

# These can load code or write a file, so they come from the user's settings and never the job's.
_UNTRUSTED = {
    "FRONTIER_SCORER",
    "FRONTIER_SEMANTIC_MODEL",
    "FRONTIER_STRATEGY",
    "FRONTIER_MODEL",
    "FRONTIER_PLAN",
}


class StoredJob(ABC):
    """``backend`` is for reading, and is opened on first use."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self.settings = settings
        #: It stands in for the job's own, which may not be importable here.
        self.spider = Spider("none")
        self._codec = RequestCodec(self.spider, is_trusted=False)

    @property
    @abstractmethod
    def backend(self) -> Backend: ...

    @abstractmethod
    def workers(self) -> list[str]:
        """Those that are running."""

    @abstractmethod
    def waiting_hosts(self) -> dict[str, float]:
        """The seconds for which each must yet be left alone."""

    @abstractmethod
    def delete(self) -> None: ...

    def close(self) -> None:
        if "backend" in vars(self):
            self.backend.close()

    def waiting_commands(self) -> list[JobCommand]:
        """Those that no crawl has committed yet."""
        return []

    def denials(self) -> dict[str, str]:
        found: dict[str, str | None] = {**denials(self.backend.metadata)}
        for command in self.waiting_commands():
            found |= command.deny
        return {name: entry for name, entry in found.items() if entry is not None}

    def hosts_off(self, *reasons: Off) -> set[str]:
        """As they will be once the waiting commands are carried out."""
        hosts = set[str]().union(*(reason.hosts(self.backend.metadata) for reason in reasons))
        for command in self.waiting_commands():
            hosts -= {host for host, is_paused in command.retire.items() if not is_paused}
            if Off.PAUSED in reasons:
                hosts |= {host for host, is_paused in command.retire.items() if is_paused}
        return hosts

    @cached_property
    def about(self) -> About:
        return read_about(self.backend.metadata)

    @cached_property
    def site_stats(self) -> SiteStats:
        return read_site_stats(self.backend)

    @cached_property
    def filter(self) -> UrlFilter:
        return self.filter_with(self.denials().values())

    def filter_with(self, denials: Iterable[str]) -> UrlFilter:
        return UrlFilter(replace(self.config, deny=(*self.config.deny, *denials)))

    @cached_property
    def config(self) -> Config:
        """The crawl's own settings, except where ``-s`` says otherwise."""
        own, given = self.about.settings, self.settings
        values = {name: value for name, value in own.items() if name not in _UNTRUSTED}
        if own.get("FRONTIER_SCORER") == "semantic":
            values["FRONTIER_SCORER"] = "semantic"
        for name in filter(given.__contains__, PARSERS):
            if (
                name in _UNTRUSTED
                or (given.getpriority(name) or 0) >= SETTINGS_PRIORITIES["cmdline"]
            ):
                values[name] = given[name]
        return Config.from_settings(
            {**given, **dict.fromkeys(PARSERS), **values, "FRONTIER_STORE": None}
        )

    @cached_property
    def page_key(self) -> Callable[[Request], int]:
        cls = load_object(self.settings["REQUEST_FINGERPRINTER_CLASS"])
        return page_keys(build_from_crawler(cls, Crawler(Spider, self.settings)))


class FolderJob(StoredJob):
    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(str(folder), settings)
        self._folder = folder
        self.commands = CommandQueue(folder)
        if not (folder / database.FILE_NAME).is_file():
            raise FrontierError(
                f"JOBDIR {folder} holds no job of this package. "
                "Check the path, or run a crawl with one of its schedulers there first."
            )

    @cached_property
    def backend(self) -> SqliteBackend:
        return SqliteBackend(self._folder, self._codec, is_read_only=True)

    def waiting_commands(self) -> list[JobCommand]:
        return list(CommandQueue(self._folder).take())

    def open_to_write(self) -> SqliteBackend:
        return SqliteBackend(self._folder, self._codec)

    def workers(self) -> list[str]:
        return [self.about.worker or "a crawl"] if database.is_in_use(self._folder) else []

    def waiting_hosts(self) -> dict[str, float]:
        return {host: at - time.time() for host, at in read_waiting(self.backend.metadata).items()}

    def delete(self) -> None:
        """Other files stay. Those of Scrapy's own scheduler go, or they would be taken over."""
        for name in ("frontier.inbox", "requests.queue"):
            shutil.rmtree(self._folder / name, ignore_errors=True)
        names = "spider.state", "requests.seen", REQUESTS_NAME, database.LOCK_NAME
        for name in (*names, *(database.FILE_NAME + ending for ending in ("", "-wal", "-shm"))):
            (self._folder / name).unlink(missing_ok=True)


@contextmanager
def find_job(settings: Settings, named: str | None) -> Iterator[StoredJob]:
    settings, spider = _with_spider(settings, named)
    with ExitStack() as stack:
        job = stack.enter_context(closing(_open(settings, spider, stack)))
        if named and job.about.spider not in {named, ""}:
            raise FrontierError(f"The job {job.name} belongs to {job.about.spider}, not {named}.")
        yield job


def _open(settings: Settings, spider: str | None, stack: ExitStack) -> StoredJob:
    """What needs redis-py is imported only here, since that is slow to load."""
    config = Config.from_settings(settings)
    if config.job_folder is not None:
        folder = _folder(config.job_folder, spider)
        if not (folder / job_folders.REDIS_FOLDER).exists():
            return FolderJob(folder, settings)
        from scrapy_frontiers.cli.cores.private_redis import private_redis

        config = replace(config, redis_socket=stack.enter_context(private_redis(folder)).socket)
    elif config.store != "redis":
        raise FrontierError(
            "No job is set. Add -s JOBDIR=folder, or -s FRONTIER_STORE=redis and -s REDIS_URL=..."
        )
    from scrapy_frontiers.cli.redis_job import RedisJob

    return RedisJob(config, spider, settings)


def find_plan(settings: Settings, named: str | None) -> Path | None:
    """The file in FRONTIER_PLAN, unless it is yet to be written and there is a job instead."""
    settings, spider = _with_spider(settings, named)
    if (template := Config.from_settings(settings).plan) is None:
        return None
    found = job_folders.find_files(str(template), spider)
    if len(found) > 1:
        raise FrontierError(f"FRONTIER_PLAN stands for {', '.join(map(str, found))}. Name one.")
    return found[0] if found else None if _names_a_job(settings) else template


def _folder(jobdir: Path, spider: str | None) -> Path:
    found = (
        job_folders.find(str(jobdir), spider) if job_folders.has_placeholders(str(jobdir)) else []
    )
    if len(found) > 1:
        raise FrontierError(
            f"JOBDIR stands for {', '.join(map(str, found))}. Choose with --spider or -s JOBDIR."
        )
    return found[0] if found else jobdir


def _with_spider(settings: Settings, name: str | None) -> tuple[Settings, str | None]:
    """A spider's ``custom_settings`` may be where the job is named."""
    if name is None and _names_a_job(settings):
        return settings, None
    loader = load_object(settings["SPIDER_LOADER_CLASS"]).from_settings(settings.frozencopy())
    found = {}
    for known in loader.list():
        loader.load(known).update_settings(own := settings.copy())
        if name == known or (name is None and _names_a_job(own)):
            found[known] = own
    if len(found) > 1:
        raise FrontierError(f"The spiders {', '.join(found)} have jobs. Choose with --spider.")
    name, settings = found.popitem() if found else (name, settings)
    return settings, name


def _names_a_job(settings: Settings) -> bool:
    return bool(settings.get("JOBDIR") or settings.get("FRONTIER_STORE"))

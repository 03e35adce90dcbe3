"""A job belongs to one spider: another would consume its queue."""

from __future__ import annotations

import argparse
import hashlib
import logging
import os
import secrets
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.jobs.upgrade import why_not_restorable

if TYPE_CHECKING:
    from scrapy import Spider

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Backend

logger = logging.getLogger(__name__)

_NAME = "spider"
_OF_SCRAPYD = {"_job", "_version"}  # these may differ in each run
_ROUNDS = 20_000  # an argument may be a password, so its digest is slow to guess


class Owner(msgspec.Struct):
    """The fields are stored by name."""

    name: str
    salt: bytes
    #: A digest of each ``-a`` argument of the first run.
    arguments: dict[str, bytes]


def claim_job(backend: Backend, spider: Spider, config: Config) -> None:
    """Raises SettingError if the job is another spider's."""
    place = config.job_folder or config.redis_name(spider.name)
    if (stored := backend.metadata.get(_NAME)) is None:
        if error := why_not_restorable(backend, spider):
            raise SettingError(
                f"The job {place} seems to belong to another spider than {spider.name!r}. {error}. "
                f"{_remedy(config)}"
            )
        salt = secrets.token_bytes(16)
        own = Owner(spider.name, salt, _digests(salt))
        stored = backend.metadata.set_default(_NAME, msgpack.encode(own))
    owner = msgpack.decode(stored, type=Owner)
    if owner.name != spider.name:
        if owner.name != config.renamed_from:
            raise SettingError(
                f"The job {place} belongs to the spider {owner.name!r}, not {spider.name!r}. "
                f"{_remedy(config)} If this is that spider under a new name, set "
                f"FRONTIER_RENAMED_FROM={owner.name}."
            )
        owner.name = spider.name
        backend.metadata.set(_NAME, msgpack.encode(owner))
    differing = owner.arguments.items() ^ _digests(owner.salt).items()
    if changed := {name for name, _ in differing} - _OF_SCRAPYD:
        logger.warning(
            "The job %s began with other spider arguments: -a %s. Its queue and the pages that it "
            "has seen still hold. For a crawl of its own, give it another job.",
            *(place, ", -a ".join(sorted(changed))),
        )


def _remedy(config: Config) -> str:
    setting = (
        "JOBDIR=jobs/%(name)s" if config.job_folder else "FRONTIER_REDIS_KEY=%(spider)s:frontier"
    )
    return f"Give each spider a job of its own, as with {setting}."


def _digests(salt: bytes) -> dict[str, bytes]:
    """Scrapy does not keep the arguments, and a spider's attributes may differ in every run."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-a", action="append", nargs="?", const="", default=[])
    pairs = (given.partition("=") for given in parser.parse_known_args()[0].a if "=" in given)
    return {
        ascii(name)[1:-1]: hashlib.pbkdf2_hmac("sha256", os.fsencode(value), salt, _ROUNDS)
        for name, _, value in pairs
    }

"""A job belongs to one spider: another would consume its queue."""

from __future__ import annotations

import argparse
import hashlib
import os
import secrets
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.jobs.rounds import is_under_way
from scrapy_frontiers.jobs.upgrade import why_not_restorable
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.nodes import IN_FLIGHT, QUEUED
from scrapy_frontiers.model.redaction import is_secret_name

if TYPE_CHECKING:
    from scrapy import Spider

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Backend, Metadata


_NAME = "spider"
_OF_SCRAPYD = {"_job", "_version"}  # these may differ in each run
_ROUNDS = 20_000  # an argument may be a password, so its digest is slow to guess


class Owner(msgspec.Struct):
    """The fields are stored by name."""

    name: str
    salt: bytes
    #: A digest of each ``-a`` argument of the latest run, except those that are plainly secrets.
    arguments: dict[str, bytes]


def claim_job(backend: Backend, spider: Spider, config: Config) -> None:
    """Raises SettingError if the job is another spider's, or another crawl of this one."""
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
    arguments = _digests(owner.salt)
    differing = {name for name, _ in owner.arguments.items() ^ arguments.items()}
    changed = sorted(name for name in differing if _matters(name, config))
    if changed and _is_unfinished(backend):
        raise SettingError(_other_arguments(place, changed, config))
    if differing:
        owner.arguments = arguments
        backend.metadata.set(_NAME, msgpack.encode(owner))


def digests_of_arguments(metadata: Metadata, config: Config) -> list[bytes]:
    """Those of this run that matter, once the job has been claimed."""
    stored = metadata.get(_NAME)
    arguments = msgpack.decode(stored, type=Owner).arguments if stored else {}
    return [n.encode() + arguments[n] for n in sorted(arguments) if _matters(n, config)]


def digest_for_a_plan(spider: Spider, config: Config) -> str:
    """Of the arguments that matter. It is empty if there are none."""
    digests = _digests(salt=spider.name.encode())
    parts = [f"{name} {digests[name].hex()}" for name in sorted(digests) if _matters(name, config)]
    return digest(*parts)[:8] if parts else ""


def _matters(argument: str, config: Config) -> bool:
    return not (argument in (*_OF_SCRAPYD, *config.ignore_arguments) or is_secret_name(argument))


def _is_unfinished(backend: Backend) -> bool:
    has_requests = any(backend.nodes.counts[state] for state in QUEUED | IN_FLIGHT)
    return has_requests or is_under_way(backend.metadata)


def _other_arguments(place: object, names: list[str], config: Config) -> str:
    setting = f"JOBDIR=jobs/%(name)s-%({names[0]})s" if config.job_folder else "FRONTIER_REDIS_KEY"
    return (
        f"The job {place} is unfinished, and began with other spider arguments: "
        f"-a {', -a '.join(names)}. Its queue would give wrong items. Use a job for each value, "
        f"as with {setting}. Or delete this one with scrapy frontier reset. If these arguments do "
        f"not change what is crawled, set FRONTIER_IGNORE_ARGUMENTS={','.join(names)}."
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
        if not is_secret_name(name)
    }

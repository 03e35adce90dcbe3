"""The URLs that a user means by an argument of ``deny``, ``dropped`` or ``retry --dropped``."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.cli.denials import expression_for, expression_for_url
from scrapy_frontiers.errors import FrontierError, SettingError
from scrapy_frontiers.patterns.entries import ONLY_GLOB, any_of, is_only_glob
from scrapy_frontiers.plans.state import PlanStore

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from scrapy_frontiers.cli.jobs import StoredJob

_SCHEME = re.compile("^https?://", re.IGNORECASE)
_CALLBACK = re.compile(r" \([\w <>]+\)$")
_NOT_IN_A_URL = re.compile(r"[\\^$|\[]|\.[*+]")


class Selection(NamedTuple):
    #: The argument, without the callback that the table of patterns shows.
    name: str
    #: As in FRONTIER_DENY.
    entry: str
    matches: Callable[[str], bool]
    #: The row of the table of patterns, if it is one.
    row: str = ""


def name_of(argument: str) -> str:
    return _CALLBACK.sub("", argument.strip())


def select(job: StoredJob, arguments: Sequence[str]) -> list[Selection]:
    """Each is a row of the table of patterns, a rule of the plan, a URL, or any other entry."""
    pattern_counts = job.site_stats.pattern_counts() if arguments else ()
    rows = {str(pattern._replace(callback="")): pattern for pattern, _ in pattern_counts}
    planned = _planned(job) if arguments else set()
    selections = []
    for name in map(name_of, arguments):
        if not name or not name.isprintable():
            raise FrontierError(f"{name!r} is not a pattern. See scrapy frontier patterns.")
        bare = _SCHEME.sub("", name)
        row = bare if bare in rows and (bare == name or rows[bare].has_wildcard) else ""
        if row:
            entry = expression_for(rows[row])
        elif is_only_glob(name) or name in planned:
            entry = ONLY_GLOB + name
        elif bare != name and not _NOT_IN_A_URL.search(name):
            entry = expression_for_url(name)
        else:
            entry = name
        selections.append(Selection(name, entry, matcher(entry), row))
    return selections


def _planned(job: StoredJob) -> set[str]:
    """The patterns of the job's plan that are more than a path, with and without their hosts."""
    hosts = PlanStore(job.backend.metadata).read_plan().hosts
    globs = [rule.glob for host in hosts.values() for rule in host.rules]
    wild = (glob for glob in globs if "*" in str(glob) or "|" in str(glob) or glob.parameters)
    return {name for glob in wild for name in (str(glob), f"{glob.host}{glob}")}


def matcher(*entries: str) -> Callable[[str], bool]:
    try:
        return any_of("scrapy frontier", entries)
    except SettingError as error:
        raise FrontierError(f"{error} For a question mark, write \\?.") from None

"""The URLs that a user means by an argument of ``deny``, ``dropped`` or ``retry --dropped``."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.cli.denials import expression_for, expression_for_url
from scrapy_frontiers.errors import FrontierError, SettingError
from scrapy_frontiers.frontier.filters import any_of

if TYPE_CHECKING:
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
    """Each is a row of the table of patterns, a URL, or as an entry of FRONTIER_DENY."""
    pattern_counts = job.site_stats.pattern_counts() if arguments else ()
    rows = {str(pattern._replace(callback="")): pattern for pattern, _ in pattern_counts}
    selections = []
    for name in map(name_of, arguments):
        if not name or not name.isprintable():
            raise FrontierError(f"{name!r} is not a pattern. See scrapy frontier patterns.")
        bare = _SCHEME.sub("", name)
        row = bare if bare in rows and (bare == name or rows[bare].has_wildcard) else ""
        if row:
            entry = expression_for(rows[row])
        elif bare != name and not _NOT_IN_A_URL.search(name):
            entry = expression_for_url(name)
        else:
            entry = name
        selections.append(Selection(name, entry, matcher(entry), row))
    return selections


def matcher(*entries: str) -> Callable[[str], bool]:
    try:
        return any_of("scrapy frontier", entries)
    except SettingError as error:
        raise FrontierError(f"{error} For a question mark, write \\?.") from None

"""Keep a resumed run from replacing the feed that an earlier run has uploaded."""

from __future__ import annotations

import logging
import re
import secrets
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import urlparse

from scrapy_frontiers.engine.feeds import overwrites, rename_feed
from scrapy_frontiers.items.feed_errors import without_password
from scrapy_frontiers.items.feed_mending import TIMESTAMP, is_local_feed
from scrapy_frontiers.jobs.lost_pages import LostPages
from scrapy_frontiers.jobs.runs import LastRun
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.nodes import FINISHED, State

if TYPE_CHECKING:
    from scrapy.extensions.feedexport import FeedExporter

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.frontier.backend import Metadata

logger = logging.getLogger(__name__)

#: The counters of the runs that have written to each feed since the job last finished.
_PARTS = "feed parts"
_EXTENSION = re.compile(r"(?=\.[^/]*$)|$")


def rename_uploads(context: Context, exporter: FeedExporter) -> None:
    """FTP, S3 and GCS overwrite, and batch numbers begin again. So a.csv becomes a-2.csv."""
    frontier, run = context.frontier, LastRun(context)
    counts = frontier.nodes.counts
    is_open = any(counts[state] for state in State if state not in {*FINISHED, State.DROPPED})
    was_unfinished = run.last_ending not in (None, b"finished")
    goes_on = bool(is_open or was_unfinished or LostPages(frontier, run))
    for template, options in list(exporter.feeds.items()):
        if not _replaces_upload(template, options):
            continue
        if (part := _next_part(frontier.metadata, template, goes_on=goes_on)) > 1:
            beside = _EXTENSION.sub(f"-{part}", template, count=1)
            rename_feed(exporter, template, beside)
            logger.warning(
                "The feed %s may hold this job's earlier items, so this run writes to %s.",
                *map(without_password, (template, beside)),
            )


def _next_part(metadata: Metadata, template: str, *, goes_on: bool) -> int:
    name = digest(without_password(template))[:16]
    last, own = metadata.counters(_PARTS)[name], secrets.randbits(63)
    # Workers that start at once must each have a part of their own.
    parts = count(last + 1 if goes_on else 1)
    part = next(n for n in parts if metadata.claim(f"feed {name} {n}", own))
    metadata.increment(_PARTS, name, part - last)
    return part


def _replaces_upload(template: str, options: dict[str, Any]) -> bool:
    scheme = urlparse(template).scheme
    is_remote = not is_local_feed(template) and scheme != "stdout"
    appends = scheme.startswith("ftp") and not overwrites(options, default=True)
    return is_remote and not (appends or TIMESTAMP.search(template))

"""Keep a resumed run from replacing the feed that an earlier run has uploaded."""

from __future__ import annotations

import logging
import re
import secrets
from itertools import count
from typing import Any
from urllib.parse import urlparse

from scrapy.exceptions import NotConfigured

from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.engine.feeds import feed_exporter, overwrites, rename_feed
from scrapy_frontiers.items.feed_errors import without_password
from scrapy_frontiers.items.feed_mending import TIMESTAMP, is_local_feed
from scrapy_frontiers.jobs.lost_pages import LostPages
from scrapy_frontiers.jobs.runs import LastRun
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.nodes import FINISHED, State

logger = logging.getLogger(__name__)

#: The counters of the runs that have written to each feed since the job last finished.
_PARTS = "feed parts"
_EXTENSION = re.compile(r"(?=\.[^/]*$)|$")


class RemoteFeeds(CrawlExtension):
    """FTP, S3 and GCS overwrite, and batch numbers begin again. So a.csv becomes a-2.csv."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        run, exporter = LastRun(context), feed_exporter(context.crawler)
        if exporter is None:
            raise NotConfigured
        counts = self.frontier.nodes.counts
        is_open = any(counts[state] for state in State if state not in {*FINISHED, State.DROPPED})
        was_unfinished = run.last_ending not in (None, b"finished")
        self._goes_on = bool(is_open or was_unfinished or LostPages(self.frontier, run))
        for template, options in list(exporter.feeds.items()):
            if _replaces_upload(template, options) and (part := self._next_part(template)) > 1:
                beside = _EXTENSION.sub(f"-{part}", template, count=1)
                rename_feed(exporter, template, beside)
                logger.warning(
                    "The feed %s may hold this job's earlier items, so this run writes to %s.",
                    *map(without_password, (template, beside)),
                )

    def _next_part(self, template: str) -> int:
        metadata, name = self.frontier.metadata, digest(without_password(template))[:16]
        last, own = metadata.counters(_PARTS)[name], secrets.randbits(63)
        # Workers that start at once must each have a part of their own.
        parts = count(last + 1 if self._goes_on else 1)
        part = next(n for n in parts if metadata.claim(f"feed {name} {n}", own))
        metadata.increment(_PARTS, name, part - last)
        return part


def _replaces_upload(template: str, options: dict[str, Any]) -> bool:
    scheme = urlparse(template).scheme
    is_remote = not is_local_feed(template) and scheme != "stdout"
    appends = scheme.startswith("ftp") and not overwrites(options, default=True)
    return is_remote and not (appends or TIMESTAMP.search(template))

"""A reader takes the entries of one log to a place outside the job."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.items.bookmarks import Bookmark, write_bookmark
from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.jobs.feature import Job


class Reader(CrawlPart, ABC):
    """Workers whose readers have the same identity share the log, and take turns at it.

    The methods are called with the log's lock held. The caller stores the bookmark afterwards.
    """

    #: Only a reader of the same kind can take over what another has left.
    kind: ClassVar[str]
    #: Whether its failure ends the crawl at once.
    stops_crawl: ClassVar[bool] = True
    #: Whether it has anything to do before the run closes.
    is_live = True

    def __init__(self, context: Context, job: Job | None, identity: str, label: str) -> None:
        super().__init__(context)
        self._job, self.logs = job, self.frontier.backend.logs
        self.log, self.label = f"{self.kind} {digest(identity)[:16]}", label
        self.started = time.time()

    async def open(self, bookmark: Bookmark, *, is_first: bool, is_unclosed: bool) -> None:
        """``is_first``: no living worker has it open. ``is_unclosed``: one has not closed it."""

    @abstractmethod
    async def deliver(self, bookmark: Bookmark, *, final: bool) -> None: ...

    def close(self) -> None:
        """This is called after an error as well."""

    async def persist(self, bookmark: Bookmark) -> None:
        """Store the bookmark, and all the entries that have been read, for good."""
        write_bookmark(self.logs, self.log, bookmark)
        if self._job and not self.frontier.backend.shared:  # Redis has both already
            await self._job.checkpoints.make()
            self.frontier.backend.sync()

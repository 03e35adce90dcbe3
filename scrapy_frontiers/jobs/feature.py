"""The entry to what a crawl does because it is kept in a job folder or on Redis."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.jobs.about import Description
from scrapy_frontiers.jobs.checkpoints import Checkpoints
from scrapy_frontiers.jobs.commands import Commands
from scrapy_frontiers.jobs.pauses import Pauses
from scrapy_frontiers.jobs.privacy import make_private
from scrapy_frontiers.jobs.recording import Recording
from scrapy_frontiers.jobs.rerank import rerank_if_changed
from scrapy_frontiers.jobs.rounds import Round
from scrapy_frontiers.jobs.spider_state import SpiderStateKeeper
from scrapy_frontiers.jobs.upgrade import queue_lost_pages
from scrapy_frontiers.model.hooks import Feature, PageHandler

if TYPE_CHECKING:
    from collections.abc import Iterable

    from scrapy_frontiers.model.visits import Visit


class Job(CrawlPart, Feature):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        folder = self.config.job_folder
        self._description = Description(context)
        self._commands = Commands(context, folder) if folder else None
        self.pauses = Pauses(context)
        self.checkpoints = Checkpoints(context)
        self.round = Round(context, was_killed=self.checkpoints.was_killed)
        self._state: SpiderStateKeeper | None = None
        if folder and context.is_scheduler:
            self._state = SpiderStateKeeper(context, folder, was_killed=self.checkpoints.was_killed)
        recording = [Recording(context)] if self.config.record else []
        self._handlers: list[PageHandler] = [*recording, self.round, self.checkpoints]

    def make_private(self) -> None:
        if self.config.job_folder:
            make_private(self.config.job_folder)

    def resume(self) -> None:
        self.make_private()
        rerank_if_changed(self.frontier, self.context.assessor)  # before a command scores anything
        self._description.write()
        if self._commands:
            self._commands.carry_out()
        self.pauses.note_earlier()
        queue_lost_pages(self.frontier)
        self.checkpoints.log_resumption()
        self.round.join()
        self.checkpoints.commit()

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        return self._handlers

    def tick(self) -> None:
        self._description.note_waiting_hosts()
        if self._commands:
            self._commands.carry_out()
        self.pauses.forget_unpaused()
        self.checkpoints.make_if_due()

    def checkpoint(self, *, final: bool) -> None:
        if self._state:
            self._state.save(final=final)

    def committed(self) -> None:
        if self._commands:
            self._commands.discard_committed()

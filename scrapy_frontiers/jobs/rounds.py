"""A round is what one uninterrupted process would do. It may take many runs and workers."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy_frontiers.context import ERROR, CrawlPart
from scrapy_frontiers.frontier.backend import BATCH, Metadata
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import FINISHED, IN_FLIGHT, INJECTED, UNFILTERED, State

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.visits import Visit

logger = logging.getLogger(__name__)

_NUMBER, _KIND, _HAS_RUN = "round", "round {} is", "round {} has run"
#: How the finish reasons of a run that was cut short begin.
_STOPS = "shutdown", "closespider_", "frontier_max_", ERROR


class Round(CrawlPart, PageHandler):
    number = 0
    #: It goes on with what the round before has left, as after ``scrapy frontier retry``.
    is_sequel = False
    #: The job was empty when it began.
    is_first = True

    def __init__(self, context: Context, *, was_killed: bool) -> None:
        super().__init__(context)
        self._metadata, self._was_killed = self.frontier.metadata, was_killed
        # A worker that finds others at work joins their round, and does not begin a new one.
        self._may_begin = self.frontier.backend.has_begun_run and not context.revisits
        self._has_run = False

    @property
    def is_inherited(self) -> bool:
        """Whether an earlier release, or another scheduler, has begun it."""
        return self.is_sequel and not self.number

    @property
    def follows_old_kill(self) -> bool:
        return self.is_inherited and (self._was_killed or self.frontier.backend.shared)

    def join(self) -> None:
        counts = self.frontier.nodes.counts
        self.number = int(self._metadata.get(_NUMBER) or 0)
        has_pages = any(counts[state] for state in FINISHED)
        is_new_pass = self.context.makes_passes and self.number > 0
        is_sequel = self._is_busy and not is_new_pass
        kind = b"sequel" if is_sequel else b"repeat" if has_pages else b"first"
        kind = self._metadata.set_default(_KIND.format(self.number), kind)
        self.is_first, self.is_sequel = kind == b"first", kind == b"sequel"
        has_run = self._metadata.get(_HAS_RUN.format(self.number))
        if self._may_begin and has_pages and not (self._is_busy or has_run):
            _repeat_start_requests(self.context)

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        if not self._has_run:
            self._has_run = True
            self._metadata.set(_HAS_RUN.format(self.number), b"1")

    def is_complete(self, reason: str) -> bool:
        """A run that was stopped at its last page leaves the end to the next."""
        return not self._is_busy and not (self._has_run and reason.startswith(_STOPS))

    def end(self) -> None:
        self._metadata.set(_NUMBER, b"%d" % (self.number + 1))
        for name in (_KIND, _HAS_RUN):
            self._metadata.delete(name.format(self.number))
        self.frontier.backend.logs.forget_marks()

    @property
    def _is_busy(self) -> bool:
        counts = self.frontier.nodes.counts
        return bool(len(self.frontier)) or any(counts[state] for state in IN_FLIGHT)


def is_under_way(metadata: Metadata) -> bool:
    """Whether a round has fetched a page, and has not ended."""
    return metadata.get(_HAS_RUN.format(int(metadata.get(_NUMBER) or 0))) is not None


def _repeat_start_requests(context: Context) -> None:
    """A finished job asks for those with ``dont_filter`` again, as under Scrapy's scheduler."""
    nodes, backend = context.frontier.nodes, context.frontier.backend
    logger.warning(
        "The job in %s has already finished, so only start requests that are new or have "
        "dont_filter will run, and the new pages that they lead to. To start again, run "
        "scrapy frontier reset.",
        context.config.job_folder or context.config.redis_name(context.spider.name),
    )
    # Such a request's redirect inherits dont_filter, and its links may have it too.
    children: dict[int | None, list[int]] = {}
    for batch in nodes.scan(FINISHED):
        for node in batch:
            if node.flags & UNFILTERED and not node.flags & INJECTED:
                children.setdefault(node.parent, []).append(node.key)
    keys = children.pop(None, [])
    for key in keys:
        keys += children.pop(key, [])
    for start in range(0, len(keys), BATCH):
        for node in nodes.get(keys[start : start + BATCH]).values():
            nodes.move(node, State.DROPPED, node.score)  # so that it runs if it is yielded
        if backend.shared:  # keeps the batch small
            backend.commit()

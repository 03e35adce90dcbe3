"""What ``scrapy frontier`` asks of a job."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import msgspec
from scrapy import Request, Spider

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.files import write_atomically
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.frontier.filters import set_denial
from scrapy_frontiers.model.drops import Drop, Reason
from scrapy_frontiers.model.nodes import (
    ADDED,
    EXEMPT,
    IN_FLIGHT,
    QUEUE_FLAGS,
    QUEUED,
    RERUN,
    UNSTORED,
    Node,
    State,
)
from scrapy_frontiers.model.visits import Filtering

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from pathlib import Path

    from scrapy_frontiers.frontier.frontier import Frontier

_FORMAT = 1


class JobCommand(msgspec.Struct):
    """Carrying it out twice does no harm."""

    add: list[str] = []
    #: The keys of failed nodes.
    retry: list[int] = []
    format: int = _FORMAT
    #: The keys of dropped nodes, which no guard may drop again.
    allow: list[int] = []
    #: Hosts, and whether each is to be paused, or to be let in whatever has kept it off.
    retire: dict[str, bool] = {}
    #: The spider's method for the added URLs.
    callback: str = ""
    #: By name, an entry as in FRONTIER_DENY, or None to end that denial.
    deny: dict[str, str | None] = {}
    #: The keys of dropped nodes, which the rules will judge again.
    release: list[int] = []

    def carry_out(
        self, frontier: Frontier, page_key: Callable[[Request], int], spider: Spider
    ) -> None:
        metadata = frontier.metadata
        for name, entry in self.deny.items():
            set_denial(metadata, name, entry)
        frontier.filter.read_denials(metadata)
        failed = frontier.nodes.get(self.retry).values()
        for node in (node for node in failed if node.state is State.FAILED):
            node.flags, node.due = node.flags & ~(QUEUE_FLAGS & ~RERUN), None
            frontier.nodes.move(node, State.PENDING, node.score)
        for host, is_paused in self.retire.items():
            for reason in [Off.PAUSED] if is_paused else Off:
                frontier.dispatcher.budget.switch(host, reason, is_off=is_paused)
        for keys, flags in (self.allow, EXEMPT), (self.release, 0):
            dropped = frontier.nodes.get(keys).values()
            allowed = list(filter(can_be_allowed, dropped))
            copies = sum(node.state is State.DONE for node in allowed)
            metadata.increment(TOTALS, f"dropped/{Drop.CHECKSUM.value}", -copies)
            frontier.requeue(allowed, flags)
        callback = getattr(spider, self.callback, None)
        for request in (Request(url, callback) for url in self.add):
            page = page_key(request)
            frontier.admission.add_root(
                request, page, Filtering.BY_STORE, is_seed=False, flags=ADDED
            )


def can_be_allowed(node: Node) -> bool:
    """A duplicate has been fetched, so it is done rather than dropped."""
    is_dropped = node.state is State.DROPPED or Reason.unpack(node.reason).drop is Drop.CHECKSUM
    return is_dropped and node.state not in QUEUED | IN_FLIGHT and not node.flags & UNSTORED


class Commands(CrawlPart):
    def __init__(self, context: Context, folder: Path) -> None:
        super().__init__(context)
        self._queue = CommandQueue(folder)

    def carry_out(self) -> None:
        for command in self._queue.take():
            command.carry_out(self.frontier, self.context.page_key, self.context.spider)
            self.context.engine.wake()

    def discard_committed(self) -> None:
        self._queue.discard_taken()


class CommandQueue:
    """Only the crawl may write to its SQLite file, so commands reach it as files beside that."""

    def __init__(self, job_folder: Path) -> None:
        self.folder = job_folder / "frontier.inbox"
        self._taken: set[Path] = set()

    def post(self, command: JobCommand) -> None:
        self.folder.mkdir(0o700, exist_ok=True)
        write_atomically(self.folder / f"{time.time_ns()}.json", msgspec.json.encode(command))

    def take(self) -> Iterator[JobCommand]:
        for path in sorted(set(self.folder.glob("*.json")) - self._taken):
            try:
                command = msgspec.json.decode(path.read_bytes(), type=JobCommand)
                if command.format != _FORMAT:
                    raise ValueError("a newer scrapy-frontiers wrote it")
            except FileNotFoundError:  # another process has just carried it out
                continue
            except (OSError, ValueError, msgspec.DecodeError) as error:
                raise StoreError(f"Cannot read {path}: {error}. Upgrade, or delete it.") from None
            self._taken.add(path)
            yield command

    def discard_taken(self) -> None:
        while self._taken:
            self._taken.pop().unlink(missing_ok=True)

"""A job's shards, as one worker sees them: where each change goes, and in what order."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from cachetools import LRUCache
from msgspec import msgpack

from scrapy_frontiers.backends.redis import layout, script
from scrapy_frontiers.backends.redis.heartbeat import Heartbeat
from scrapy_frontiers.backends.redis.line import Line
from scrapy_frontiers.backends.redis.session import FIRST, Session
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.model.placement import Placement

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

    from scrapy_frontiers.backends.redis.clients import Client
    from scrapy_frontiers.backends.redis.connection import Connection
    from scrapy_frontiers.backends.redis.script import Argument, Calls, Operation, Reply

logger = logging.getLogger(__name__)

T = TypeVar("T")

_REMEMBERED_SLOTS = 100_000


class Shards:
    """What a page changes in another shard goes into its own shard's outbox, in its transaction."""

    def __init__(self, connection: Connection, name: str, lease_seconds: float) -> None:
        if (found := layout.read_layout(connection, name)) is None:
            raise StoreError(
                f"Redis at {connection.address} has no job {name}. "
                "Check REDIS_URL, --spider and FRONTIER_REDIS_KEY."
            )
        self.format, self.placement = found[0], Placement(found[1])
        self.line = Line(connection, lease_seconds)
        prefixes = layout.prefixes(name, self.placement.shards)
        self._sessions = [Session(self.line, *each) for each in enumerate(prefixes)]
        self.first = self._sessions[FIRST]
        self._heartbeat = Heartbeat(self)
        #: Those that this worker looks after, those in which it is the first to, and those whose
        #: news it reads.
        self.own: Sequence[int] = range(len(self))
        self.led: Sequence[int] = ()
        self.followed: Collection[int] = self.own
        #: It takes the changes that could go to any shard.
        self.current = FIRST
        #: The shard whose outbox takes the changes to the others just now, if any does.
        self.source: int | None = None
        #: Those into whose outboxes this worker has put messages, and those of them that have some
        #: for the first shard which must not wait.
        self.senders: set[int] = set()
        self.urgent: set[int] = set()
        #: How many operations have been staged since the last seal.
        self.staged = 0
        self._messages: defaultdict[int, list[Operation]] = defaultdict(list)
        self._serials, self._loops_back = count(), False
        self._touched: set[int] = set()
        self._slots: LRUCache[str, list[int]] = LRUCache(_REMEMBERED_SLOTS)
        self._has_warned = False

    def __len__(self) -> int:
        return len(self._sessions)

    def __iter__(self) -> Iterator[Session]:
        return iter(self._sessions)

    def __getitem__(self, shard: int) -> Session:
        return self._sessions[shard]

    # Where things are.

    @property
    def at_hand(self) -> int:
        """The shard of the page that is being stored, or else the current one."""
        return self.current if self.source is None else self.source

    def of_slot(self, slot: str) -> Sequence[int]:
        """A slot that the spider has named may have queues in any shard. The latest comes last."""
        return self._slots.get(slot) or [self.placement.of_host(slot)]

    def note_slot(self, slot: str, shard: int) -> None:
        if len(self) > 1 and (known := self.of_slot(slot))[-1] != shard:
            if slot in self._slots and not self._has_warned:
                self._has_warned = True
                logger.warning(
                    "The download slot %.80r has hosts in several shards. Its delay, concurrency "
                    "and budgets hold within each shard and each worker, but not for all together.",
                    slot,
                )
            self._slots[slot] = [*(other for other in known if other != shard), shard]

    # Reading.

    def ask(
        self, client: Client, questions: Mapping[int, T], command: Callable[[Client, str, T], Any]
    ) -> list[Any]:
        """Give each shard's prefix and question to a command. All of them take one round trip."""
        asked = client.pipeline(transaction=False) if len(questions) > 1 else client
        answers = [command(asked, self[shard].prefix, each) for shard, each in questions.items()]
        return answers if asked is client else list(asked.execute())

    # Writing.

    def forwards_to(self, shard: int) -> bool:
        return self.source is not None and (shard != self.source or self._loops_back)

    def stage(self, shard: int, *operation: Argument) -> None:
        self.staged += 1
        if self.forwards_to(shard):
            self._messages[shard].append(operation)
        else:
            self._sessions[shard].staged.append(operation)
            self._touched.add(shard)

    def stage_ahead(self, shard: int, *operation: Argument) -> None:
        """It goes straight to its shard, and no later page is stored without it."""
        self.staged += 1
        session = self._sessions[shard]
        (session.staged_ahead if len(self) > 1 else session.staged).append(operation)
        self._touched.add(shard)

    def stage_claim(self, shard: int, key: bytes, record: bytes) -> None:
        """Add a node that this worker holds. No other could deliver that for it.

        The message makes up for it if the node's shard forgets it in a failover.
        """
        if not self.forwards_to(shard):
            return self.stage(shard, "add", key, record)
        message = self._messages[shard]
        if message and message[-1][:2] == ("remove", key):  # the node that it replaces
            self.stage_ahead(shard, *message.pop())
        self.stage_ahead(shard, "add", key, record)
        message.append(("add_orphan", key, record))
        return None

    @contextmanager
    def through(self, source: int | None, visit: bytes = b"") -> Iterator[None]:
        """Meanwhile, changes to other shards go through this one's outbox.

        None is for changes that belong to no known page. They then go ahead of every page.
        ``visit`` tells a page's visit from others, where its offers must not be added twice.
        """
        if self.source is not None or len(self) == 1:
            yield
            return
        self.source, self._loops_back = self.current if source is None else source, source is None
        try:
            yield
        finally:
            sender, self.source = self.source, None
            stage = self.stage_ahead if self._loops_back else self.stage
            for target, operations in self._messages.items():
                of_visit = [("visit", visit), *operations, ("end_visit",)]
                part = msgpack.encode(of_visit if visit else operations)
                stage(sender, "forward", target, next(self._serials), part)
                self.senders.add(sender)
            self._messages.clear()

    def seal(self) -> None:
        for shard in self._touched:
            self._sessions[shard].seal()
        self._touched = set(self.with_batches())
        self.staged = 0

    # Sending.

    @property
    def unsent(self) -> int:
        waiting = (self._sessions[shard] for shard in self._touched)
        batches = sum(len(s.sealed) + len(s.sealed_ahead) + len(s.in_doubt) for s in waiting)
        return self.staged + batches

    def with_batches(self) -> list[int]:
        return [shard for shard in self._touched if self._sessions[shard].has_batch]

    def sending_order(self, wanted: Iterable[int]) -> list[tuple[list[int], bool]]:
        """Groups of those with batches and the wanted ones. True means only what must go ahead.

        The first shard has the account of what the others' changes mean, so it goes before them.
        """
        sessions = [self._sessions[shard] for shard in self.with_batches()]
        with_ahead = sorted((s for s in sessions if s.sealed_ahead or s.in_doubt), key=_batch_size)
        ahead = [session.shard for session in with_ahead]
        sealed = {session.shard for session in sessions if session.sealed}.difference(ahead[-1:])
        first = [FIRST] if FIRST in sealed else []
        rest = sorted(sealed.union(wanted).difference(ahead[-1:], first))
        groups = (ahead[:-1], True), (ahead[-1:], False), (first, False), (rest, False)
        return [group for group in groups if group[0]]

    def send(self, live: Calls, *, only_ahead: bool = False) -> dict[int, Reply]:
        """Send these shards their batches, each with further operations, in one round trip."""
        calls = {s: self[s].begin_sending(own, only_ahead=only_ahead) for s, own in live.items()}
        replies = self.call(calls)
        for shard in live:
            self[shard].end_sending()
        return replies

    def call(self, calls: Calls) -> dict[int, Reply]:
        """Run operations that belong to no batch. Without any, a shard only gives its counts."""
        if not calls:
            return {}
        replies, now = self.line.read(self.command(calls)), time.monotonic()
        for shard, reply in zip(calls, replies, strict=True):
            self[shard].latest, self[shard].heard_at = reply, now
        return dict(zip(calls, replies, strict=True))

    def call_one(self, shard: int, *operations: Operation) -> Reply:
        return self.call({shard: operations})[shard]

    def command(self, calls: Calls) -> Callable[[Client], list[Reply]]:
        """What ``call`` runs, for use in any thread, and also during an outage."""
        connection, worker = self.line.connection, self.line.worker
        own = [script.Call(self[shard].prefix, worker, each) for shard, each in calls.items()]
        return lambda client: script.run(partial(connection.evaluate, client), own)

    def give_up(self) -> None:
        """The worker's leases are void, so every shard must take them back.

        The staged pages are void too, or a new lease could be mistaken for their old one.
        """
        for session in self._sessions:
            session.staged = [("begin", b"") if op[0] == "begin" else op for op in session.staged]
            session.needs_reconciling |= session.holds or any(session.unsent())  # a claim, perhaps
        self.seal()

    # Membership.

    def join(self, *options: Argument) -> Reply:
        self.line.is_worker = True
        reply = self.send({FIRST: [("join", *options)]})[FIRST]
        self._heartbeat.start()
        return reply

    def leave(self) -> None:
        """Later batches no longer count it among the workers."""
        self._heartbeat.stop()
        self.line.is_worker = False
        # The first shard comes last, since the last worker to leave it tidies up.
        for group in (self._sessions[1:], [self.first]):
            calls = {session.shard: [("leave",)] for session in group if session.has_joined}
            self.line.connection.run(self.command(calls))
            for session in group:
                session.note_leaving()

    def close(self) -> None:
        """What has not been sent is lost, and its pages run again."""
        self._heartbeat.stop()
        if not self.line.is_down:
            with suppress(StoreError):
                self.leave()
        self.line.connection.close()


def _batch_size(session: Session) -> int:
    return len(session.sealed)

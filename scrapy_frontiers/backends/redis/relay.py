"""Carry messages from the outbox of one shard to another shard. Any worker may do that."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import msgpack

from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.errors import StoreError

if TYPE_CHECKING:
    from scrapy_frontiers.backends.redis.script import Argument, Operation, Reply
    from scrapy_frontiers.backends.redis.shards import Shards

_ID_SIZE = 16
_decode = msgpack.Decoder(list[list[tuple[Any, ...]]]).decode


class Parcel(NamedTuple):
    """What outbox.lua gives."""

    target: int
    #: The number and the id of the message before these.
    after: int
    after_id: bytes
    #: The messages before this one have been deleted.
    floor: int
    is_full: int
    #: Each message, and then its number.
    messages: list[bytes]


class Delivery(NamedTuple):
    """What became of the links in a parcel, each as its key and a node's record."""

    source: int
    #: Those that the target had already, as they were sent.
    duplicates: list[tuple[bytes, bytes]]
    #: The target's own nodes for those that are finished, or have other values now.
    known: list[tuple[bytes, bytes]]


class Relay:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        #: By source, what it hears with the next call. If it never does, the parcel goes again.
        self._outcomes: dict[int, Operation] = {}
        #: The reader empties it.
        self.deliveries: list[Delivery] = []

    def carry(self, source: int, target: int | None = None) -> bool:
        """Deliver one parcel, by default the most overdue. Return whether more is waiting."""
        take = ("take_parcel",) if target is None else ("take_parcel", target)
        if (found := self._call(source, take).part(b"parcel")) is None:
            return False
        parcel = Parcel(*found)
        if self._deliver(source, parcel):
            return bool(parcel.is_full)
        if parcel.after > parcel.floor:
            self._outcomes[source] = "rewind", parcel.target
            return True
        self._deliver(source, parcel, accepts_gap=True)
        self._call(source)
        raise StoreError(
            f"Shard {parcel.target} of the job has gone back by more than three minutes, and has "
            "lost links or items that other shards had sent it. Run the same command to go on "
            "without them, or run scrapy frontier reset to crawl everything again."
        )

    def carry_urgent(self) -> None:
        urgent = self._shards.urgent
        for source in list(urgent):
            while self.carry(source, FIRST):
                pass
            if not any(self._shards[source].unsent()):
                urgent.discard(source)

    def drain(self, source: int) -> None:
        """Deliver all that the shard has for others now."""
        for target in self._call(source, ("list_backlog",)).part(b"backlog"):
            while self.carry(source, int(target)):
                pass
        if source in self._outcomes:
            self._call(source)

    def audit(self) -> bool:
        """Whether each shard has all that was delivered to it. What one lacks is sent again."""
        confirmed: list[list[Argument]] = [[] for _ in self._shards]
        for source in range(len(self._shards)):
            for target, last_id in self._call(source, ("list_delivered",)).part(b"delivered"):
                confirmed[target] += source, last_id
        lost = [
            (source, target)
            for target, ids in enumerate(confirmed)
            if ids
            for source in self._call(target, ("list_forgotten", *ids)).part(b"forgotten")
        ]
        for source, target in lost:
            self._call(source, ("rewind", target))
        return not lost

    def _call(self, source: int, *operations: Operation) -> Reply:
        outcome = [self._outcomes.pop(source)] if source in self._outcomes else []
        return self._shards[source].call([*outcome, *operations])

    def _deliver(self, source: int, parcel: Parcel, *, accepts_gap: bool = False) -> bool:
        """False if the target lacks the message before these."""
        last, last_id = parcel.after, parcel.after_id
        operations: list[Operation] = [("open_parcel", source, b"" if accepts_gap else last_id)]
        if accepts_gap:
            operations.append(("message", last_id, last))
        for stored, number in zip(parcel.messages[::2], parcel.messages[1::2], strict=True):
            last, last_id = int(float(number)), stored[:_ID_SIZE]
            operations += ("message", last_id, last), *chain(*_decode(stored[_ID_SIZE:]))
        operations.append(("close_parcel", parcel.floor))
        reply = self._shards[parcel.target].call(operations)
        if reply.part(b"refused"):
            return False
        self._outcomes[source] = "confirm", parcel.target, last, last_id
        added: dict[object, Any] = {each[1]: each[2] for each in operations if each[0] == "add"}
        duplicates = [(key, added[key]) for key in reply.duplicates]
        self.deliveries.append(Delivery(source, duplicates, reply.part(b"known")))
        return True

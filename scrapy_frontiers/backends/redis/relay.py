"""Carry messages from the outbox of one shard to another shard. Any worker may do that."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import msgpack

from scrapy_frontiers.backends.redis.session import FIRST
from scrapy_frontiers.errors import StoreError

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Iterator

    from scrapy_frontiers.backends.redis.script import Argument, Operation, Reply
    from scrapy_frontiers.backends.redis.shards import Shards

_ID_SIZE = 16
_MESSAGES_IN_A_CALL = 500
_decode = msgpack.Decoder(list[list[tuple[Any, ...]]]).decode


class Parcel(NamedTuple):
    """After its source, what outbox.lua gives."""

    source: int
    target: int
    #: The number and the id of the message before these.
    after: int
    after_id: bytes
    #: The messages before this one have been deleted.
    floor: int
    #: Each message, and then its number.
    messages: list[bytes]

    def last(self) -> tuple[int, bytes]:
        """The number and the id of its last message."""
        if not self.messages:
            return self.after, self.after_id
        return int(float(self.messages[-1])), self.messages[-2][:_ID_SIZE]

    def operations(self, *, accepts_gap: bool) -> Iterator[Operation]:
        yield "open_parcel", self.source, b"" if accepts_gap else self.after_id
        if accepts_gap:
            yield "message", self.after_id, self.after
        for stored, number in zip(self.messages[::2], self.messages[1::2], strict=True):
            yield "message", stored[:_ID_SIZE], int(float(number))
            yield from chain(*_decode(stored[_ID_SIZE:]))
        yield "close_parcel", self.floor


class Relay:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        #: By source, what it hears with the next call. If it never does, the parcel goes again.
        self._outcomes: defaultdict[int, list[Operation]] = defaultdict(list)
        #: Delivered links, each as its key and a node's record. The reader empties both lists.
        #: These are the ones that their target had already, as they were sent.
        self.duplicates: list[tuple[bytes, bytes]] = []
        #: With each source, the target's own nodes that are finished, or have other values now.
        self.known: list[tuple[int, list[tuple[bytes, bytes]]]] = []

    def carry(self, source: int, target: int | None = None) -> bool:
        """Deliver one parcel, by default the most overdue. Return whether more is waiting."""
        take = ("take_parcel",) if target is None else ("take_parcel", target)
        return bool(self._carry([source], take))

    def carry_urgent(self) -> None:
        urgent = self._shards.urgent
        for source in list(urgent):
            while self.carry(source, FIRST):
                pass
            if not any(self._shards[source].unsent()):
                urgent.discard(source)

    def drain(self, sources: Collection[int]) -> None:
        """Deliver all that these shards have now, with calls for each shard and not each pair."""
        waiting = sources
        while waiting:
            waiting = self._carry(waiting, ("take_parcels",))
        for source in self._outcomes.keys() & sources:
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
        return self._shards[source].call([*self._outcomes.pop(source, ()), *operations])

    def _carry(self, sources: Iterable[int], take: Operation) -> set[int]:
        """Return the sources in which more is waiting."""
        waiting, by_target = set(), defaultdict[int, list[Parcel]](list)
        for source in sources:
            reply = self._call(source, take)
            if reply.part(b"has more"):
                waiting.add(source)
            for parcel in (Parcel(source, *each) for each in reply.parts(b"parcel")):
                by_target[parcel.target].append(parcel)
        for load in chain.from_iterable(map(_loads, by_target.values())):
            for refused in self._deliver(load):
                self._go_back(refused)
                waiting.add(refused.source)
        return waiting

    def _deliver(self, load: list[Parcel], *, accepts_gap: bool = False) -> list[Parcel]:
        """They have one target. Return those whose previous message it lacks."""
        operations = [
            each for parcel in load for each in parcel.operations(accepts_gap=accepts_gap)
        ]
        reply = self._shards[load[0].target].call(operations)
        added: dict[object, Any] = {each[1]: each[2] for each in operations if each[0] == "add"}
        self.duplicates += ((key, added[key]) for key in reply.duplicates)
        accepted = dict(reply.parts(b"known"))
        self.known += accepted.items()
        for parcel in (each for each in load if each.source in accepted):
            self._outcomes[parcel.source].append(("confirm", parcel.target, *parcel.last()))
        return [parcel for parcel in load if parcel.source not in accepted]

    def _go_back(self, refused: Parcel) -> None:
        if refused.after > refused.floor:
            self._outcomes[refused.source].append(("rewind", refused.target))
            return
        self._deliver([refused], accepts_gap=True)
        self._call(refused.source)
        raise StoreError(
            f"Shard {refused.target} of the job has gone back by more than three minutes, and has "
            "lost links or items that other shards had sent it. Run the same command to go on "
            "without them, or run scrapy frontier reset to crawl everything again."
        )


def _loads(parcels: list[Parcel]) -> Iterator[list[Parcel]]:
    """Redis does nothing else during a script, so each is kept short."""
    load, size = [], 0
    for parcel in parcels:
        load.append(parcel)
        size += len(parcel.messages) // 2
        if size >= _MESSAGES_IN_A_CALL or parcel is parcels[-1]:
            yield load
            load, size = [], 0

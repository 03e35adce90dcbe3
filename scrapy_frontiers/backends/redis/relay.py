"""Carry messages from the outbox of one shard to another shard. Any worker may do that."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain, zip_longest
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

    @property
    def route(self) -> tuple[int, int]:
        return self.source, self.target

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

    def carry(self, sources: Collection[int]) -> set[int]:
        """Deliver a load from each, in three round trips. Return those in which more is waiting."""
        waiting = self._carry(sources, ("take_parcels",))
        self._report(sources)
        return waiting

    def carry_urgent(self) -> None:
        shards = self._shards
        waiting = shards.urgent
        while waiting:
            waiting = self._carry(waiting, ("take_parcel", FIRST))
        shards.urgent = {source for source in shards.urgent if any(shards[source].unsent())}

    def drain(self, sources: Collection[int]) -> None:
        """Deliver all that these shards have now."""
        while sources:
            sources = self.carry(sources)

    def audit(self) -> bool:
        """Whether each shard has all that was delivered to it. What one lacks is sent again."""
        confirmed = defaultdict[int, list["Argument"]](list)
        for source, reply in self._call(range(len(self._shards)), ("list_delivered",)).items():
            for target, last_id in reply.part(b"delivered"):
                confirmed[target] += source, last_id
        questions = {target: [("list_forgotten", *ids)] for target, ids in confirmed.items()}
        for target, reply in self._shards.call(questions).items():
            for source in reply.part(b"forgotten"):
                self._outcomes[source].append(("rewind", target))
        is_whole = not self._outcomes
        self._report(list(self._outcomes))
        return is_whole

    def _call(self, sources: Iterable[int], *operations: Operation) -> dict[int, Reply]:
        return self._shards.call({s: [*self._outcomes.pop(s, ()), *operations] for s in sources})

    def _report(self, sources: Iterable[int]) -> None:
        self._call(self._outcomes.keys() & sources)

    def _carry(self, sources: Iterable[int], take: Operation) -> set[int]:
        """Return the sources in which more is waiting."""
        waiting, by_target = set(), defaultdict[int, list[Parcel]](list)
        for source, reply in self._call(sources, take).items():
            if reply.part(b"has more"):
                waiting.add(source)
            for parcel in (Parcel(source, *each) for each in reply.parts(b"parcel")):
                by_target[parcel.target].append(parcel)
        for loads in zip_longest(*map(_loads, by_target.values()), fillvalue=()):
            for refused in self._deliver(list(chain(*loads))):
                self._go_back(refused)
                waiting.add(refused.source)
        return waiting

    def _deliver(self, parcels: list[Parcel], *, accepts_gap: bool = False) -> list[Parcel]:
        """Return those whose target lacks the message before them."""
        calls, accepted = defaultdict[int, list["Operation"]](list), set[tuple[int, int]]()
        for parcel in parcels:
            calls[parcel.target] += parcel.operations(accepts_gap=accepts_gap)
        for target, reply in self._shards.call(calls).items():
            added: dict[object, Any] = {op[1]: op[2] for op in calls[target] if op[0] == "add"}
            self.duplicates += ((key, added[key]) for key in reply.duplicates)
            self.known += reply.parts(b"known")
            accepted.update((source, target) for source, _ in reply.parts(b"known"))
        for parcel in (each for each in parcels if each.route in accepted):
            self._outcomes[parcel.source].append(("confirm", parcel.target, *parcel.last()))
        return [parcel for parcel in parcels if parcel.route not in accepted]

    def _go_back(self, refused: Parcel) -> None:
        if refused.after > refused.floor:
            self._outcomes[refused.source].append(("rewind", refused.target))
            return
        self._deliver([refused], accepts_gap=True)
        self._report([refused.source])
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

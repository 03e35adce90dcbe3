"""Which host may be asked now, and which of those has the best request."""

from __future__ import annotations

import heapq
import random
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")
#: Lower goes first.
Rank = tuple[float, ...]

_SLOW = 1.0  # seconds for one download


class SlotLimits(NamedTuple):
    concurrency: int
    delay: float = 0.0
    #: The delay varies at random by up to this share of itself.
    jitter: float = 0.0
    #: From robots.txt. A floor, so it does not vary.
    crawl_delay: float = 0.0


#: Until a host's first request gets through, its slot and robots.txt are unknown.
UNKNOWN = SlotLimits(concurrency=1)
UNLIMITED = SlotLimits(concurrency=1 << 30)


@dataclass(slots=True, eq=False)
class Host:
    name: str
    limits: SlotLimits
    active: int = 0
    #: Handed out, but not yet in the downloader: the delay counts from there.
    starting: int = 0
    last_start: float = float("-inf")
    luck: float = 0.0
    paused_until: float = float("-inf")
    is_slow: bool = True
    #: Its place in one of the heaps. Any other entry there with its name is stale.
    entry: tuple[Any, str] | None = None

    @property
    def gap(self) -> float:
        limits = self.limits
        return max(limits.delay * (1 + limits.jitter * self.luck), limits.crawl_delay)

    @property
    def is_stalling(self) -> bool:
        return self.is_slow and self.active > 0

    @property
    def is_busy(self) -> bool:
        return self.active >= self.limits.concurrency or bool(self.starting and self.gap > 0)


class Hosts:
    """A host with work is ready, waiting for a time, or busy until a download ends.

    Each operation takes O(log hosts), amortised.
    """

    def __init__(
        self,
        rank: Callable[[str], Rank | None],
        changed: set[str],
        *,
        slots: int = 0,
        polite: bool = True,
    ) -> None:
        self._rank = rank
        self.first_limits = UNKNOWN if polite else UNLIMITED
        self._slots_for_slow = slots // 2 or UNLIMITED.concurrency
        self._on_slow_hosts = 0
        #: Requests handed out, on all hosts.
        self.active = 0
        self._hosts: dict[str, Host] = {}
        self._ready: list[tuple[Rank, str]] = []
        self._waiting: list[tuple[float, str]] = []
        #: Hosts to look at again. Anyone may add to it.
        self.changed = changed
        #: Those that are busy, or have a request for this run, as of the last call to ``best``.
        self.in_use: set[str] = set()

    def best(self, now: float) -> tuple[Rank, str] | None:
        while self.changed:
            self._place(self.get(self.changed.pop()), now)
        while (due := self._first(self._waiting)) and due[0] <= now:
            self._place(self._hosts[due[1]], now)
        best = self._first(self._ready)
        if best is None or self._on_slow_hosts < self._slots_for_slow:
            return best
        # Slow hosts must not fill the downloader while others have work.
        passed = []
        while (other := self._first(self._ready)) and self._hosts[other[1]].is_stalling:
            passed.append(heapq.heappop(self._ready))
        for entry in passed:
            heapq.heappush(self._ready, entry)
        return other or best

    @property
    def next_ready(self) -> float | None:
        """When the first waiting host may be asked, as of the last call to ``best``."""
        first = self._first(self._waiting)
        return first[0] if first else None

    def waiting(self, count: int) -> dict[str, float]:
        """The hosts that must be left alone for longest, and until when."""
        current = (entry for entry in self._waiting if self._hosts[entry[1]].entry is entry)
        return {name: until for until, name in heapq.nlargest(count, current)}

    def take(self, name: str) -> None:
        """A request for the host has been handed out."""
        host = self.get(name)
        self.active += 1
        host.active += 1
        host.starting += 1
        self._on_slow_hosts += host.is_slow
        self.changed.add(name)

    def start(self, name: str, now: float, *, taken: bool) -> None:
        """A request has reached the downloader: one of ours, or one such as robots.txt."""
        host = self.get(name)
        host.starting -= taken
        host.last_start = now
        host.luck = random.uniform(-1, 1)
        self.changed.add(name)

    def release(self, name: str, seconds: float | None) -> None:
        """A download has ended, after some seconds or without ever starting."""
        host = self._hosts[name]
        self._on_slow_hosts -= host.is_slow * host.active
        self.active -= 1
        host.active -= 1
        host.starting -= seconds is None
        host.is_slow = seconds is not None and seconds > _SLOW
        self._on_slow_hosts += host.is_slow * host.active
        self.changed.add(name)

    def limit(self, name: str, limits: SlotLimits) -> None:
        host = self.get(name)
        if limits != host.limits or host.limits is UNKNOWN:
            host.limits = limits
            self.changed.add(name)

    def pause(self, name: str, until: float) -> None:
        host = self.get(name)
        host.paused_until = max(host.paused_until, until)
        self.changed.add(name)

    def get(self, name: str) -> Host:
        if name not in self._hosts:
            self._hosts[name] = Host(name, self.first_limits)
        return self._hosts[name]

    def _first(self, heap: list[tuple[T, str]]) -> tuple[T, str] | None:
        while heap and self._hosts[heap[0][1]].entry is not heap[0]:
            heapq.heappop(heap)
        return heap[0] if heap else None

    def _place(self, host: Host, now: float) -> None:
        self.in_use.add(host.name)
        if host.is_busy:
            host.entry = None
        elif (rank := self._rank(host.name)) is None:
            host.entry = None
            self.in_use.remove(host.name)
        elif (ready_at := max(host.last_start + host.gap, host.paused_until)) > now:
            self._push(self._waiting, host, (ready_at, host.name))
        else:
            self._push(self._ready, host, (rank, host.name))

    def _push(self, heap: list[tuple[T, str]], host: Host, entry: tuple[T, str]) -> None:
        if entry == host.entry:
            return
        host.entry = entry
        heapq.heappush(heap, entry)
        if len(heap) > 3 * len(self._hosts):
            heap[:] = [kept for kept in heap if self._hosts[kept[1]].entry is kept]
            heapq.heapify(heap)

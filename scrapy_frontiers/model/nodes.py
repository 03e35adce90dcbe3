"""The records that a backend keeps: a node for each request, and the finished pages."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scrapy_frontiers.model.pages import Values


class State(IntEnum):
    """The numbers are stored: never change them."""

    PENDING = 0
    DELAYED = 1  #: pending, but not before its due time
    DONE = 2
    FAILED = 3
    DROPPED = 4  #: known but not seen: another link to it may still be followed
    LEASED = 5
    WAITING = 6  #: fetched, but a request that it yielded exists only in memory
    STALE = 7  #: seen in an earlier pass of the change filter, and not yet in this one


QUEUED = frozenset({State.PENDING, State.DELAYED})
FINISHED = frozenset({State.DONE, State.FAILED})
UNSEEN = frozenset({None, State.DROPPED, State.STALE})
IN_FLIGHT = frozenset({State.LEASED, State.WAITING})
OPEN = QUEUED | UNSEEN

# Node.flags, also stored.
ROOT = 1  #: a start request, one injected with engine.crawl, or their redirect
UNFILTERED = 2  #: the spider set dont_filter
REDIRECTED = 4  #: the parent redirected here
UNSTORED = 8  #: the backend does not have its request
INJECTED = 16  #: a root with a random key, which the spider must inject again to have it again
REVISIT = 32  #: queued again from the backend, rather than yielded again
CONFIRMED = 64  #: a page of this pass has yielded it again or, with REVISIT, is unchanged
FIRST, LAST = 128, 256  #: a revisit's place in its queue, whatever its score
ADDED = 512  #: from ``scrapy frontier add``, which does not know the spider's own request for it
PARKED = 1024  #: a start request that waits for its turn among the links
RERUN = 2048  #: its items were lost, so the spider must see it even if it has not changed
EXEMPT = 4096  #: the user has brought it back, so no guard may drop it again
CHAIN = 8192  #: a step of the start chain, which runs even if another worker has just taken it
SAMPLE = 16384  #: the trap guard or the plan had set it aside, and an audit has brought it back
INFERRED = 32768  #: only its URL is known, so each visit works out the spider's request for it
#: These describe one stay in the queue.
QUEUE_FLAGS = REVISIT | CONFIRMED | FIRST | LAST | PARKED | RERUN


@dataclass(slots=True, eq=False)
class Node:
    """One request, and what is known about it."""

    key: int
    #: The key of the fingerprint. Requests that bypass the duplicate filter
    #: share it, and so are one page in the link graph.
    page: int
    url: str = ""
    host: str = ""
    state: State = State.PENDING
    flags: int = 0
    priority: int = 0
    score: float = 0.0
    #: Set by the backend, in order of admission. It breaks ties.
    order: int = 0
    depth: int = 0
    parent: int | None = None
    #: The strategy's merged offers; empty before the first.
    values: Values = ()
    features: bytes = b""
    #: When a delayed request may go, or a finished one should go again.
    due: float | None = None
    #: Why it failed or was dropped: see ``drops.Reason``.
    reason: str | None = None
    #: See ``changes.history``.
    history: bytes = b""


@dataclass(slots=True)
class PageRecord:
    """A finished page in the link graph."""

    key: int
    page: int
    parent: int | None
    #: The page keys of its links, as little-endian 64-bit integers.
    links: bytes
    redirected: bool = False
    relevance: float = 0.0
    new_items: int = 0
    reward: float | None = None
    #: What was known about the page before it was fetched, to learn from.
    values: Values = ()
    features: bytes = b""

    def is_relevant(self, threshold: float) -> bool:
        worth = self.relevance if self.reward is None else self.reward
        return worth > 0 and worth >= threshold

    @property
    def link_keys(self) -> tuple[int, ...]:
        return struct.unpack(f"<{len(self.links) // 8}q", self.links)

"""``DEPTH_LIMIT`` by each page's shortest way, in whatever order the ways are found."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import msgpack
from scrapy import Request
from scrapy.exceptions import NotConfigured

from scrapy_frontiers.context import Context, CrawlExtension
from scrapy_frontiers.engine.components import pass_deep_links
from scrapy_frontiers.errors import UnavailableError
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop, Reason, drop_of
from scrapy_frontiers.model.nodes import REVISIT, UNFILTERED, Node, PageRecord, State

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


class _Step(NamedTuple):
    """How a link's depth follows from its page's. The fields are stored by position."""

    key: int
    #: What to add to the page's depth, usually 1. If a spider lowers ``meta["depth"]`` to d, this
    #: is -1 - d.
    change: int

    def depth_below(self, depth: int) -> int:
        return depth + self.change if self.change >= 0 else -1 - self.change


class DepthLimit(CrawlExtension):
    """A link beyond the limit is kept as dropped, and released when a shorter way turns up.

    The metadata hold the least depth of each node, and the steps from each finished page.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._limit = pass_deep_links(context.crawler, self._mark)
        if not self._limit:
            raise NotConfigured
        self._metadata = self.frontier.metadata
        #: For the nodes in flight: the depth at which each was sent, and that of its links.
        self._sent_at: dict[Node, int] = {}
        self._links: defaultdict[Node, dict[int, int]] = defaultdict(dict)
        self._too_deep: defaultdict[Node, set[int]] = defaultdict(set)
        self._is_checked = not self.frontier.backend.shared

    def pass_began(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._metadata.delete(f"depth/{node.key}")

    def forgotten(self, node: Node) -> None:
        for name in ("depth", "steps"):
            self._metadata.delete(f"{name}/{node.key}")

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        if not node.flags & UNFILTERED and self.frontier.nodes.find(node.key):
            self._shorten({node.key: _depth(request)})

    def before_request(self, visit: Visit) -> bool:
        depth, least = _depth(visit.request), self._metadata.get(f"depth/{visit.node.key}")
        is_stored = visit.node.flags & REVISIT  # and so its own depth is of an earlier pass
        if least is not None and (is_stored or int(least) < depth):
            depth = visit.request.meta["depth"] = int(least)
        if is_stored and depth > self._limit:
            visit.outcome, visit.reason = State.DROPPED, Reason(Drop.DEPTH_LIMIT)
            self.frontier.env.dropped_late(visit.request, Drop.DEPTH_LIMIT)
            return False
        self._sent_at[visit.node] = depth
        return True

    def redirected(self, visit: Visit, key: int) -> None:
        self._links[visit.node][key] = self._sent_at[visit.node]

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        marked = request.meta.pop(meta.TOO_DEEP, None)
        self._links[visit.node][link.key] = marked or _depth(request)
        if marked:
            self._too_deep[visit.node].add(link.key)

    def holds(self, visit: Visit, link: DiscoveredLink) -> Drop | None:
        return Drop.DEPTH_LIMIT if link.key in self._too_deep.get(visit.node, ()) else None

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        node = visit.node
        sent_at, links = self._sent_at.pop(node, None), self._links.pop(node, {})
        self._too_deep.pop(node, None)
        if sent_at is None:
            return
        if visit.is_repeat:
            self._shorten(self._depths_below({node.key: sent_at}))
            return
        steps = [_Step(key, d - sent_at if d >= sent_at else -1 - d) for key, d in links.items()]
        self._metadata.set(f"steps/{node.key}", msgpack.encode(steps))
        # A shorter way may have turned up while it was in flight.
        depth = min(sent_at, int(self._metadata.get(f"depth/{node.key}") or sent_at))
        self._metadata.set(f"depth/{node.key}", b"%d" % depth)
        self._shorten({step.key: step.depth_below(depth) for step in steps})
        self._is_checked = not self.frontier.backend.shared

    def refill(self) -> bool:
        """Pass all depths on once more.

        In a fleet, a worker may have missed another's latest pages.
        """
        if self._is_checked or not self.frontier.nodes.counts[State.DROPPED]:
            return False
        changes = 0
        with suppress(UnavailableError):
            for pages in self.frontier.graph.scan():
                changes += self._shorten(self._depths_below(self._depths([p.key for p in pages])))
            for nodes in self.frontier.nodes.scan({State.DROPPED}):
                changes += self._release(self._depths([node.key for node in nodes]))
            self._is_checked = not changes
        return not self._is_checked

    def _mark(self, request: Request) -> None:
        request.meta[meta.TOO_DEEP] = _depth(request)

    def _shorten(self, offered: dict[int, int]) -> int:
        """Store each depth that is less than the known one, and pass it on to the links.

        Return how many.
        """
        count = 0
        while offered:
            known = self._depths(list(offered))
            shorter = {key: d for key, d in offered.items() if d < known.get(key, math.inf)}
            for key, depth in shorter.items():
                self._metadata.set(f"depth/{key}", b"%d" % depth)
            count += len(shorter)
            self._release(shorter)
            offered = self._depths_below({key: d for key, d in shorter.items() if key in known})
        return count

    def _depths(self, keys: list[int]) -> dict[int, int]:
        stored = self._metadata.get_many([f"depth/{key}" for key in keys])
        return {key: int(depth) for key, depth in zip(keys, stored, strict=True) if depth}

    def _depths_below(self, pages: dict[int, int]) -> dict[int, int]:
        below: dict[int, int] = {}
        stored = self._metadata.get_many([f"steps/{key}" for key in pages])
        for depth, steps in zip(pages.values(), stored, strict=True):
            for step in msgpack.decode(steps, type=list[_Step]) if steps else ():
                below[step.key] = min(step.depth_below(depth), below.get(step.key, sys.maxsize))
        return below

    def _release(self, depths: dict[int, int]) -> int:
        within = [key for key, depth in depths.items() if depth <= self._limit]
        held = [
            node
            for node in self.frontier.nodes.get(within).values()
            if drop_of(node) is Drop.DEPTH_LIMIT
        ]
        released = sum(map(self.frontier.admission.release, held))
        if released:
            self.context.stats["frontier/released/depth_limit"] += released
        return released


def _depth(request: Request) -> int:
    depth = request.meta.get("depth", 0)
    return max(int(depth), 0) if isinstance(depth, (int, float)) and math.isfinite(depth) else 0

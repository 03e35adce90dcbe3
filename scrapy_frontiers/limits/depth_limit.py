"""``DEPTH_LIMIT`` by each page's shortest way, in whatever order the ways are found."""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, NamedTuple

from msgspec import msgpack

from scrapy_frontiers.context import CrawlPart
from scrapy_frontiers.engine.components import pass_deep_links
from scrapy_frontiers.frontier.page_data import Column, Field
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop, drop_of
from scrapy_frontiers.model.hooks import Decision, PageHandler
from scrapy_frontiers.model.nodes import REVISIT, UNFILTERED, Node, PageRecord, State

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy import Request

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


_TOO_DEEP = Decision.hold(Drop.DEPTH_LIMIT)


class _Step(NamedTuple):
    """How a link's depth follows from its page's. The fields are stored by position."""

    key: int
    #: What to add to the page's depth, usually 1. If a spider lowers ``meta["depth"]`` to d, this
    #: is -1 - d.
    change: int

    def depth_below(self, depth: int) -> int:
        return depth + self.change if self.change >= 0 else -1 - self.change


_DEPTHS: Column[int] = Column(Field.DEPTH, int)
_STEPS: Column[list[_Step]] = Column(Field.STEPS, msgpack.Decoder(list[_Step]).decode)


class PageDepth(PageHandler):
    def __init__(self, depths: DepthLimit) -> None:
        self._depths = depths
        #: The depth at which the page is asked for, and that of each of its links.
        self._sent_at: int | None = None
        self._links: dict[int, int] = {}
        self._too_deep: set[int] = set()

    def skip(self, visit: Visit) -> Decision | None:
        depth, least = _depth(visit.request), self._depths.least(visit.node)
        is_stored = visit.node.flags & REVISIT  # and so its own depth is of an earlier pass
        if least is not None and (is_stored or least < depth):
            depth = least
        if is_stored and depth > self._depths.limit:
            return _TOO_DEEP
        self._sent_at = depth
        return None

    def sending(self, visit: Visit) -> None:
        if self._sent_at != _depth(visit.request):
            visit.request.meta["depth"] = self._sent_at

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        marked = request.meta.pop(meta.TOO_DEEP, None)
        self._links[link.key] = marked or _depth(request)
        if marked:
            self._too_deep.add(link.key)

    def redirected(self, visit: Visit, key: int) -> None:
        self._links[key] = self._sent_at or 0

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        return _TOO_DEEP if link.key in self._too_deep else None

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        if self._sent_at is not None:
            self._depths.note_page(
                visit.node, self._sent_at, None if visit.is_repeat else self._links
            )


class DepthLimit(CrawlPart):
    """A link beyond the limit is held, and released when a shorter way turns up.

    The job has the least depth of each node, and the steps from each finished page.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        #: 0 for none.
        self.limit = pass_deep_links(context.crawler, self._mark)
        self._metadata = self.frontier.metadata
        self._is_checked = not self.frontier.backend.shared

    def least(self, node: Node) -> int | None:
        return _DEPTHS.get(self._metadata, node.key)

    def forget(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            _DEPTHS.delete(self._metadata, node.key)

    def note_root(self, node: Node, request: Request) -> None:
        if not node.flags & UNFILTERED and self.frontier.nodes.find(node.key):
            self._shorten({node.key: _depth(request)})

    def note_page(self, node: Node, sent_at: int, links: dict[int, int] | None) -> None:
        """``links`` has the depth of each link, or is None if the stored ones stand."""
        if links is None:
            self._shorten(self._depths_below({node.key: sent_at}))
            return
        steps = [_Step(key, d - sent_at if d >= sent_at else -1 - d) for key, d in links.items()]
        _STEPS.set(self._metadata, node.key, steps)
        least = self.least(node)  # a shorter way may have turned up while it was in flight
        depth = sent_at if least is None else min(sent_at, least)
        self._metadata.lower(_DEPTHS.name(self._metadata, node.key), depth)
        self._shorten({step.key: step.depth_below(depth) for step in steps})
        self._is_checked = not self.frontier.backend.shared

    def check_again(self) -> bool:
        """Pass all depths on once more, and return whether that has changed anything.

        In a fleet, a worker may have missed another's latest pages.
        """
        if self._is_checked or not self.frontier.nodes.counts[State.DROPPED]:
            return False
        changes = 0
        for pages in self.frontier.graph.scan():
            changes += self._shorten(self._depths_below(self._depths([p.key for p in pages])))
        for nodes in self.frontier.skipped.scan({Drop.DEPTH_LIMIT}):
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
                self._metadata.lower(_DEPTHS.name(self._metadata, key), depth)
            count += len(shorter)
            self._release(shorter)
            offered = self._depths_below({key: d for key, d in shorter.items() if key in known})
        return count

    def _depths(self, keys: list[int]) -> dict[int, int]:
        stored = _DEPTHS.get_many(self._metadata, keys)
        return {key: d for key, d in zip(keys, stored, strict=True) if d is not None}

    def _depths_below(self, pages: dict[int, int]) -> dict[int, int]:
        below: dict[int, int] = {}
        stored = _STEPS.get_many(self._metadata, pages)
        for depth, steps in zip(pages.values(), stored, strict=True):
            for step in steps or ():
                below[step.key] = min(step.depth_below(depth), below.get(step.key, sys.maxsize))
        return below

    def _release(self, depths: dict[int, int]) -> int:
        within = [key for key, depth in depths.items() if depth <= self.limit]
        held = [
            node
            for node in self.frontier.nodes.get(within).values()
            if drop_of(node) is Drop.DEPTH_LIMIT
        ]
        released = sum(map(self.frontier.skipped.release, held))
        if released:
            self.context.stats["frontier/released/depth_limit"] += released
        return released


def _depth(request: Request) -> int:
    depth = request.meta.get("depth", 0)
    return max(int(depth), 0) if isinstance(depth, (int, float)) and math.isfinite(depth) else 0

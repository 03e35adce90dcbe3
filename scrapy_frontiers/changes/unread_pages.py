"""The pages that have not shown what they hold in this pass, and what that leaves in doubt."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.endings import Ending
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.model.answers import has_answered
from scrapy_frontiers.model.nodes import (
    CONFIRMED,
    EXEMPT,
    FINISHED,
    REVISIT,
    ROOT,
    UNFILTERED,
    Node,
    State,
)
from scrapy_frontiers.patterns.outlines import outline

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.frontier.frontier import Frontier

LOST_LINKS = "has lost its links"
_LONGEST_CHAIN = 5  # redirects


class UnreadPages:
    def __init__(self, frontier: Frontier, began: float) -> None:
        self._frontier, self._began = frontier, began
        #: By key, what is wrong with each.
        self.reasons: dict[int, str] = {}
        #: Those that list something.
        self.listings: list[Node] = []
        #: By key, the pages that one of them used to lead to, and that nothing else links to.
        self.hidden: dict[int, str] = {}
        self._pages: dict[Node, History] = {}
        self._parents: set[int | None] = set()
        #: By their last parent, the keys of the unlinked pages, and whether each had items.
        self._orphans: defaultdict[int | None, dict[int, bool]] = defaultdict(dict)
        self._paths: set[object] = set()
        self._start_pages: set[int] = set()

    def find(self) -> Iterator[None]:
        """In steps."""
        scan = self._frontier.nodes.scan
        waiting = () if self._frontier.config.continuous else (State.PENDING,)
        for nodes in scan({*FINISHED, *waiting, State.STALE}):
            self._start_pages.update(node.page for node in nodes if node.parent is None)
            for node in nodes:
                if reason := self._why_unread(node, history := History.unpack(node.history)):
                    self.reasons[node.key], self._pages[node] = reason, history
            yield
        self._excuse_moves()

    def excuse_empty(self, keys: Iterable[int]) -> None:
        """These pages may well have lost their links."""
        for key in keys:
            if self.reasons.get(key) == LOST_LINKS:
                del self.reasons[key]

    def trace(self) -> Iterator[None]:
        """In steps, find what the pages list and hide."""
        self._pages = {node: own for node, own in self._pages.items() if node.key in self.reasons}
        for nodes in self._frontier.nodes.scan({*FINISHED, State.STALE}) if self._pages else ():
            for node in nodes:
                self._note_relatives(node)
            yield
        for node, history in self._pages.items():
            if self._is_listing(node, history):
                self.listings.append(node)
            if _is_sitemap(node) or not self._is_orphan(node):
                self._hide_below(node)

    def _why_unread(self, node: Node, history: History) -> str:
        if node.state is State.STALE:
            return "is no longer named" if _is_sitemap(node) else ""
        if _has_failed(node, history):
            return "has failed" if node.state is State.FAILED else "was not reached"
        if history.ending is Ending.MISSING:
            return "has no end tag"
        if history.is_diverted:
            return "redirects to a shared page"
        return LOST_LINKS if history.has_lost_links and history.visited >= self._began else ""

    def _excuse_moves(self) -> None:
        """A redirect to a page of its own, with items or rows, is a move."""
        graph = self._frontier.graph
        records = {n: graph.get(n.key) for n, history in self._pages.items() if history.is_diverted}
        uses = Counter(record.links for record in records.values() if record)
        for node, record in records.items():
            if record and uses[record.links] == 1 and self._has_moved(node):
                del self.reasons[node.key]

    def _has_moved(self, node: Node) -> bool:
        for _ in range(_LONGEST_CHAIN):
            if (record := self._frontier.graph.get(node.key)) is None or not record.redirected:
                return bool(History.unpack(node.history).items) or self._links_to_records(node)
            target = self._frontier.nodes.find(record.link_keys[0])
            if target is None or target.parent != node.key or target.page in self._start_pages:
                break
            node = target
        return False

    def _note_relatives(self, node: Node) -> None:
        items = History.unpack(node.history).items
        self._parents.add(node.parent)
        if self._is_orphan(node):
            self._orphans[node.parent][node.key] = bool(items)
        if items != 1 and node.key not in self.reasons:
            self._paths.add(outline(node.url)[:2])

    def _is_orphan(self, node: Node) -> bool:
        """No page of this pass has led to it."""
        is_replayed = node.flags & (REVISIT | CONFIRMED) == REVISIT
        return node.state is State.STALE or (is_replayed and not self._frontier.config.continuous)

    def _is_listing(self, node: Node, history: History) -> bool:
        if _is_sitemap(node):
            return node.state is not State.STALE
        if _has_failed(node, history) and not history.checksum:  # it may be a listing's new page
            return history.failures <= 1 and outline(node.url)[:2] in self._paths
        if history.is_diverted and history.items is None:  # so may this
            return history.has_lost_links and outline(node.url)[:2] in self._paths
        if _has_failed(node, history) or history.ending is Ending.MISSING:
            if history.items:
                return history.items > 1
            return node.key in self._parents or self._links_to_records(node)
        # Links that are lost a second time are believed.
        orphans = self._orphans.get(node.key, {}) if history.has_lost_links else {}
        has_led_on = any(orphans.values()) or not self._parents.isdisjoint(orphans)
        return has_led_on and not self._is_orphan(node)

    def _links_to_records(self, node: Node) -> bool:
        record = self._frontier.graph.get(node.key)
        links = self._frontier.nodes.get(record.link_keys).values() if record else ()
        return sum(bool(History.unpack(link.history).items) for link in links) > 1

    def _hide_below(self, node: Node) -> None:
        parents = [node.key]
        while parents:
            for key in self._orphans.get(parents.pop(), ()):
                if key not in self.hidden:
                    self.hidden[key] = f"{node.url} {self.reasons[node.key]}"
                    parents.append(key)


def _has_failed(node: Node, history: History) -> bool:
    is_dead_link = not history.checksum and has_answered(node)
    is_failure = node.state is State.FAILED and not (history.is_retired or is_dead_link)
    return is_failure or node.state is State.PENDING


def _is_sitemap(node: Node) -> bool:
    return node.flags & (ROOT | EXEMPT | UNFILTERED) == ROOT | EXEMPT | UNFILTERED

"""Whether a pass has sound evidence that the items which left a page are gone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.items.records import Doubt, PageItems
from scrapy_frontiers.model.nodes import ROOT, Node, State
from scrapy_frontiers.patterns.outlines import outline

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from scrapy_frontiers.frontier.frontier import Frontier


class Doubts:
    def __init__(self, frontier: Frontier, *, is_split: bool) -> None:
        """``is_split`` says that the pass took several runs, between which listings may shift."""
        self._frontier, self._is_split = frontier, is_split
        #: The hosts on which a listing with items has failed, or was not reached.
        self._unread: set[str] = set()
        #: The paths of other pages that were not read. Any of them may be a new page of a listing.
        self._unknown: set[tuple[object, ...]] = set()
        #: The hosts on which a listing has just lost all its items.
        self._emptied: set[str] = set()
        self._linked: set[int] = set()

    def note(self, node: Node, page: PageItems) -> None:
        is_waiting = node.state is State.PENDING and not self._frontier.config.continuous
        if _has_failed(node) or is_waiting:
            self._unknown.add(outline(node.url)[:2])
            if len(page.digests) > 1:
                self._unread.add(node.host)

    def find_links_to(self, leaving: Mapping[Node, PageItems]) -> Iterator[None]:
        """In steps. Note which of the emptied pages are still linked."""
        emptied = {node for node, page in leaving.items() if _is_newly_emptied(page)}
        wanted = {node.page for node in emptied}
        for records in self._frontier.graph.scan() if wanted else ():
            for record in records:
                self._linked |= wanted.intersection(record.link_keys) - {record.page}
                # It may only seem unlinked, if the pages that link to it were emptied too.
                if record.redirected:
                    self._linked |= wanted & {record.page}
            yield
        for node in emptied:
            if node.flags & ROOT:
                self._linked.add(node.page)
            if node.page in self._linked and Doubt.LISTING in leaving[node].doubt:
                self._emptied.add(node.host)

    def must_wait(self, node: Node, page: PageItems) -> bool:
        if self._frontier.config.confirm_removals:
            return False
        is_unread = Doubt.EMPTIED in page.doubt and _has_failed(node)
        if is_unread or (_is_newly_emptied(page) and node.page in self._linked):
            return True
        if Doubt.LISTING not in page.doubt:
            return False
        is_unsure = (
            self._is_split or node.host in self._emptied or outline(node.url)[:2] in self._unknown
        )
        return node.host in self._unread or (is_unsure and Doubt.WAITED not in page.doubt)


def _has_failed(node: Node) -> bool:
    return node.state is State.FAILED and not History.unpack(node.history).is_retired


def _is_newly_emptied(page: PageItems) -> bool:
    return Doubt.EMPTIED in page.doubt and Doubt.WAITED not in page.doubt

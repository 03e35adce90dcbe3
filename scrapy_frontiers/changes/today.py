"""Which pages a pass has reached, and which ones those link to."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
import numpy as np
from msgspec import msgpack

from scrapy_frontiers.changes.history import History
from scrapy_frontiers.model.nodes import CONFIRMED, FINISHED, REDIRECTED, UNFILTERED, Node
from scrapy_frontiers.model.visits import MAX_LINKS

if TYPE_CHECKING:
    from collections.abc import Container, Iterable

    from numpy.typing import NDArray

    from scrapy_frontiers.frontier.backend import Metadata
    from scrapy_frontiers.frontier.frontier import Frontier

    Keys = NDArray[np.int64]


class Pass(msgspec.Struct):
    """The fields are stored by name."""

    number: int = 0
    #: When each of its runs began.
    runs: list[float] = []

    @classmethod
    def read(cls, metadata: Metadata) -> Pass:
        stored = metadata.get("this pass")
        return msgpack.decode(stored, type=cls) if stored else cls()

    def write(self, metadata: Metadata) -> None:
        metadata.set("this pass", msgpack.encode(self))


class Links:
    """The links of this pass's finished pages, except the ``ignored`` ones and their redirects.

    Each takes 8 bytes.
    """

    def __init__(self, frontier: Frontier, ignored: Container[int] = ()) -> None:
        self._frontier = frontier
        done: list[Keys] = [np.array([], np.int64)]
        for nodes in frontier.nodes.scan(FINISHED):
            keys = [
                n.key
                for n in nodes
                if n.key not in ignored and not (n.flags & REDIRECTED and n.parent in ignored)
            ]
            done.append(np.array(keys, np.int64))
        self._done = np.sort(np.concatenate(done))
        #: Pages with more links than the graph holds.
        self._wide: set[int] = set()
        found: tuple[list[Keys], list[Keys]] = [done[0]], [done[0]]
        for records in frontier.graph.scan():
            is_done = _among(self._done, (record.key for record in records))
            own = [record for record, is_own in zip(records, is_done, strict=True) if is_own]
            self._wide.update(record.key for record in own if len(record.links) >= 8 * MAX_LINKS)
            for has_items, parts in enumerate(found):
                packed = b"".join(r.links for r in own if bool(r.new_items) == has_items)
                parts.append(np.unique(np.frombuffer(packed, "<i8")))
        self._of_listings, self._of_items = (np.unique(np.concatenate(parts)) for parts in found)

    def among(self, nodes: list[Node]) -> dict[Node, bool]:
        """The nodes that are linked.

        The value is True if only pages with items link to the node.
        """
        pages = [node.page for node in nodes]
        found = {}
        for node, by_listing, by_items in zip(
            nodes, _among(self._of_listings, pages), _among(self._of_items, pages), strict=True
        ):
            is_linked = self._is_child(node) if node.flags & UNFILTERED else by_listing or by_items
            if is_linked or node.parent in self._wide or node.flags & CONFIRMED:
                found[node] = bool(by_items and not by_listing)
        return found

    def _is_child(self, node: Node) -> bool:
        """A ``dont_filter`` request belongs to the one page that has yielded it."""
        frontier = self._frontier
        if node.parent is None or not _among(self._done, [node.parent])[0]:
            return False
        parent = frontier.nodes.find(node.parent)
        history = History.unpack(parent.history if parent else b"")
        return node.key in history.all_unfiltered_links(node.parent, frontier.metadata)


def _among(ordered: Keys, keys: Iterable[int]) -> NDArray[np.bool_]:
    wanted = np.fromiter(keys, np.int64)
    if not len(ordered):
        return np.zeros(len(wanted), bool)
    found: NDArray[np.bool_] = (
        ordered[np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)] == wanted
    )
    return found

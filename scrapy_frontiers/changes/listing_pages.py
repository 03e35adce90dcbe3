"""Put together the listings that a pass has read, from the job's pages."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scrapy_frontiers.changes import paging
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.listings import Listing, unpack
from scrapy_frontiers.items.records import ItemRecords
from scrapy_frontiers.model.nodes import FINISHED, REDIRECTED, Node

if TYPE_CHECKING:
    from collections.abc import Container

    from scrapy_frontiers.frontier.frontier import Frontier
    from scrapy_frontiers.site_stats.hashes import Hashes


class _Page(NamedTuple):
    key: int
    url: str
    parent: int | None
    depth: int
    total: int | None
    #: The identities of its keyed items. A page without items lists its links instead.
    items: bytes | None


def todays_listings(frontier: Frontier, known: Container[int]) -> list[Listing]:
    """``known`` are the keys of the pages that earlier listings had."""
    pages, records = _scan(frontier, known)
    groups: defaultdict[str, list[_Page]] = defaultdict(list)
    names = _names(pages)
    for page in pages.values():
        groups[names[page.key]].append(page)
    listings = []
    for name, group in groups.items():
        _put_in_order(group)
        rows = {page.key: _rows(frontier, page, records) for page in group}
        is_a_record = len(group) == 1 and bool(group[0].items)
        has_several = len(b"".join(rows.values())) > 8
        if (has_several and not is_a_record) or any(key in known for key in rows):
            totals = {page.total for page in group if page.total is not None and rows[page.key]}
            listings.append(Listing(name, rows, totals))
    return listings


def _scan(frontier: Frontier, known: Container[int]) -> tuple[dict[int, _Page], Hashes]:
    """The pages that may list something, and the sorted keys of those with items."""
    store, pages = ItemRecords(frontier.metadata), {}
    with_items: list[int] = []
    #: Pages with one item, and their parents. A listing's last page may be among them.
    singles: list[tuple[int, int]] = []

    def add(nodes: list[Node]) -> None:
        for node, keyed in zip(nodes, store.pages([node.key for node in nodes]), strict=True):
            history = History.unpack(node.history)
            items = unpack(keyed.packed)[::2].tobytes() if history.items else None
            pages[node.key] = _Page(
                node.key, node.url, node.parent, node.depth, history.total, items
            )

    for nodes in frontier.nodes.scan(FINISHED):
        candidates = []
        for node in nodes:
            if items := History.unpack(node.history).items:
                with_items.append(node.page)
                if node.flags & REDIRECTED and node.parent is not None:
                    with_items.append(node.parent)
            if items != 1 or node.key in known or paging.is_numbered(node.url):
                candidates.append(node)
            elif node.parent is not None:
                singles.append((node.key, node.parent))
        add(candidates)
    lasts = frontier.nodes.get(
        [k for k, parent in singles if parent in pages and pages[parent].items]
    )
    add([n for n in lasts.values() if paging.is_next(pages[n.parent or 0].url, n.url)])
    return pages, np.unique(np.array(with_items, np.int64).view(np.uint64))


def _names(pages: dict[int, _Page]) -> dict[int, str]:
    """The name of each page's listing."""
    names: dict[int, str] = {}
    uses = Counter(page.url for page in pages.values())
    for page in sorted(pages.values(), key=lambda page: page.depth):
        parent = pages.get(page.parent or 0)
        is_by_url = uses[page.url] == 1 and paging.is_numbered(page.url)
        if parent and parent.key in names and not is_by_url and _follows(parent, page):
            names[page.key] = names[parent.key]
        else:  # requests for one URL differ in their bodies
            names[page.key] = paging.listing_of(page.url) + f" {page.key}" * (uses[page.url] > 1)
    return names


def _follows(parent: _Page, page: _Page) -> bool:
    return (bool(parent.items) or not page.items) and paging.is_next(parent.url, page.url)


def _put_in_order(group: list[_Page]) -> None:
    """A cursor may count down, so a chain of pages keeps its own order."""
    is_chain = len({page.depth for page in group}) == len(group)
    group.sort(key=lambda page: [page.depth] if is_chain else [*paging.numbers_in(page.url)])


def _rows(frontier: Frontier, page: _Page, records: Hashes) -> bytes:
    if page.items is not None:
        return page.items
    last = frontier.graph.get(page.key)
    if last is None or last.redirected or not len(records):
        return b""
    links = unpack(last.links)
    found = records[np.minimum(np.searchsorted(records, links), len(records) - 1)] == links
    return bytes(links[found])

"""Finished pages in a dict, in the order of their last visits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.frontier.backend import BATCH, LinkGraph

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy_frontiers.model.nodes import PageRecord


class MemoryGraph(LinkGraph):
    def __init__(self) -> None:
        self._pages: dict[int, PageRecord] = {}

    def add(self, page: PageRecord) -> None:
        self._pages.pop(page.key, None)
        self._pages[page.key] = page

    def remove(self, key: int) -> None:
        self._pages.pop(key, None)

    def get(self, key: int) -> PageRecord | None:
        return self._pages.get(key)

    def scan(self, last: int | None = None) -> Iterator[list[PageRecord]]:
        pages = list(self._pages.values())
        first = 0 if last is None else max(0, len(pages) - last)
        for start in range(first, len(pages), BATCH):
            yield pages[start : start + BATCH]

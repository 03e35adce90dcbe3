"""How a crawl rides out an outage of its store: work that it interrupts is left for later."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from scrapy_frontiers.errors import UnavailableError

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy_frontiers.frontier.backend import Metadata

T = TypeVar("T")
U = TypeVar("U")


def attempt(step: Callable[[], T], *, otherwise: U) -> T | U:
    """Run a step that needs the store. If that is away, the step ends where it is."""
    try:
        return step()
    except UnavailableError:
        return otherwise


class Lookups:
    """A lookup finds nothing while the store is away. This tells whether one has since it began."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata, self._misses = metadata, metadata.misses

    @property
    def have_missed(self) -> bool:
        return self._metadata.misses > self._misses

    def check(self) -> None:
        if self.have_missed:
            raise UnavailableError("The store was away during a lookup.")

"""What the frontier asks of, and tells, whoever drives it."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.drops import Drop
    from scrapy_frontiers.model.hooks import Decision
    from scrapy_frontiers.model.nodes import Node


class Environment:
    """As it stands it serves a frontier that no engine drives, as in a replay."""

    def host_of(self, request: Request) -> str:
        return _host(request.url)

    def due_of(self, request: Request) -> float | None:
        return None

    def admitted(self, *, stored: bool) -> None:
        """A request has joined the queue."""

    def replaced(self, node: Node, request: Request | None) -> None:
        """A node that is not queued is about to give way to one with this request, or to none."""

    def note_decision(self, request: Request, decision: Decision) -> None:
        """A feature has decided something other than a drop."""

    def note_drop(self, request: Request, drop: Drop) -> None:
        """Count it, and log the first of its rule."""

    def dropped_late(self, request: Request, drop: Drop, *, was_admitted: bool = False) -> None:
        """A request that was accepted when it was found has been dropped after all."""


@lru_cache(100_000)
def _host(url: str) -> str:
    return urlsplit(url).hostname or ""

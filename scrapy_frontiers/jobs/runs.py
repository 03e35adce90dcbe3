"""Remember how the last run of a job ended, so that the next can repair its feeds."""

from __future__ import annotations

import socket
from pathlib import Path
from typing import TYPE_CHECKING

from w3lib.url import file_uri_to_path

from scrapy_frontiers.model.keys import digest

if TYPE_CHECKING:
    from scrapy_frontiers.context import Context


class LastRun:
    """A fleet keeps one for each machine and set of feeds, which a restarted worker finds again."""

    def __init__(self, context: Context) -> None:
        backend = context.frontier.backend
        self._metadata = backend.metadata
        paths = sorted(local_path(str(uri)) for uri in context.crawler.settings.getdict("FEEDS"))
        self._suffix = f"/{digest(socket.gethostname(), *paths)[:12]}" if backend.shared else ""
        #: The finish reason, empty while a run is under way, or None before the first.
        self.last_ending = self.get("ending")

    @property
    def was_killed(self) -> bool:
        return self.last_ending == b""

    def name(self, name: str) -> str:
        return name + self._suffix

    def get(self, name: str) -> bytes | None:
        return self._metadata.get(self.name(name))

    def set(self, name: str, value: bytes) -> None:
        self._metadata.set(self.name(name), value)


def local_path(uri: str) -> str:
    return str(Path(file_uri_to_path(uri) if uri.startswith("file:") else uri).resolve())

"""Entries whose reader is gone, with its worker or from the settings, go to one in its place."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from scrapy_frontiers.items.bookmarks import Bookmark, read_bookmarks
from scrapy_frontiers.items.line_files import written_part

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.items.reader import Reader

logger = logging.getLogger(__name__)

_MOVED_AT_ONCE = 500


def adopt_orphans(backend: Backend, readers: Sequence[Reader]) -> None:
    logs = backend.logs
    for log, bookmark in _orphans(backend, readers):
        if (heir := _heir(log, bookmark, readers)) is None or not logs.lock(log):
            continue
        position, count = _delivered(bookmark), 0
        while entries := logs.read(log, position, _MOVED_AT_ONCE):
            for entry in entries:
                logs.append([heir.log], entry.data)
            position, count = entries[-1].number, count + len(entries)
            logs.trim(log, position)
            if backend.shared:  # keeps the batch small
                backend.commit()
        logs.unlock(log)
        if count:
            logger.warning(
                "%d items that %s has not had go to %s.", count, bookmark.label, heir.label
            )


def warn_of_orphans(backend: Backend, readers: Sequence[Reader]) -> None:
    for _, bookmark in _orphans(backend, readers):
        logger.warning("The job keeps items for %s, which this run does not name.", bookmark.label)


def _orphans(backend: Backend, readers: Sequence[Reader]) -> Iterator[tuple[str, Bookmark]]:
    own, living = {reader.log for reader in readers}, backend.living_workers()
    for log, bookmark in read_bookmarks(backend.logs).items():
        is_attended = log in own or any(name in living for name in bookmark.workers)
        if bookmark.siblings and not is_attended and backend.logs.last(log) > _delivered(bookmark):
            yield log, bookmark


def _heir(log: str, bookmark: Bookmark, readers: Sequence[Reader]) -> Reader | None:
    """A sibling has had the items already. The new readers stand for the missing ones, in order."""
    alike = {reader.log: reader for reader in readers if log.startswith(reader.kind)}
    missing = [name for name in bookmark.siblings if name not in alike]
    new = [reader for name, reader in alike.items() if name not in bookmark.siblings]
    return dict(zip(missing, new, strict=False)).get(log)


def _delivered(bookmark: Bookmark) -> int:
    lines = bookmark.lines
    return lines.end if lines.chunk and written_part(lines) == lines.chunk else bookmark.position

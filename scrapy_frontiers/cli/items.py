"""A job's keyed items: the current ones, the history of one, and the changes of a period."""

from __future__ import annotations

import json
import sys
from typing import IO, TYPE_CHECKING, Any

from scrapy_frontiers.cli.terminal import warn
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.items.history import History, as_date
from scrapy_frontiers.items.records import PLAIN, ItemRecords

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.cli.jobs import StoredJob


class Catalogue:
    """The site's current items, as the pipelines left them."""

    def __init__(self, job: StoredJob) -> None:
        self._records = _records(job)
        #: Of the latest reading: the items, and those that an earlier release has not kept.
        self.count = self.missing = 0

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self.count = self.missing = 0
        for record in self._records:
            if record.key and not record.is_dropped:
                if not record.exported:
                    self.missing += 1
                elif isinstance(item := json.loads(record.exported), dict):
                    self.count += 1
                    yield item

    def check_complete(self) -> None:
        if self.missing:
            raise FrontierError(
                f"{self.missing:,} of {self.count + self.missing:,} items are missing, since an "
                "earlier release has stored them without their values. Run the crawl once with "
                "-s FRONTIER_FULL_PASS=True."
            )


def history(job: StoredJob, words: Sequence[str]) -> list[dict[str, Any]]:
    """Each value of the item, the oldest first. It is None while the item was gone."""
    records = _records(job)
    names = job.config.item_key
    if len(words) != len(names):
        raise FrontierError(f"Give one value for each field of the key: {', '.join(names)}.")
    wanted = [word.removeprefix(f"{name}=") for name, word in zip(names, words, strict=True)]

    def matches(key: bytes) -> bool:
        return bool(key) and list(map(_as_typed, json.loads(key).values())) == wanted

    rows: list[dict[str, Any]] = []
    for change in (change for change in History(job.backend) if matches(change.key)):
        if not rows and change.kind != "new":  # its own change has been forgotten
            rows.append(_row(change.before_since, change.exported_before or change.before))
        rows.append(_row(change.time, change.exported, change.kind))
    if not rows:
        rows = [_row(r.since, r.exported or r.values) for r in records if matches(r.key)]
    if not rows:
        raise FrontierError(f"The job has no item with {', '.join(names)} = {', '.join(wanted)}.")
    return rows


def write_changes(job: StoredJob, since: float, until: float, file: IO[bytes]) -> int:
    _records(job)
    changes, count = History(job.backend), 0
    if since < changes.beginning:
        warn(f"The job has forgotten the changes before {as_date(changes.beginning)}.")
    is_terminal = file is sys.stdout.buffer and sys.stdout.isatty()
    for change in changes:
        if since <= change.time < until:
            file.write(_escaped(change.line()) if is_terminal else change.line())
            count += 1
    return count


def _records(job: StoredJob) -> ItemRecords:
    if not job.config.item_key:
        raise FrontierError(
            "The job keeps its items only if it has an item key. Crawl with one, as in "
            "-s FRONTIER_ITEM_KEY=url."
        )
    revisited = ItemRecords(job.backend.metadata)
    has_any = next(iter(revisited), None) is not None
    return revisited if has_any or job.about.revisits else ItemRecords(job.backend.metadata, PLAIN)


def _row(since: float, item: bytes, kind: str | None = None) -> dict[str, Any]:
    return {
        "since": as_date(since) if since else None,
        "change": kind,
        "item": json.loads(item) if item else None,
    }


def _as_typed(value: object) -> str:
    if isinstance(value, list) and len(value) == 1:  # as an item loader leaves it
        value = value[0]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _escaped(line: bytes) -> bytes:
    """The same JSON, without the characters that would steer a terminal."""
    text = "".join(
        c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in line.decode()
    )
    return text.encode()

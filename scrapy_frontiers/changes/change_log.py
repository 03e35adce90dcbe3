"""Report each change of an item: in ``FRONTIER_CHANGES_FILE``, by a signal and in the stats."""

from __future__ import annotations

import json
import os
import secrets
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import msgpack
from scrapy.utils.misc import load_object
from scrapy.utils.serialize import ScrapyJSONEncoder

from scrapy_frontiers import signals
from scrapy_frontiers.engine.components import has_receivers
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.jobs.job_folders import fill_placeholders
from scrapy_frontiers.jobs.runs import local_path
from scrapy_frontiers.model.arguments import as_text, spelled_out

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.items.records import ItemRecords

KINDS = "new", "changed", "removed"
_OUTBOX = "outbox"
_BLOCK = 1 << 16


class Change(NamedTuple):
    """The fields are stored by position. ``key`` and the items are JSON, or empty for none."""

    kind: str
    key: bytes
    item: bytes
    before: bytes
    exported: bytes
    #: Of the item's record. The digest is 0 for a removal.
    identity: int
    digest: int

    def line(self) -> bytes:
        parts = self.kind.encode(), *(part or b"null" for part in self[1:5])
        return b'{"change": "%s", "key": %s, "item": %s, "before": %s, "exported": %s}\n' % parts


class _Encoder(ScrapyJSONEncoder):
    def default(self, o: Any) -> Any:
        if isinstance(o, (set, frozenset)):
            return sorted(o, key=spelled_out)
        try:
            return super().default(o)
        except TypeError:
            return as_text(o)


_encode = _Encoder(ensure_ascii=False, skipkeys=True).encode


def as_json(value: object) -> bytes:
    text = _encode(value)
    if "NaN" in text or "Infinity" in text:  # JSON has neither
        text = _encode(json.loads(text, parse_constant=lambda name: None))
    return text.encode(errors="backslashreplace")


class ChangeLog:
    """A change is first committed with its page, and only then written to the file.

    A line that was written sooner could outlast a kill that made the job forget its page.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._path, self._metadata = _path(context), context.frontier.metadata
        self._open: dict[str, Sequence[Change]] = {}
        self._committed: dict[str, Sequence[Change]] = {}
        context.stats.update({f"frontier/item_changes/{kind}": 0 for kind in KINDS})
        if self._path is not None:
            with self._writing():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                _remove_torn_line(self._path)

    @cached_property
    def has_readers(self) -> bool:
        """Whether a file or a signal's handler wants the changes.

        If not, no values of items are kept.
        """
        return self._path is not None or has_receivers(self._context.crawler, signals.item_changed)

    def report(self, changes: Sequence[Change]) -> None:
        context = self._context
        if self._path is not None and changes:
            self._open[name := secrets.token_hex(6)] = changes
            self._metadata.set(f"{_OUTBOX}/{name}", msgpack.encode(changes))
            self._metadata.increment(_OUTBOX, name)
            if not context.frontier.backend.durable:  # it has no commits to wait for
                self.committed()
        for change in changes:
            context.stats[f"frontier/item_changes/{change.kind}"] += 1
            if self.has_readers:
                context.crawler.signals.send_catch_log(
                    signals.item_changed, spider=context.spider, **json.loads(change.line())
                )

    def committed(self) -> None:
        self._committed |= self._open
        self._open = {}
        self.write()

    def write(self) -> None:
        """Write the lines whose commit has reached the store."""
        if self._committed and self._context.frontier.backend.is_committed:
            self._append(self._committed)
            self._committed = {}

    def recover(self, records: ItemRecords) -> None:
        """Write what a killed process has committed, unless a later line has overtaken it."""
        left = {}
        for name in +self._metadata.counters(_OUTBOX) if self._path is not None else ():
            packed = self._metadata.get(f"{_OUTBOX}/{name}")
            changes = msgpack.decode(packed, type=list[Change]) if packed else []
            now = (r.digest if r else 0 for r in records.items([c.identity for c in changes]))
            left[name] = [c for c, digest in zip(changes, now, strict=True) if c.digest == digest]
        if left:
            self._append(left)

    def _append(self, outbox: Mapping[str, Sequence[Change]]) -> None:
        assert self._path is not None
        with self._writing(), self._path.open("ab") as file:  # one write, so workers can share it
            file.write(b"".join(change.line() for part in outbox.values() for change in part))
        for name in outbox:
            self._metadata.delete(f"{_OUTBOX}/{name}")
            self._metadata.increment(_OUTBOX, name, -1)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FrontierError(
                f"Cannot write FRONTIER_CHANGES_FILE, {self._path}: {error.strerror}. "
                f"{self._context.remedy}"
            ) from None


def _path(context: Context) -> Path | None:
    if (template := context.config.changes_file) is None:
        return None
    now = datetime.now(timezone.utc)
    values = {
        "time": now.replace(microsecond=0).isoformat().replace(":", "-"),
        "batch_time": now.isoformat().replace(":", "-"),
        "batch_id": 1,
    }
    if function := context.crawler.settings["FEED_URI_PARAMS"]:
        values = load_object(function)(values, context.spider) or values
    name = fill_placeholders("FRONTIER_CHANGES_FILE", template, context.spider, **values)
    return Path(local_path(os.path.expanduser(name)))


def _remove_torn_line(path: Path) -> None:
    """It is still in the job, and will be written again."""
    with path.open("a+b") as file:
        size = end = file.tell()
        while end:
            start = file.seek(max(end - _BLOCK, 0))
            whole = file.read(end - start).rfind(b"\n") + 1
            end = start + whole
            if whole:
                break
        if end < size:
            file.seek(end)
            is_torn = b'{"change": '.startswith(file.read(11))
            if is_torn:
                file.truncate(end)
            else:
                file.write(b"\n")

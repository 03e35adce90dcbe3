"""Report each change of an item: in ``FRONTIER_CHANGES_FILE``, by a signal and in the stats."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydispatch.dispatcher import getAllReceivers
from scrapy.utils.misc import load_object
from scrapy.utils.serialize import ScrapyJSONEncoder

from scrapy_frontiers import signals
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.extensions.job.job_folders import fill_placeholders
from scrapy_frontiers.extensions.job.runs import local_path

if TYPE_CHECKING:
    from scrapy_frontiers.extensions.context import Context

KINDS = "new", "changed", "removed"
_BLOCK = 1 << 16


class Change(NamedTuple):
    """All but the kind are JSON. ``item`` and ``before`` are empty where there is none."""

    kind: str
    key: bytes
    item: bytes
    before: bytes

    def line(self) -> bytes:
        parts = self.kind.encode(), self.key, self.item or b"null", self.before or b"null"
        return b'{"change": "%s", "key": %s, "item": %s, "before": %s}\n' % parts


class _Encoder(ScrapyJSONEncoder):
    def default(self, o: Any) -> Any:
        try:
            return super().default(o)
        except TypeError:
            return str(o)


_encode = _Encoder(ensure_ascii=False, skipkeys=True).encode


def as_json(value: object) -> bytes:
    return _encode(value).encode(errors="backslashreplace")


class ChangeLog:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._path = _path(context)
        context.stats.update({f"frontier/item_changes/{kind}": 0 for kind in KINDS})
        if self._path is not None:
            with self._writing():
                self._path.parent.mkdir(parents=True, exist_ok=True)
                _remove_torn_line(self._path)

    @cached_property
    def has_readers(self) -> bool:
        """Only then are the values of items kept. Handlers have connected before the first item."""
        sender = self._context.crawler.signals.sender
        return self._path is not None or any(getAllReceivers(sender, signals.item_changed))

    def report(self, changes: Sequence[Change]) -> None:
        context = self._context
        if self._path is not None and changes:
            # One write, so that workers can share the file. It is on its way before the commit.
            with self._writing(), self._path.open("ab") as file:
                file.write(b"".join(change.line() for change in changes))
        for change in changes:
            context.stats[f"frontier/item_changes/{change.kind}"] += 1
            if self.has_readers:
                context.crawler.signals.send_catch_log(
                    signals.item_changed, spider=context.spider, **json.loads(change.line())
                )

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
    """Its page is not done, and will run again."""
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

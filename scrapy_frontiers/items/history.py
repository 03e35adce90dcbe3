"""The changes of keyed items, in the order in which the job has stored them."""

from __future__ import annotations

import json
import time
from datetime import datetime, timezone
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from itemadapter import is_item
from msgspec import msgpack
from scrapy.utils.serialize import ScrapyJSONEncoder

from scrapy_frontiers.model.arguments import as_text, spelled_out
from scrapy_frontiers.site_stats.identity import as_mapping

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.items.records import ItemRecord

KINDS = "new", "changed", "removed"
_LOG, _BEGINNING = "history", "history begins"
_DAY, _HOUR = 86_400, 3600


class Change(NamedTuple):
    """The fields are stored by position. ``key`` and the items are JSON, or empty for none."""

    kind: str
    key: bytes
    item: bytes
    before: bytes
    exported: bytes
    exported_before: bytes
    time: float
    #: When the earlier value had come, or 0.
    before_since: float

    @classmethod
    def between(cls, earlier: ItemRecord, now: ItemRecord) -> Change:
        """A record without a key stands for no item."""
        kind = "removed" if not now.key else "changed" if earlier.key else "new"
        values = now.values, earlier.values, now.exported, earlier.exported
        return cls(kind, now.key or earlier.key, *values, now.since, earlier.since)

    def line(self) -> bytes:
        items = (part or b"null" for part in self[1:6])
        return (
            b'{"change": "%s", "key": %s, "item": %s, "before": %s, "exported": %s, '
            b'"exported_before": %s, "time": "%s"}\n'
        ) % (self.kind.encode(), *items, as_date(self.time).encode())


class History:
    def __init__(self, backend: Backend) -> None:
        self._logs, self._metadata = backend.logs, backend.metadata
        self._trimmed_at = 0.0

    def __iter__(self) -> Iterator[Change]:
        return (_decode(entry.data) for entry in self._logs.scan(_LOG))

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self._logs.append([_LOG], msgpack.encode(change))

    @property
    def beginning(self) -> float:
        """Changes before this time have been forgotten. It is 0 if none has."""
        return float(self._metadata.get(_BEGINNING) or 0)

    def forget_old_changes(self, days: float) -> None:
        if not days or (now := time.time()) < self._trimmed_at + _HOUR:
            return
        limit = now - days * _DAY
        old = takewhile(lambda entry: _decode(entry.data).time < limit, self._logs.scan(_LOG))
        if last := max((entry.number for entry in old), default=0):
            self._logs.trim(_LOG, last)
            self._metadata.set(_BEGINNING, b"%r" % limit)
        self._trimmed_at = now


class _Encoder(ScrapyJSONEncoder):
    def default(self, o: Any) -> Any:
        if isinstance(o, (set, frozenset)):
            return sorted(o, key=spelled_out)
        try:
            return super().default(o)
        except TypeError:
            return as_text(o)


_encode = _Encoder(ensure_ascii=False, skipkeys=True).encode
_decode = msgpack.Decoder(Change).decode


def as_json(value: object) -> bytes:
    text = _encode(dict(as_mapping(value)) if is_item(value) else value)
    if "NaN" in text or "Infinity" in text:  # JSON has neither
        text = _encode(json.loads(text, parse_constant=lambda name: None))
    return text.encode(errors="backslashreplace")


def as_date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")

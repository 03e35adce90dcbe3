"""Keep local JSON Lines and CSV feeds whole across kills and resumes."""

from __future__ import annotations

import csv
import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlparse

import msgspec
from scrapy import signals
from scrapy.exporters import CsvItemExporter
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.feeds import feed_exporter, overwrites, set_feed_options
from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.items.feed_errors import is_line_file, without_password
from scrapy_frontiers.jobs.runs import LastRun, local_path

if TYPE_CHECKING:
    from collections.abc import Mapping

logger = logging.getLogger(__name__)

TIMESTAMP = re.compile(r"%\((batch_)?time\)")
_CSV_OPTIONS = ("dialect", "delimiter", "quotechar", "escapechar", "quoting", "doublequote")


class _File(msgspec.Struct):
    """A feed file that this job has written to."""

    template: str
    #: Everything up to here was whole at a checkpoint.
    size: int = 0
    #: None if the format cannot be mended. For CSV, the character that quotes a line break.
    quote: str | None = None
    encoding: str = "utf-8"


class FeedMending(CrawlPart):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._run = LastRun(context)
        has_nodes = self.frontier.nodes.counts.total() > 0
        self._is_resumed = has_nodes or self._run.last_ending is not None
        self._saved = self._run.get("feeds")
        self._files = msgspec.json.decode(self._saved or b"{}", type=dict[str, _File])
        self._slots: dict[FeedSlot, str] = {}
        self._exporter = feed_exporter(context.crawler)
        feeds = self._exporter.feeds if self._exporter else {}
        is_taken_over = has_nodes and self._saved is None and not self.frontier.backend.shared
        for template, options in feeds.items():
            if overwrites(options) and is_local_feed(template):
                self._check_overwriting(template, is_taken_over=is_taken_over)
        if self._run.was_killed:
            for path, file in self._files.items():
                _mend(Path(path), file)
        # Connected after the exporter's own handlers, so they run after them.
        context.crawler.signals.connect(self._adopt_slots, signals.spider_opened)
        if any(options.get("batch_item_count") for options in feeds.values()):
            context.crawler.signals.connect(self._adopt_slots, signals.item_scraped)

    def note_sizes(self) -> None:
        """Note how much of each file is whole. They must have been flushed."""
        self._adopt_slots()
        for slot, path in list(self._slots.items()):
            if slot.file is not None and slot.file.closed:
                del self._slots[slot]
            if slot.file is not None and path:
                self._files[path].size = _size(Path(path))
        if (files := msgspec.json.encode(self._files)) != self._saved:
            self._saved = files
            self._run.set("feeds", files)

    def _check_overwriting(self, template: str, *, is_taken_over: bool) -> None:
        if TIMESTAMP.search(template):
            return
        paths = {path for path, file in self._files.items() if file.template == template}
        own = local_path(template)
        paths.update([own] if own in self._files or is_taken_over else [])
        if self._is_resumed and (full := [path for path in paths if _size(Path(path))]):
            raise SettingError(
                f"The feed {full[0]} holds this job's earlier items, and -O (or 'overwrite' in "
                "FEEDS) would destroy them. Resume with -o, or name another file. "
                "To start again, run scrapy frontier reset."
            )
        logger.warning(
            "The feed %s overwrites. To resume this job, use -o instead.",
            without_password(template),
        )

    def _adopt_slots(self) -> None:
        for slot in self._exporter.slots if self._exporter else ():
            if slot not in self._slots:
                self._slots[slot] = self._adopt(slot)

    def _adopt(self, slot: FeedSlot) -> str:
        """Prepare for a slot's first item. Return the path of its file, if it has one."""
        exporter, options = slot.exporters[slot.format], slot.feed_options
        is_local = isinstance(slot.storage, FileFeedStorage)
        is_csv = issubclass(exporter, CsvItemExporter)
        can_mend = is_line_file(slot)
        if not can_mend and slot.batch_id == 1:
            logger.warning(
                "The feed %s cannot survive a kill. A local .jsonl or .csv file can.",
                without_password(slot.uri_template),
            )
        if not is_local:
            return ""
        path = local_path(slot.uri)
        if path not in self._files:
            file = self._files[path] = _File(
                slot.uri_template, encoding=options["encoding"] or "utf-8"
            )
            if can_mend:
                file.quote = options["item_export_kwargs"].get("quotechar", '"') if is_csv else ""
            if self._run.was_killed and slot.batch_id > 1:  # begun after the last checkpoint
                _mend(Path(path), file)
            file.size = _size(Path(path))
        if is_csv and can_mend and self._is_resumed and not overwrites(options):
            set_feed_options(slot, _continuing_csv(Path(path), options))
        return path


def is_local_feed(template: str) -> bool:
    return urlparse(template).scheme in {"", "file"} or bool(Path(template).drive)


def _size(path: Path) -> int:
    return path.stat().st_size if os.path.isfile(path) else 0  # Path.is_file may raise


def _mend(path: Path, file: _File) -> None:
    """Cut off a last record that the kill tore. Its page is not done, and will run again."""
    if file.quote is None or _size(path) <= file.size:
        return
    whole = end = file.size
    if "a\n".encode(file.encoding).endswith(b"a\n"):  # or else line breaks cannot be found
        quotes = 0
        with path.open("rb") as lines:
            lines.seek(file.size)
            for line in lines:
                end += len(line)
                quotes += line.count(file.quote.encode()) if file.quote else 0
                if line.endswith(b"\n") and not quotes % 2:
                    whole = end
    if whole < _size(path):
        logger.info("Removed a torn record from the end of %s", path)
        os.truncate(path, whole)


def _continuing_csv(path: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """Options to go on under the file's header, with its columns."""
    arguments = options["item_export_kwargs"]
    if not _size(path) or not arguments.get("include_headers_line", True):
        return dict(options)
    dialect = {name: arguments[name] for name in _CSV_OPTIONS if name in arguments}
    with path.open(encoding=options["encoding"] or "utf-8", errors="replace", newline="") as file:
        header = next(csv.reader(file, **dialect), None)
    return {
        **options,
        "fields": options["fields"] or header,
        "item_export_kwargs": {**arguments, "include_headers_line": False},
    }

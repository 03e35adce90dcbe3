"""Write items to a file in one of Scrapy's feed formats."""

from __future__ import annotations

import io
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.exceptions import UsageError
from scrapy.exporters import CsvItemExporter
from scrapy.settings import Settings
from scrapy.utils.conf import (
    feed_complete_default_values_from_settings,
    feed_process_params_from_cli,
)
from scrapy.utils.misc import build_from_crawler, load_object

from scrapy_frontiers.cli.terminal import printable
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.files import inert, open_atomically

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

STDOUT = "stdout:"
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")


class ItemFile:
    """``name`` is as for the option -o of ``scrapy crawl``."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._settings = Settings({**settings, "FEEDS": {}})
        try:
            feeds = feed_process_params_from_cli(
                self._settings, ["-:jsonl" if name == "-" else name]
            )
        except UsageError as error:
            raise FrontierError(str(error)) from None
        ((self.path, options),) = feeds.items()
        if "://" in self.path:
            raise FrontierError(f"{name} is not a file on this machine.")
        self._options = feed_complete_default_values_from_settings(options, self._settings)

    def write(self, items: Iterable[dict[str, Any]]) -> None:
        """A CSV file has a column for every field, so the items are then read twice."""
        options, settings = self._options, self._settings
        cls = load_object(settings.getwithbase("FEED_EXPORTERS")[options["format"]])
        fields = options["fields"]
        if issubclass(cls, CsvItemExporter):
            cls = type(cls.__name__, (_InertCells, cls), {})
            fields = fields or {name: inert(name) for item in items for name in item}
        with self._open() as file:
            exporter = build_from_crawler(
                cls,
                Crawler(Spider, settings),
                file,
                fields_to_export=fields,
                encoding=options["encoding"],
                indent=options["indent"],
            )
            exporter.start_exporting()
            for item in items:
                exporter.export_item(item)
            exporter.finish_exporting()

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if self.path != STDOUT:
            path = Path(self.path).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomically(path) as file:
                yield file
        else:
            yield _Terminal() if sys.stdout.isatty() else sys.stdout.buffer


class _InertCells(CsvItemExporter):
    def serialize_field(self, field: Any, name: str, value: Any) -> Any:
        cell = super().serialize_field(field, name, value)
        return cell if isinstance(cell, str) and _NUMBER.fullmatch(cell) else inert(cell)


class _Terminal(io.BytesIO):
    def write(self, data: Any) -> int:
        lines = re.split(r"\r?\n", bytes(data).decode(errors="backslashreplace"))
        sys.stdout.write("\n".join(map(printable, lines)))
        return len(data)

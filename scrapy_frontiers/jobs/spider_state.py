"""Keep ``spider.state`` in step with the pages that are done."""

from __future__ import annotations

import logging
import pickle
from typing import TYPE_CHECKING

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.files import write_atomically

if TYPE_CHECKING:
    from pathlib import Path

logger = logging.getLogger(__name__)

_NAME = "spider.state"


class SpiderStateKeeper(CrawlPart):
    """Scrapy's own extension loads the file, but writes it only at a clean stop."""

    def __init__(self, context: Context, folder: Path, *, was_killed: bool) -> None:
        super().__init__(context)
        self._file = folder / _NAME
        self._saved = self.frontier.metadata.get(_NAME)
        self._has_warned = False
        if self._saved is not None and (was_killed or not self._is_file_whole()):
            self._write(self._saved)

    def save(self, *, final: bool) -> None:
        if (state := getattr(self.context.spider, "state", None)) is None:
            return
        try:
            data = pickle.dumps(state, protocol=4)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning("spider.state cannot be pickled, and is not kept: %s", error)
            return
        if data != self._saved:
            self._saved = data
            self.frontier.metadata.set(_NAME, data)
        if final:
            self._write(data)

    def _write(self, data: bytes) -> None:
        try:
            write_atomically(self._file, data)
        except OSError as error:
            raise StoreError(f"Cannot write {self._file}: {error}. {self.context.remedy}") from None

    def _is_file_whole(self) -> bool:
        return self._file.is_file() and self._file.read_bytes().endswith(pickle.STOP)

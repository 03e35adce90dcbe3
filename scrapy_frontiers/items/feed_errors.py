"""Stop the crawl when a feed cannot be written, which Scrapy only logs."""

from __future__ import annotations

import re
from array import array

from scrapy import signals
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.engine.feeds import FeedHooks, after_export
from scrapy_frontiers.errors import FrontierError


class FeedErrors(CrawlPart):
    """The listener of ``FeedHooks``. A slot is one file of a feed."""

    def __init__(self, context: Context, exporter: FeedExporter) -> None:
        super().__init__(context)
        self._exporter = exporter
        #: The open slots. For a file that is safe only once it is stored, the keys of the pages
        #: whose items it has.
        self._pages: dict[FeedSlot, array[int]] = {}
        self._current: list[FeedSlot] = []
        self._broken: set[FeedSlot] = set()
        self._item_errors: dict[int, Exception] = {}
        # Connected after the exporter's own handlers, so they run after them.
        context.crawler.signals.connect(self._watch_new_slots, signals.spider_opened)
        after_export(context.crawler, exporter, self._item_scraped)
        context.crawler.signals.connect(self._slot_closed, signals.feed_slot_closed)
        context.crawler.signals.connect(self._check_all_stored, signals.feed_exporter_closed)
        self._hooks = FeedHooks(exporter, self)

    def check_all_open(self) -> None:
        """Scrapy stops opening feeds at the first that fails."""
        opened = {slot.uri_template for slot in self._exporter.slots}
        if missing := [template for template in self._exporter.feeds if template not in opened]:
            raise FrontierError(
                f"Cannot open the feed {without_password(missing[0])}, for the reason that Scrapy "
                f"has logged above. {self.context.remedy}"
            )

    def flush(self) -> None:
        """Flush the open files. A full batch is left alone, since it is being uploaded."""
        for slot in (self._pages.keys() & self._current) - self._broken:
            if slot.file and "postprocessing" not in slot.feed_options and not slot.file.closed:
                try:
                    slot.file.flush()
                except Exception as error:
                    self.slot_failed(slot, error)

    def note_lost_pages(self) -> None:
        for slot in self._broken:
            self.context.lost_pages.update(self._pages[slot])

    def is_broken(self, slot: FeedSlot) -> bool:
        """A resume removes a torn record only from the end of the file."""
        return slot in self._broken

    def item_failed(self, item: object, error: Exception) -> None:
        self._item_errors[id(item)] = error

    def slot_stored(self, slot: FeedSlot) -> None:
        if slot not in self._broken:
            del self._pages[slot]

    def slot_failed(self, slot: FeedSlot, error: BaseException | None) -> None:
        self._broken.add(slot)
        self.context.fail(
            FrontierError(
                f"Cannot write the feed {without_password(slot.uri)}: {type(error).__name__}: "
                f"{error}. {self.context.remedy}"
            )
        )

    def _item_scraped(self, item: object, response: object) -> None:
        if (error := self._item_errors.pop(id(item), None)) is not None:
            self.context.lose_item(response, error)
        elif (visit := self.context.visits_by_result.get(id(response))) is not None:
            for slot in self._current:
                pages = self._pages.get(slot)
                if (
                    pages is not None
                    and not is_line_file(slot)
                    and visit.node.key not in pages[-1:]
                ):
                    pages.append(visit.node.key)
        self._watch_new_slots()

    def _slot_closed(self, slot: FeedSlot) -> None:
        """Whatever has gone wrong, as in post-processing, a file that is not stored is lost."""
        if slot in self._pages and slot not in self._broken and slot.itemcount:
            self.slot_failed(slot, FrontierError("it was not stored, as Scrapy has logged"))

    def _check_all_stored(self) -> None:
        for slot in list(self._pages):
            self._slot_closed(slot)

    def _watch_new_slots(self) -> None:
        for slot in self._exporter.slots:
            if slot not in self._current:
                self._pages[slot] = array("q")
                self._hooks.watch(slot)
        self._current = list(self._exporter.slots)


def is_line_file(slot: FeedSlot) -> bool:
    """Whether each record is safe once it is flushed, whatever becomes of later ones."""
    return (
        isinstance(slot.storage, FileFeedStorage)
        and issubclass(slot.exporters[slot.format], (CsvItemExporter, JsonLinesItemExporter))
        and "postprocessing" not in slot.feed_options
    )


def without_password(uri: str) -> str:
    return re.sub(r"//[^/]*@", "//", uri)

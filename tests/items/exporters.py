"""Parts of feeds that a project may bring."""

from scrapy.exporters import BaseItemExporter
from scrapy.extensions.feedexport import ItemFilter


class Counting(BaseItemExporter):
    """Its file is whole only if one instance has written all of it."""

    def __init__(self, file, **options):
        super().__init__(dont_fail=True, **options)
        self.file, self.count = file, 0

    def start_exporting(self):
        self.file.write(b"begin\n")

    def export_item(self, item):
        self.count += 1
        self.file.write(f"{item['path']}\n".encode())

    def finish_exporting(self):
        self.file.write(b"%d\n" % self.count)


class EndsInSeven(ItemFilter):
    def accepts(self, item):
        return item["path"].endswith("7")

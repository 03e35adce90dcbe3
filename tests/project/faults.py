"""Pipelines, storages and middlewares that fail or interfere."""

import io
import json
import time
from pathlib import Path
from urllib.parse import quote

import scrapy
from scrapy.exceptions import IgnoreRequest
from scrapy.extensions.feedexport import BlockingFeedStorage, ItemFilter
from scrapy.utils.request import fingerprint

from scrapy_frontiers import signals
from tests.project.parts import sleep


def is_broken():
    return Path("broken").exists()


class Hoarding:
    """Knows nothing of checkpoints: it writes when it has 30 items, and at the end."""

    def __init__(self):
        self.batch = []

    def process_item(self, item, spider=None):
        self.batch.append(item)
        if len(self.batch) == 30:
            self.write()
        return item

    def close_spider(self, spider=None):
        if is_broken():
            raise ConnectionError("the database has gone")
        self.write()

    def write(self):
        with open("out.jsonl", "a") as file:
            file.writelines(json.dumps(item) + "\n" for item in self.batch)
        self.batch = []


class Choking:
    def process_item(self, item, spider=None):
        if item["path"] == "/3" and is_broken():
            raise ValueError("not this one")
        return item


class Alerting:
    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        crawler.signals.connect(self.changed, signals.item_changed)
        return self

    async def changed(self, key):
        await sleep(0.01)
        if key["sku"] == "b" and is_broken():
            raise ConnectionError("the mail server has gone")
        with open("alerts", "a") as file:
            print(json.dumps(key["sku"]), file=file)


class Upload(BlockingFeedStorage):
    def __init__(self, uri, *, feed_options=None):
        pass

    def _store_in_thread(self, file):
        with file:
            if is_broken():
                raise ConnectionError("the bucket has gone")
            file.seek(0)
            with open("out.jsonl", "ab") as uploaded:
                uploaded.write(file.read())


class Rendering:
    """Sends each request to a service, as scrapy-splash does, or as a proxy API does."""

    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.service = crawler.settings["SERVICE"]
        return self

    def process_request(self, request, spider=None):
        if "page" in request.meta or request.url.endswith("robots.txt"):
            return None
        request.meta.update(page=request.url, dont_obey_robotstxt=True)
        if self.service.endswith("="):
            return request.replace(url=self.service + quote(request.url, safe=""))
        return request.replace(url=self.service, method="POST", body=request.url)

    def process_response(self, request, response, spider=None):
        return response.replace(url=request.meta.get("page", response.url))


class Tidying:
    def process_request(self, request, spider=None):
        url, _, query = request.url.partition("?")
        return request.replace(url=url) if query else None


class OpeningTabs:
    @classmethod
    def from_crawler(cls, crawler):
        self = cls()
        self.stats, self.tabs = crawler.stats, []
        crawler.signals.connect(self.count, scrapy.signals.spider_closed)
        return self

    def process_response(self, request, response, spider=None):
        self.tabs.append(request.meta.setdefault("tab", io.StringIO()))
        return response

    def count(self):
        self.stats.set_value("test/open_tabs", sum(not tab.closed for tab in self.tabs))


class SettingTheClockBack:
    def process_response(self, request, response, spider=None):
        if response.url.endswith("/2"):
            real = time.time
            time.time = lambda: real() - 1000
        return response


class FailingFingerprinter:
    def fingerprint(self, request):
        if request.url.endswith("/bad"):
            raise RuntimeError("no fingerprint")
        return fingerprint(request)


class Bucket(Upload):
    """Replaces an object of the same name, as S3 does."""

    def __init__(self, uri, *, feed_options=None):
        self.path = Path(uri.partition("://")[2])

    def _store_in_thread(self, file):
        with file:
            file.seek(0)
            self.path.write_bytes(file.read())


class Locked(Upload):
    def open(self, spider):
        if is_broken():
            raise PermissionError("no such bucket")
        return super().open(spider)


class Sieve(ItemFilter):
    def accepts(self, item):
        return bool(Choking().process_item(item))


class Packer:
    """A plugin for post-processing."""

    def __init__(self, file, feed_options):
        self.file, self.parts = file, []

    def write(self, data):
        self.parts.append(data)
        return len(data)

    def close(self):
        if is_broken():
            raise OSError("cannot pack")
        self.file.write(b"".join(self.parts))


class SkippingKnownPages:
    def __init__(self):
        self.known = set()

    def process_request(self, request, spider=None):
        if request.url in self.known:
            raise IgnoreRequest
        self.known.add(request.url)

"""Do for the guards, under another scheduler, what the frontier would."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from twisted.python.failure import Failure

from scrapy_frontiers.engine.hooks import watch_downloads, watch_outputs, watch_scheduler
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import GuardDrop
from scrapy_frontiers.model.keys import page_keys
from scrapy_frontiers.site_stats.tracker import Step, Tracker

if TYPE_CHECKING:
    from scrapy.crawler import Crawler

    from scrapy_frontiers.config import Config


class Standalone:
    def __init__(self, crawler: Crawler, config: Config) -> None:
        self.tracker = Tracker(crawler, config)
        #: The requests that the scheduler has handed out, and that have not finished.
        self.steps: dict[Request, Step] = {}
        self._key_of = page_keys(crawler.request_fingerprinter)
        #: For each known request, the page that first led to it.
        self._parents: dict[int, int | None] = {}
        #: The pages that have led to any.
        self._linking: dict[int, Step] = {}
        self._unsent: set[Request] = set()
        watch_scheduler(crawler, self._dequeued)
        watch_downloads(crawler, self._downloaded, self._finished)
        watch_outputs(crawler, self._note_output)

    def _dequeued(self, request: Request) -> None:
        key = self._key_of(request)
        # A redirect inherits the mark, and so does a link to which the spider passes its meta.
        first_url = request.meta.get("redirect_urls", [request.url])[0]
        is_sample = request.meta.get(meta.SAMPLE, [None])[0] in (request.url, first_url)
        self.steps[request] = Step(key, request.url, self._parents.setdefault(key, None), is_sample)

    def _note_output(self, link: object, source: Request) -> object:
        if isinstance(link, Request) and (step := self.steps.get(source)) is not None:
            try:
                key = self._key_of(link)
            except Exception:  # from the project's fingerprinter, for Scrapy to report
                return link
            if key not in self._parents or meta.skips_filter(link):
                self._parents.setdefault(key, step.key)
                self._linking[step.key] = step
                self.tracker.observe(source).links.append(link.url)
        return link

    def _downloaded(self, request: Request, result: object) -> None:
        self.tracker.note_response(request, result)
        if isinstance(result, Request):
            if is_spent := meta.is_redirect(request, result):
                self._note_output(result, request)
        elif isinstance(result, Failure) and isinstance(error := result.value, IgnoreRequest):
            is_spent = isinstance(error, GuardDrop) and error.drop.is_fetched
        else:
            is_spent = True
        if not is_spent:
            self._unsent.add(request)

    def _finished(self, request: Request) -> None:
        if (step := self.steps.pop(request, None)) is None or request in self._unsent:
            self._unsent.discard(request)
            self.tracker.forget(request)
        else:
            self.tracker.end_callback(request)
            self.tracker.finish(request, step, self._linking.get)

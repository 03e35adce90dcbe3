"""Work out what each scheduled request is, and pass it to the frontier as that."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import unquote

from scrapy.utils.httpobj import urlparse_cached

from scrapy_frontiers.crawl.duplicates import OutsideFilter
from scrapy_frontiers.engine.components import is_redis_spider
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.nodes import UNFILTERED
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.model.visits import Filtering, Visit

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.crawl.environment import ScrapyEnvironment


class RequestAdapter:
    """``seen`` is the answer of a duplicate filter outside the frontier, if one was asked."""

    def __init__(self, context: Context, env: ScrapyEnvironment) -> None:
        self._frontier = context.frontier
        self._page_key = context.page_key
        self._env = env
        self._outside_filter = OutsideFilter(context.crawler)
        self._takes_seeds = not is_redis_spider(context.spider)

    def add(
        self, request: Request, parent: Visit | None, seen: bool | None, *, is_seed: bool
    ) -> bool:
        page, admission = self._page_key(request), self._frontier.admission
        filtering = Filtering.NONE if _take_exemption(request) else self._filtering(page, seen)
        if parent is not None:
            drop = admission.discover(parent, request, page, filtering)
        else:
            drop = admission.add_root(
                request, page, filtering, is_seed=is_seed and self._takes_seeds
            )
        return drop is None or self._reject(request, drop, seen)

    def take_repeat(self, request: Request, parent: Visit) -> bool:
        """Count a duplicate and note its offer. Leave any other link alone, and return False."""
        if meta.skips_filter(request):
            return False
        page, admission = self._page_key(request), self._frontier.admission
        if not admission.discover(parent, request, page, Filtering.BY_STORE, repeats_only=True):
            return False
        self._env.note_drop(request, Drop.DUPLICATE)
        return True

    def replace(self, visit: Visit, request: Request, seen: bool | None) -> bool:
        """End the visit with the retry, rewrite or redirect that a middleware returned."""
        old, page = visit.request, self._page_key(request)
        is_redirect, is_exempt = meta.is_redirect(old, request), _take_exemption(request)
        is_retry = not is_redirect and self._is_same_page(visit, page)
        is_rewrite = not (is_redirect or is_retry or seen) and _is_rewrite(visit, request)
        if is_rewrite:
            request.meta.setdefault("download_slot", visit.node.host)
        if is_retry or is_rewrite:
            self._frontier.retry(visit, request)
            self._env.admitted(stored=True)
            return True
        # Before Scrapy 2.20 a retry sets dont_filter, and its redirect inherits that by accident.
        is_accident = is_redirect and old.dont_filter and not visit.node.flags & UNFILTERED
        is_unfiltered = is_exempt and not is_accident
        filtering = Filtering.NONE if is_unfiltered else self._filtering(page, seen)
        if request.meta.get("download_slot") == urlparse_cached(old).hostname:
            request.meta.pop("download_slot", None)  # the downloader set it, for the old host
        drop = self._frontier.redirect(visit, request, page, filtering)
        return drop is None or self._reject(request, drop, seen)

    def is_echo(self, visit: Visit, request: Request) -> bool:
        """Whether a middleware returned the same page as it was given, to no purpose."""
        if meta.skips_filter(request) or meta.is_redirect(visit.request, request):
            return False
        return self._is_same_page(visit, self._page_key(request))

    def _is_same_page(self, visit: Visit, page: int) -> bool:
        return page == visit.node.page or page == self._page_key(visit.request)

    def _filtering(self, page: int, seen: bool | None) -> Filtering:
        return (
            Filtering.BY_STORE if seen is None else self._outside_filter.filtering(page, seen=seen)
        )

    def _reject(self, request: Request, drop: Drop, seen: bool | None) -> bool:
        if not (seen and drop is Drop.DUPLICATE):  # an outside filter logs and counts its own
            self._env.note_drop(request, drop)
        return False


def _take_exemption(request: Request) -> bool:
    """Whether it skips the duplicate filter. Its redirects must not inherit a single exemption."""
    return bool(request.meta.pop(meta.SKIP_DUPEFILTER_ONCE, False) or request.dont_filter)


def _is_rewrite(visit: Visit, new: Request) -> bool:
    """Whether it asks a service for the same page, as scrapy-splash does.

    A middleware that only tidies the URL gives another request, which may be a duplicate.
    """
    old = visit.request
    if visit.started is not None:
        return False
    before, after = urlparse_cached(old), urlparse_cached(new)
    if unquote(old.url) in unquote(split(new.url).target):
        return True
    is_elsewhere = (before.path.strip("/"), old.method) != (after.path.strip("/"), new.method)
    is_in_body = old.url.encode() in new.body
    return is_in_body or (before.netloc != after.netloc and is_elsewhere)

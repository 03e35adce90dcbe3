"""``FRONTIER_SITEMAPS``: find a site's sitemaps, and note the URLs that they list."""

from __future__ import annotations

import logging
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from scrapy import Request, signals
from scrapy.http import Response
from scrapy.spiders import SitemapSpider

from scrapy_frontiers.context import Context, CrawlPart
from scrapy_frontiers.frontier.backend import BATCH
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.hooks import PageHandler
from scrapy_frontiers.model.nodes import (
    ADDED,
    EXEMPT,
    REDIRECTED,
    UNFILTERED,
    State,
)
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.model.visits import DiscoveredLink, Filtering, Visit
from scrapy_frontiers.parsing import is_url
from scrapy_frontiers.sitemaps.files import Listing, absolute, named_sitemaps, read_sitemap
from scrapy_frontiers.sitemaps.guessing import usual_places
from scrapy_frontiers.sitemaps.origins import Origins
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.sitemaps.inference import Inference
    from scrapy_frontiers.sitemaps.unlinked import UnlinkedUrls

logger = logging.getLogger(__name__)

_DEEPEST = 8  # redirects and indexes below robots.txt
#: How a file was found. It is stored in the meta of its request.
_ROBOTS, _GUESSED, _NAMED = "robots", "guessed", "named"


class _File(NamedTuple):
    listing: Listing
    #: For the files that it names.
    how: str = _NAMED
    depth: int = 1
    is_redirect: bool = False
    #: The places to try if that has no sitemap either.
    guesses: Sequence[str] = ()


class SitemapReader(CrawlPart, PageHandler):
    """The files are requests of the frontier like any other, but the spider never sees them."""

    def __init__(self, context: Context, inference: Inference, unlinked: UnlinkedUrls) -> None:
        super().__init__(context)
        self._inference, self._unlinked = inference, unlinked
        self._origins = Origins()
        self._looked_at: set[str] = set()
        self._start_urls: dict[str, str] = {}
        self._read: dict[Visit, _File] = {}
        is_obeying = context.crawler.settings.getbool("ROBOTSTXT_OBEY")
        if is_obeying and not (self.config.sitemaps or isinstance(context.spider, SitemapSpider)):
            context.crawler.signals.connect(self._advise, signals.response_received)

    def listing_of(self, visit: Visit) -> Listing | None:
        return self._read[visit].listing if visit in self._read else None

    def may_read(self, visit: Visit) -> bool:
        """Whether the page may be a sitemap, or show a new site to look for one on."""
        is_file = meta.SITEMAP in visit.request.meta
        return self.config.sitemaps or is_file or bool(visit.node.flags & ADDED)

    def downloaded(self, visit: Visit, result: object) -> bool:
        if meta.SITEMAP in visit.request.meta:
            if isinstance(result, Request):  # a retry
                return True
            self._read[visit] = self._read_file(visit, result)
        elif visit.node.flags & ADDED and isinstance(result, Response) and result.status == 200:
            listing = self._parse(result, is_expected=False)
            if listing is not None and not self._is_for_the_spider(visit.request):
                self._read[visit] = _File(listing)
        if visit not in self._read:
            return True
        self.context.tracker.observe(visit.request).note.is_sitemap = True
        self._add_links(visit, self._in_own_form(visit))
        return False

    def abandoned(self, visit: Visit) -> None:
        self._read.pop(visit, None)

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        if (file := self._read.pop(visit, None)) is not None:
            flags, callback = visit.node.flags & ADDED, self._inference.users_callback(visit)
            if file.depth > _DEEPEST and file.listing.sitemaps:
                logger.warning(
                    "%s is not followed: sitemaps are read to a depth of %d indexes and redirects.",
                    *(visit.node.url, _DEEPEST),
                )
            for url in file.listing.sitemaps if file.depth <= _DEEPEST else ():
                request = self._origins.request(url).replace(callback=callback)
                if _may_be_elsewhere(visit.request, url, file):
                    request.meta["allow_offsite"] = True
                self._add_file(request, file.how, file.depth, file.guesses, flags=flags)
            self._keep_pages(visit, links)
        elif self.config.sitemaps and is_url(visit.node.url):
            self._look_at_site(visit, [link.request for link in links if link.request])

    def note_start_request(self, request: Request) -> None:
        if self.config.sitemaps and is_url(request.url) and request.url not in self._origins:
            self._origins.note(request)
            self._start_urls[split(request.url).origin] = request.url

    def look_at_other_sites(self) -> bool:
        """The queue is empty, so any login is over. Return whether a request was added."""
        queued = len(self.frontier)
        for origin in self._origins:
            self._ask_for_robots(origin)
        return len(self.frontier) > queued

    def _look_at_site(self, visit: Visit, links: list[Request]) -> None:
        """Not during a login, whose cookies such a request would lack and might spoil."""
        node, origin = visit.node, split(visit.node.url).origin
        is_start = bool(node.flags & REDIRECTED) and not node.depth
        if origin in self._looked_at or not (visit.items or is_start or node.url in self._origins):
            return
        own = (link for link in links if split(link.url).origin == origin)
        self._origins.note(next(own, visit.request))
        is_listing = len(links) > 1 and all(link.method == "GET" for link in links)
        if (visit.items or is_listing) and node.depth + 1 >= self.config.start_chain:
            self._ask_for_robots(origin)

    def _ask_for_robots(self, origin: str) -> None:
        if origin not in self._looked_at:
            self._looked_at.add(origin)
            guesses = usual_places(self._start_urls.get(origin, origin))
            self._add_file(self._origins.request(f"{origin}/robots.txt"), _ROBOTS, 0, guesses)

    def _in_own_form(self, visit: Visit) -> Listing:
        file, own_form = self._read[visit], self._origins.own_form
        pages = {own_form(url): date for url, date in file.listing.pages.items()}
        sitemaps = file.listing.sitemaps
        # A redirect must be followed as it is, or it would lead back here.
        listing = Listing(pages, sitemaps if file.is_redirect else list(map(own_form, sitemaps)))
        self._read[visit] = file._replace(listing=listing)
        return listing

    def _add_file(
        self, request: Request, how: str, depth: int, guesses: Sequence[str], *, flags: int = 0
    ) -> None:
        # Its key is its own, so that the spider's request for the same URL is not taken for a
        # duplicate.
        key = self.frontier.backend.placement.derived_key(self.context.page_key(request), 0, -3)
        request.meta.update(
            {meta.SITEMAP: [how, depth, *guesses], meta.FORCE: True, "dont_redirect": True}
        )
        flags |= EXEMPT | UNFILTERED
        self.frontier.admission.add_root(
            request, key, Filtering.BY_STORE, is_seed=False, flags=flags
        )

    def _read_file(self, visit: Visit, result: object) -> _File:
        (how, depth, *guesses), url = visit.request.meta[meta.SITEMAP], visit.node.url
        listing = None
        if isinstance(result, Response) and 300 <= result.status < 400:
            location = (result.headers.get("Location") or b"").decode("latin-1")
            target = absolute(location, result)
            # A site may send every unknown URL to one page, which would be fetched only once.
            if target and (how != _GUESSED or "sitemap" in split(target).path.lower()):
                return _File(Listing({}, [target]), how, depth + 1, True, guesses)
        elif isinstance(result, Response) and result.status == 200:
            is_robots = how == _ROBOTS
            listing = (
                Listing({}, named_sitemaps(result))
                if is_robots
                else self._parse(result, is_expected=True)
            )
        is_refused = visit.answer is Answer.REFUSED
        if listing is None and (how == _NAMED or is_refused):
            logger.warning("Cannot read %s for sitemaps: %s.", url, visit.reason or "it is not one")
        if how != _NAMED and not is_refused:  # a site need not have the file
            visit.outcome, visit.reason = State.DONE, None
        if how == _NAMED or (listing and (listing.sitemaps or listing.pages)):
            return _File(listing or Listing({}, []), _NAMED, depth + 1)
        if not guesses:
            logger.info("%s seems to have no sitemap.", split(url).host)
        return _File(Listing({}, guesses[:1]), _GUESSED, 1, guesses=guesses[1:])

    def _parse(self, response: Response, *, is_expected: bool) -> Listing | None:
        with reading(self.context.crawler, response.url, "as a sitemap"):
            return read_sitemap(response, self.context.crawler, is_expected=is_expected)
        return None

    def _is_for_the_spider(self, request: Request) -> bool:
        """Whether it reads such sitemaps itself."""
        name = getattr(request.callback, "__name__", "")
        return "sitemap" in name.lower() or self._inference.examples.has_example(request.url)

    def _add_links(self, visit: Visit, listing: Listing) -> None:
        """As links with no request, they enter the link graph and are not scored."""
        for url in listing.pages:
            key = self.context.page_key(Request(url))
            link = DiscoveredLink(url, len(visit.links), is_open=False, key=key, page_key=key)
            visit.links.setdefault(key, link)
        self.context.stats["frontier/sitemaps/listed"] += len(visit.links)

    def _keep_pages(self, visit: Visit, links: Sequence[DiscoveredLink]) -> None:
        frontier, sitemap, rest = self.frontier, visit.node, iter(links)
        while batch := list(islice(rest, BATCH)):
            known = frontier.nodes.get([link.key for link in batch])
            for link in batch:
                request = Request(link.url, self._inference.users_callback(visit))
                if request.callback is not None:  # the user has chosen it
                    frontier.admission.add_root(
                        request, link.key, Filtering.BY_STORE, is_seed=False, flags=ADDED
                    )
                else:
                    self._unlinked.add(link.url, link.key, sitemap, known.get(link.key))

    def _advise(self, response: Response) -> None:
        if (
            response.url.endswith("/robots.txt")
            and response.status == 200
            and named_sitemaps(response)
        ):
            self.context.crawler.signals.disconnect(self._advise, signals.response_received)
            logger.info(
                "%s names a sitemap. To also fetch the pages in it that no link leads to, set "
                "FRONTIER_SITEMAPS=True.",
                response.url,
            )


def _may_be_elsewhere(request: Request, url: str, file: _File) -> bool:
    """A site's robots.txt may name a sitemap on any host, and that may name others beside it."""
    if request.meta.get(meta.SITEMAP, [""])[0] == _ROBOTS:
        return not file.is_redirect
    is_beside = file.is_redirect or split(url).host == split(request.url).host
    return is_beside and bool(request.meta.get("allow_offsite"))

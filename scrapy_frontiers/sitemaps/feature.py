"""The entry to sitemaps and added URLs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.hooks import Feature, PageHandler
from scrapy_frontiers.sitemaps.inference import Inference
from scrapy_frontiers.sitemaps.reading import SitemapReader
from scrapy_frontiers.sitemaps.unlinked import UnlinkedUrls

if TYPE_CHECKING:
    from collections.abc import Iterator

    from scrapy import Request

    from scrapy_frontiers.context import Context
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.plans.feature import Plans
    from scrapy_frontiers.sitemaps.files import Listing


class Sitemaps(Feature):
    def __init__(self, context: Context, plans: Plans | None) -> None:
        self._inference = Inference(context)
        self._unlinked = UnlinkedUrls(context, self._inference, plans)
        self._reader = SitemapReader(context, self._inference, self._unlinked)

    def start(self) -> None:
        self._unlinked.look_in_job()

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        self._inference.note_root(node, request)
        if is_seed:
            self._reader.note_start_request(request)

    def queued(self, node: Node, request: Request) -> None:
        self._inference.note_redirect(node, request)

    def visit(self, visit: Visit) -> Iterator[PageHandler]:
        if (handler := self._inference.complete(visit)) is not None:
            yield handler
        if self._inference.is_watching:
            yield self._inference
        if self._reader.may_read(visit):
            yield self._reader

    def listing_of(self, visit: Visit) -> Listing | None:
        """What the page lists, if it is a sitemap that the crawl has read for itself."""
        return self._reader.listing_of(visit)

    def look_at_other_sites(self) -> bool:
        return self._reader.look_at_other_sites()

    def queue_unlinked(self) -> bool:
        return self._unlinked.queue_all()

    def queue_the_rest(self) -> bool:
        return self._unlinked.queue_the_rest()

    def report(self) -> None:
        self._unlinked.report()

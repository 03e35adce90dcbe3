"""A recorded crawl, read into memory and scored once for all the replays."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from scrapy_frontiers.cli.terminal import each, progress
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.filters import is_filtered
from scrapy_frontiers.jobs import recording
from scrapy_frontiers.model.document import EMPTY, Document
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.nodes import ROOT, UNFILTERED, Node, PageRecord, State
from scrapy_frontiers.model.pages import Link, Page
from scrapy_frontiers.model.visits import Filtering
from scrapy_frontiers.parsing import is_url
from scrapy_frontiers.relevance.assessor import Assessor

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.cli.jobs import StoredJob
    from scrapy_frontiers.config import Config


@dataclass(slots=True, eq=False)
class RecordedRequest:
    """What the frontier is told of a request."""

    request: Request
    page: int
    filtering: Filtering


@dataclass(slots=True, eq=False)
class RecordedPage:
    """A page as it was fetched."""

    fetched: PageRecord
    document: Document = EMPTY
    requests: list[RecordedRequest] = field(default_factory=list)
    #: With their scores, by page.
    links: dict[int, Link] = field(default_factory=dict)


class Corpus:
    """Links to pages that the crawl never fetched are left out."""

    def __init__(self, job: StoredJob, config: Config, *, is_new_topic: bool) -> None:
        backend = job.backend
        scan = each(backend.nodes.scan(set(State)), "Pages", backend.nodes.counts.total())
        everything = [node for node in scan if not is_filtered(node)]
        self.nodes = {node.page: node for node in everything}
        self._requests: dict[tuple[int, str, bool], RecordedRequest] = {}
        refused = {node.key for node in everything if _was_never_sent(node)}
        finished = [page for batch in backend.graph.scan() for page in batch]
        self.pages = {page.page: RecordedPage(page) for page in finished if page.key not in refused}
        roots = [node for node in everything if node.flags & ROOT and node.parent is None]
        roots.sort(key=lambda node: node.order)
        self.seeds = [
            self._recorded(n.page, "", bool(n.flags & UNFILTERED))
            for n in roots
            if n.page in self.pages
        ]
        #: Pages that the crawl knew of, but did not fetch.
        self.unfetched = len(self.nodes.keys() - {page.page for page in finished})
        self.unrecorded = self._read(job)
        if not any(known.document is not EMPTY for known in self.pages.values()):
            raise FrontierError(
                f"The job {job.name} has no recording. Crawl a new one with FRONTIER_RECORD=True."
            )
        self._score(config, is_new_topic=is_new_topic)
        self.targets, self.description = self._choose_targets(config)

    def _read(self, job: StoredJob) -> int:
        """Return how many pages have no record."""
        records = zip(
            self.pages.values(),
            recording.RECORDS.get_many(job.backend.metadata, self.pages),
            strict=True,
        )
        missing = 0
        for known, record in progress(records, "Recording", len(self.pages)):
            if known.fetched.redirected:
                known.requests = [
                    self._recorded(key, "", False)
                    for key in known.fetched.link_keys
                    if key in self.pages
                ]
            elif record is None:
                missing += 1
            else:
                known.document = recording.RecordedDocument(record)
                links = [link for link in record.links if link.page in self.pages]
                known.requests = [
                    self._recorded(link.page, link.callback, link.is_unfiltered) for link in links
                ]
                known.links = {
                    link.page: Link(link.url, 0, known.document, callback=link.callback)
                    for link in links
                }
        return missing

    def _recorded(self, page: int, callback: str, is_unfiltered: bool) -> RecordedRequest:
        if (key := (page, callback, is_unfiltered)) not in self._requests:
            filtering = Filtering.NONE if is_unfiltered else Filtering.BY_STORE
            self._requests[key] = RecordedRequest(
                _stand_in(self.nodes[page], callback), page, filtering
            )
        return self._requests[key]

    def _score(self, config: Config, *, is_new_topic: bool) -> None:
        assessor = Assessor(config, score_links=True)
        by_url = {self.nodes[key].url: known for key, known in self.pages.items()}
        for url in filter(is_url, config.goal):
            if url not in by_url:
                raise FrontierError(f"The recording lacks FRONTIER_GOAL's {url}. Give a --topic.")
            assessor.add_goal(Page(url, document=by_url[url].document))
        for key, known in progress(self.pages.items(), "Scoring"):
            fetched = known.fetched
            if is_new_topic:
                fetched.new_items, fetched.reward = 0, None
            page = Page(self.nodes[key].url, list(known.links.values()), known.document)
            page.items, page.reward = fetched.new_items, fetched.reward
            assessor.assess(page)
            has_failed = fetched.redirected or self.nodes[key].state is State.FAILED
            fetched.relevance = 0.0 if has_failed and not page.items else page.relevance

    def _choose_targets(self, config: Config) -> tuple[set[int], str]:
        pages = [known.fetched for known in self.pages.values() if not known.fetched.redirected]
        with_items = {page.page for page in pages if page.new_items > 0}
        has_rewards = any(page.reward is not None for page in pages)
        # Many spiders yield an item for every page, which tells no pages apart.
        if (
            with_items
            and not has_rewards
            and not (config.has_scorer and len(with_items) > 0.9 * len(pages))
        ):
            return with_items, "pages with items"
        relevant = {page.page for page in pages if page.is_relevant(config.relevance_threshold)}
        if not relevant:
            raise FrontierError(
                "No recorded page is a target: none has items or is relevant enough. "
                "Give another --topic, or lower FRONTIER_RELEVANCE_THRESHOLD."
            )
        return relevant, "relevant pages"


def _was_never_sent(node: Node) -> bool:
    drop = Reason.unpack(node.reason).drop
    return drop is not None and not drop.is_fetched


def _stand_in(node: Node, callback: str) -> Request:
    """All that a frontier reads of a request."""
    method = SimpleNamespace(__name__=callback or "parse")
    request = SimpleNamespace(
        url=node.url, priority=node.priority, method="GET", meta={}, callback=method
    )
    return cast("Request", request)

"""A request on its way from the queue to the end of its callback."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING

from scrapy_frontiers.model.answers import Answer
from scrapy_frontiers.model.document import EMPTY, Document
from scrapy_frontiers.model.drops import Reason
from scrapy_frontiers.model.hooks import NO_HANDLERS, Handlers
from scrapy_frontiers.model.nodes import Node, State
from scrapy_frontiers.model.pages import Link, Page

if TYPE_CHECKING:
    from collections.abc import Container

    from scrapy import Request

#: Links beyond these are still followed, but do not enter the link graph.
MAX_LINKS = 10_000


class Filtering(Enum):
    """How a request is checked for being a duplicate."""

    BY_STORE = auto()
    NONE = auto()  #: it is fetched even if its page has been seen
    REFUSED = auto()  #: a filter outside the frontier has seen it


@dataclass(slots=True, eq=False)
class DiscoveredLink(Link):
    key: int = 0
    flags: int = 0
    #: Held from discovery until the link is admitted or dropped.
    request: Request | None = None

    def describe(self, request: Request) -> None:
        self.label = str(request.meta.get("link_text") or "")
        name = getattr(request.callback, "__name__", "parse")
        # All of a CrawlSpider's rules share one callback.
        self.callback = f"{name} {request.meta['rule']}" if "rule" in request.meta else name


@dataclass(slots=True, eq=False)
class Visit:
    node: Node
    request: Request
    handlers: Handlers = field(default_factory=lambda: NO_HANDLERS)
    #: The page is expected to bring the items that it brought before.
    is_revisit: bool = False
    #: The states in which a page that it links to may have to run again, although it was seen.
    renewable: Container[State] = ()
    #: The URLs of the requests that it has added to the queue.
    queued: list[str] = field(default_factory=list)
    #: Whether it has been counted against the budgets, and never been requested.
    is_refundable: bool = False
    #: The downloader has handed it back unsent, to be tried again.
    is_postponed: bool = False
    #: It is a listing that the plan follows, and so no trap.
    is_planned: bool = False
    #: It has gone to the engine, and so was not skipped.
    is_sent: bool = False
    #: When it reached the downloader.
    started: float | None = None

    document: Document = EMPTY
    items: int = 0
    repeated_items: int = 0
    reward: float | None = None
    #: How it ended and, unless it is done, why.
    answer: Answer = Answer.ANSWERED
    outcome: State = State.DONE
    reason: Reason | None = None

    #: The page keeps the links of its last visit: the spider has not been shown it again.
    is_repeat: bool = False
    #: It has the checksum of its last visit, or still lists known records. So it is no refusal.
    is_as_before: bool = False
    #: Its items are those of its last visit.
    has_same_items: bool = False
    #: The callback runs only to free a resource, and what it yields is discarded.
    is_muted: bool = False
    has_unstored_link: bool = False
    #: A link has a token or the like, so its stored request will not do another day.
    has_private_link: bool = False
    sets_cookie: bool = False
    #: A budget has refused a download that it needed, so a job will run it again.
    is_cut_short: bool = False
    #: The name under which the checksum guard has it as an original.
    content: str = ""

    links: dict[int, DiscoveredLink] = field(default_factory=dict)
    link_count: int = 0
    #: Links that hold a request, and that the strategy has not yet been shown.
    unranked: list[DiscoveredLink] = field(default_factory=list)
    #: How many unfiltered requests it has yielded for each page.
    repeats: dict[int, int] = field(default_factory=dict)

    def again(self, request: Request) -> Visit:
        """Another try for the same page."""
        return Visit(
            self.node, request, self.handlers, self.is_revisit, self.renewable, self.queued
        )

    def fail(self, message: str) -> None:
        self.outcome, self.reason = State.FAILED, Reason(message=message)

    def take_page(self, *, final: bool) -> tuple[Page, list[DiscoveredLink]]:
        """The whole page or, before it has finished, the part that waits to be admitted."""
        links = list(self.links.values()) if final else self.unranked
        self.unranked = []
        node = self.node
        page = Page(node.url, links, self.document, node.depth, node.values, self.items)
        page.reward, page.repeated_items = self.reward, self.repeated_items
        return page, links

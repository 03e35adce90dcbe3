"""The hooks by which a feature hears of a crawl and of each page's life."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from scrapy import Request
from twisted.internet.defer import Deferred

if TYPE_CHECKING:
    from scrapy_frontiers.model.drops import Drop
    from scrapy_frontiers.model.nodes import Node, PageRecord, State
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit

T = TypeVar("T")


class Extension:
    """Every hook is optional. They are listed in the order in which they are called."""

    def open(self) -> None:
        """Every part is built, and nothing has been downloaded, not even a goal page."""

    async def start(self) -> None:
        """Everything is open, and no request has gone yet. Raise FrontierError to refuse."""

    def hold_start(self) -> Deferred[None] | None:
        """What to wait for, if anything, before the next start request is taken."""
        return None

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        """A start request, or one from outside any page, is about to be checked and scored."""

    def start_ended(self) -> None:
        """The spider's ``start()`` has no more requests."""

    def admitted(self, node: Node, request: Request) -> None:
        """A start request, a link or a redirect has joined the queue."""

    def pass_began(self, nodes: Sequence[Node]) -> None:
        """The change filter is about to make these stale."""

    def replaced(self, node: Node, request: Request | None) -> None:
        """A node that is not queued is about to give way to one with this request, or to none."""

    def filtered(self, node: Node, request: Request, parent: Node | None) -> None:
        """The URL filter has dropped a request. The node is not in the backend."""

    def before_request(self, visit: Visit) -> bool:
        """A request is leased. Return False to finish its page without sending it."""
        return True

    def downloaded(self, visit: Visit, result: object) -> bool:
        """A response, failure or replacement has come. Return False to keep it from the spider."""
        return True

    def redirected(self, visit: Visit, key: int) -> None:
        """The page is about to finish in favour of the node with this key."""

    def link_found(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        """The callback has yielded a request, which may be a duplicate."""

    def item_found(self, visit: Visit, item: object) -> bool:
        """The callback has yielded an item. Return False to keep it from pipelines and feeds."""
        return True

    def may_renew(self, visit: Visit, state: State) -> bool:
        """Whether ``renews`` should be asked about the visit's links to nodes in this state."""
        return False

    def page_ended(self, visit: Visit) -> None:
        """The callback and the pipelines are through. The page is about to be scored."""

    def abandoned(self, visit: Visit) -> None:
        """Its answer was a refusal. The node stays leased, and gets a new visit."""

    def page_finishing(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        """The page has been scored, and its transaction has begun."""

    def renews(self, visit: Visit, request: Request, node: Node) -> bool:
        """Whether a node that is seen should run now, with this request in place of its own."""
        return False

    def defers(self, visit: Visit, node: Node) -> bool:
        """Whether to ignore this link to a known page, and wait for the link of another page."""
        return False

    def demotion(self, node: Node) -> int:
        """How far to lower the node's score, in steps of the strategy's ``demotion``.

        It may be negative.
        """
        return 0

    def skips(self, url: str, *, is_from_items: bool) -> bool:
        """Whether a stored request should stay out of the queue, although a page links to it."""
        return False

    def holds(self, visit: Visit, link: DiscoveredLink) -> Drop | None:
        """The rule, if any, that drops a new link. It is kept for ``Admission.release``."""
        return None

    def postpones(self, node: Node) -> bool:
        """Whether a stale node should take a link's request, but not yet join the queue."""
        return False

    def acknowledging(self, visit: Visit, record: PageRecord | None) -> None:
        """The last step of the transaction. A redirect and an unchanged page have no record."""

    def page_done(self, visit: Visit, record: PageRecord | None) -> None:
        """The transaction has ended."""

    def forgotten(self, node: Node) -> None:
        """The page has left the crawl. Delete what is stored of it."""

    def needs(self, node: Node) -> bool:
        """Whether the node of a forgotten page must stay for now."""
        return False

    def queue_changed(self) -> None:
        """A request has been added outside a page's transaction, or a page waits to finish."""

    def starved(self) -> None:
        """The engine has room, and the frontier has no request for it just now."""

    def tick(self) -> None:
        """Four times a second."""

    def checkpoint(self, *, final: bool) -> None:
        """The pages done so far are about to be committed. Raise FrontierError to prevent that."""

    def committed(self) -> None:
        """The checkpoint has been made."""

    def sample(self) -> list[int]:
        """The crawl may end early. Queue first a sample of what is held back; return its keys."""
        return []

    def has_more(self) -> bool:
        """Whether it will add requests when the queue is empty."""
        return False

    def idle(self) -> None:
        """Nothing is left to do. It may stop the crawl, or raise DontCloseSpider to wait."""

    def refill(self) -> bool:
        """The crawl is idle.

        Return True if this has added to the queue, or may yet. The later extensions are then not
        asked this time.
        """
        return False

    def review(self) -> bool:
        """As ``refill``, but called only when no ``refill`` has added anything."""
        return False

    def finish_reason(self) -> str | None:
        """No ``review`` has added anything, so the crawl ends. The first reason given is used."""
        return None

    async def closing(self) -> None:
        """The pipelines have closed. Wait here for work of the extension's own."""

    def close(self, reason: str) -> None:
        """Every page has finished. This is not called after an error."""

    def stopped(self) -> None:
        """The feeds have closed too. This is called after an error as well."""


E = TypeVar("E", bound=Extension)


class Extensions:
    """An ordered list, which knows who has each hook: some are called for every link."""

    def __init__(self) -> None:
        self._all: list[Extension] = []
        self._by_hook: dict[Callable[..., object], list[Extension]] = {}

    def append(self, extension: Extension) -> None:
        self._all.append(extension)
        self._by_hook.clear()

    def having(self, hook: Callable[..., object]) -> list[Extension]:
        if hook not in self._by_hook:
            name = hook.__name__
            self._by_hook[hook] = [e for e in self._all if getattr(type(e), name) is not hook]
        return self._by_hook[hook]

    def notify(self, hook: Callable[..., None], *args: object, **kwargs: object) -> None:
        for extension in self.having(hook):
            getattr(extension, hook.__name__)(*args, **kwargs)

    def ask(self, hook: Callable[..., T], *args: object) -> list[T]:
        return [getattr(extension, hook.__name__)(*args) for extension in self.having(hook)]

    def any(self, hook: Callable[..., bool], *args: object, **kwargs: object) -> bool:
        """Ask them in turn, until one says yes."""
        return any(getattr(each, hook.__name__)(*args, **kwargs) for each in self.having(hook))

    def find(self, cls: type[E]) -> E:
        return next(extension for extension in self._all if isinstance(extension, cls))

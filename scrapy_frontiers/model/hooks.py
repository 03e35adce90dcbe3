"""The hooks by which a feature hears of a crawl and of each page's life.

Three of them decide: ``skip``, ``admit`` and ``item``. ``downloaded`` may keep a response from the
spider. All others only observe, and every feature or handler is told in turn.
"""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.model.drops import Drop

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from scrapy import Request

    from scrapy_frontiers.model.nodes import Node, PageRecord
    from scrapy_frontiers.model.pages import Page
    from scrapy_frontiers.model.visits import DiscoveredLink, Visit


class Action(IntEnum):
    """What to do with a request. Each outranks those before it."""

    #: Run it, although its page has been seen.
    QUEUE = 1
    #: Note that its stale page is still linked, and fetch that later, if at all.
    POSTPONE = 2
    #: Keep it among the skipped requests, from which it may be released.
    HOLD = 3
    #: Leave its page as the job has it.
    IGNORE = 4


class Decision(NamedTuple):
    action: Action
    #: The name of the rule that has decided.
    rule: str

    @classmethod
    def hold(cls, drop: Drop) -> Decision:
        return cls(Action.HOLD, drop.value)

    @property
    def drop(self) -> Drop | None:
        return Drop(self.rule) if self.action is Action.HOLD else None


class Feature:
    """The hooks of the whole crawl. Each is optional."""

    def root_found(self, node: Node, request: Request, *, is_seed: bool) -> None:
        """A start request, or one from outside any page, is about to be checked and scored."""

    def queued(self, node: Node, request: Request) -> None:
        """A start request, a link or a redirect has joined the queue."""

    def visit(self, visit: Visit) -> Iterable[PageHandler]:
        """A node is leased. Give the handlers of its page, which stay through its retries."""
        return ()

    def tick(self) -> None:
        """Four times a second. An outage of the store only puts the rest off until next time."""

    def checkpoint(self, *, final: bool) -> None:
        """The pages done so far are about to be committed. Raise FrontierError to prevent that."""

    def committed(self) -> None:
        """The checkpoint has been made."""


class PageHandler:
    """The hooks of one page, in the order in which they are called. Each is optional.

    A handler that remembers nothing of its page may serve all pages.
    """

    def skip(self, visit: Visit) -> Decision | None:
        """HOLD or IGNORE, to finish the page without sending its request. The first one counts."""
        return None

    def sending(self, visit: Visit) -> None:
        """The request, or a retry of it, goes to the engine."""

    def downloaded(self, visit: Visit, result: object) -> bool:
        """A response, failure or replacement has come. The spider gets it if all return True."""
        return True

    def link(self, visit: Visit, link: DiscoveredLink, request: Request) -> None:
        """The callback has yielded a request, which may be a duplicate."""

    def item(self, visit: Visit, item: object) -> bool:
        """The callback has yielded an item. The first False keeps it from pipelines and feeds."""
        return True

    def callback_ended(self, visit: Visit) -> Sequence[object]:
        """For handlers with ``item``. Give the items that were kept back, and go on after all."""
        return ()

    def abandoned(self, visit: Visit) -> None:
        """The answer was a refusal. Forget it, since the request will be sent again."""

    def redirected(self, visit: Visit, key: int) -> None:
        """In place of ``finish``: the page ends in favour of the node with this key."""

    def finish(self, visit: Visit, page: Page, links: Sequence[DiscoveredLink]) -> None:
        """The page's transaction has begun. This is the last hook that may change its outcome."""

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        """What to do with a link, whose page may be ``known``. The highest action counts.

        A link to a page that has been seen is asked about only if ``Visit.renewable`` says so.
        """
        return None

    def save(self, visit: Visit, record: PageRecord | None) -> None:
        """Write what belongs to the page. A redirect and an unchanged page have no record."""

    def done(self, visit: Visit, record: PageRecord | None) -> None:
        """The transaction has ended."""


class Handlers(list[PageHandler]):
    """Those of one page. Some hooks are called for every link, so their users are listed apart."""

    def __init__(self, handlers: Iterable[PageHandler] = ()) -> None:
        super().__init__(handlers)
        self.of_links = [each for each in self if type(each).link is not PageHandler.link]
        self.of_items = [each for each in self if type(each).item is not PageHandler.item]
        self._deciders = [each for each in self if type(each).admit is not PageHandler.admit]

    def skip(self, visit: Visit) -> Decision | None:
        return next(filter(None, (handler.skip(visit) for handler in self)), None)

    def decisions(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> list[Decision]:
        return [found for each in self._deciders if (found := each.admit(visit, link, known))]

    def admit(self, visit: Visit, link: DiscoveredLink, known: Node | None) -> Decision | None:
        decisions = self.decisions(visit, link, known)
        return max(decisions, key=lambda decision: decision.action) if decisions else None


#: Those of a visit that has not begun.
NO_HANDLERS = Handlers()

"""Watch a crawl, under any scheduler, and enter what each request brings in the ledger."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy.spiders import CrawlSpider
from twisted.python.failure import Failure

from scrapy_frontiers.config import Config
from scrapy_frontiers.unreadable import reading
from scrapy_frontiers.yields.hashes import pack
from scrapy_frontiers.yields.identity import ItemIdentity
from scrapy_frontiers.yields.ledger import Entry, Ledger
from scrapy_frontiers.yields.patterns import Pattern, outline
from scrapy_frontiers.yields.summary import summarise_drops
from scrapy_frontiers.yields.tallies import Outcome

if TYPE_CHECKING:
    from scrapy_frontiers.model.drops import Drop
    from scrapy_frontiers.yields.storage import LedgerStorage

logger = logging.getLogger(__name__)

_ATTRIBUTE = "_frontier_tracker"


@dataclass(slots=True)
class Observation:
    """Of a request that has not yet finished."""

    outcome: Outcome
    response: object = None
    #: The latest item waits here, until it is known whether it is its page's only one.
    held: list[object] = field(default_factory=list)
    identities: list[int] = field(default_factory=list)


class Tracker:
    """A crawl has one, which the frontier and the guards share: see ``tracker_of``."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self.ledger = Ledger()
        self.identity = ItemIdentity(Config.from_settings(crawler.settings))
        self.storage: LedgerStorage | None = None
        #: The trap guard, which completes each outcome before it is entered.
        self.judge: Callable[[Request, Outcome], None] | None = None
        self._observations: WeakKeyDictionary[Request, Observation] = WeakKeyDictionary()
        self._by_result: dict[int, Observation] = {}
        self._entry = Entry()
        self._pending: Counter[Pattern] = Counter()
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        crawler.signals.connect(self._log_drops, signals.spider_closed)

    def observe(self, request: Request) -> Observation:
        if (observation := self._observations.get(request)) is None:
            outcome = Outcome(outline_of(request), request.url[:500])
            observation = self._observations[request] = Observation(outcome)
        return observation

    def note_response(self, request: Request, response: object) -> None:
        if isinstance(response, (Response, Failure)):
            observation = self._by_result[id(response)] = self.observe(request)
            observation.response = response
            # A CrawlSpider takes no item from its start pages, even if it does from all others.
            is_start = isinstance(self._crawler.spider, CrawlSpider) and "rule" not in request.meta
            is_page = isinstance(response, HtmlResponse) and response.status == 200
            observation.outcome.is_page = is_page and not is_start

    def count_items(self, request: Request) -> Outcome:
        """The page's last item has been through the pipelines."""
        observation = self.observe(request)
        self._identify(observation, is_alone=observation.outcome.items == 1)
        return observation.outcome

    def forget(self, request: Request) -> None:
        """The request was not sent, or will be sent again."""
        if (observation := self._observations.pop(request, None)) is not None:
            self._by_result.pop(id(observation.response), None)

    def finish(self, request: Request) -> None:
        self._entry.page = self.count_items(request)
        observation = self._observations[request]
        self.forget(request)
        self._entry.items = pack(observation.identities)
        if self.judge is not None:
            self.judge(request, observation.outcome)
        self.flush()

    def note_pending(self, pattern: Pattern, change: int) -> None:
        self._pending[pattern] += change

    def note_drop(self, request: Request, drop: Drop) -> None:
        if self.ledger.urls.note(f"dropped {drop.value} {request.url}"):
            self.change_drops(outline_of(request), drop, +1, request.url[:500])

    def change_drops(self, pattern: Pattern, drop: Drop, change: int, url: str = "") -> None:
        self._entry.drops.append((pattern, drop.value, change, url))

    def note_route(self, url: str) -> None:
        self._entry.routes.append(url[:500])

    def note_alias(self, host: str, rule: str, *, agrees: bool) -> None:
        self._entry.aliases.append((host, rule, agrees))

    def flush(self) -> None:
        entry, ledger = self._entry, self.ledger
        if not (entry.page or entry.drops or entry.aliases or entry.routes or self._pending):
            return
        entry.pending = [pair for pair in self._pending.items() if pair[1]]
        self._entry, self._pending = Entry(), Counter()
        ledger.apply(entry)
        if self.storage is not None:
            entry.texts, entry.urls = ledger.texts.take_news(), ledger.urls.take_news()
            self.storage.write(entry)

    def _item_scraped(self, item: object, response: object) -> None:
        if (observation := self._by_result.get(id(response))) is not None:
            self._identify(observation, is_alone=False)
            observation.held.append(item)
            observation.outcome.items += 1

    def _identify(self, observation: Observation, *, is_alone: bool) -> None:
        if not observation.held:
            return
        item, outcome = observation.held.pop(), observation.outcome
        outcome.new_items += 1  # in doubt
        with reading(self._crawler, outcome.url, "to see whether its item is new"):
            identity = self.identity.of(item, observation.response, is_alone=is_alone)
            if self.ledger.items.add(identity):
                observation.identities.append(identity)
            else:
                outcome.new_items -= 1

    def _log_drops(self) -> None:
        self.storage = None
        self.flush()
        if summary := summarise_drops(self.ledger):
            logger.info("%s", summary, extra={"spider": self._crawler.spider})


def tracker_of(crawler: Crawler) -> Tracker:
    if not hasattr(crawler, _ATTRIBUTE):
        setattr(crawler, _ATTRIBUTE, Tracker(crawler))
    tracker: Tracker = getattr(crawler, _ATTRIBUTE)
    return tracker


def outline_of(request: Request) -> Pattern:
    name = getattr(request.callback, "__name__", "parse")
    if "rule" in request.meta:  # all of a CrawlSpider's rules share one callback
        name = f"rule {request.meta['rule']}"
    return outline(request.url, "" if name == "parse" else name)

"""Watch a crawl, under any scheduler, and enter what each request brings in its statistics."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.http import HtmlResponse, Response
from scrapy.spiders import CrawlSpider
from twisted.python.failure import Failure

from scrapy_frontiers.model.answers import Answer, answer_of
from scrapy_frontiers.model.drops import AUDITED, Drop
from scrapy_frontiers.patterns.outlines import Pattern, outline
from scrapy_frontiers.site_stats.counts import Credit, Outcome
from scrapy_frontiers.site_stats.entries import Entry
from scrapy_frontiers.site_stats.hashes import pack
from scrapy_frontiers.site_stats.identity import ItemIdentity, holds_own_url
from scrapy_frontiers.site_stats.key_advice import KeyAdvice
from scrapy_frontiers.site_stats.page_notes import PageNote
from scrapy_frontiers.site_stats.site_stats import SiteStats
from scrapy_frontiers.site_stats.skipped import skipped
from scrapy_frontiers.site_stats.summary import summarise_drops
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from collections.abc import Callable

    from scrapy.crawler import Crawler

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.site_stats.rates import Reward
    from scrapy_frontiers.site_stats.storage import SiteStatsStorage

logger = logging.getLogger(__name__)

#: The share of a page's credit that runs back to the page on which it was found.
_DISCOUNT = 0.8
#: The rules whose requests are held. Each count is taken back when its request is released.
COUNTED_EACH_TIME = frozenset({*AUDITED, Drop.PLAN, Drop.UNLINKED})


class Step(NamedTuple):
    """A request, and the key of the one whose page first led to it."""

    key: int
    url: str
    parent: int | None
    is_sample: bool


class Rewarded(NamedTuple):
    """A fact: the page has earned this reward, by itself or through its links."""

    key: int
    reward: Reward


Rewarded.__name__ = "Paid"  # the name under which jobs have stored it


class Dropped(NamedTuple):
    """A fact: the drop has been counted, however many more links lead to the URL."""

    url: str
    rule: str


@dataclass(slots=True)
class Observation:
    """Of a request that has not yet finished."""

    outcome: Outcome
    response: object = None
    #: It is identified only once it is known whether it is its page's only one.
    last_item: object = None
    is_identified: bool = True
    #: Those of its new items.
    identities: list[int] = field(default_factory=list)
    note: PageNote = field(default_factory=PageNote)
    #: The URLs of the requests that it has added to the queue.
    links: list[str] = field(default_factory=list)
    early_links: int = 0


class Reader(Protocol):
    """A guard that has a part in each page's outcome."""

    def callback_ended(self, request: Request, observation: Observation) -> None:
        """The spider and the pipelines are through with the page."""

    def page_read(self, request: Request, observation: Observation) -> None:
        """The page is about to be entered in the statistics."""


class Tracker:
    """A crawl has one. The frontier makes it, or else the first guard to open."""

    def __init__(self, crawler: Crawler, config: Config) -> None:
        self._crawler = crawler
        self.site_stats = SiteStats()
        self.identity = ItemIdentity(config)
        self._key_advice = KeyAdvice(config)
        self._storage: SiteStatsStorage | None = None
        self._readers: list[Reader] = []
        self._observations: WeakKeyDictionary[Request, Observation] = WeakKeyDictionary()
        self._by_result: dict[int, Observation] = {}
        self._entry = Entry()
        self._pending: Counter[Pattern] = Counter()
        crawler.signals.connect(self._item_scraped, signals.item_scraped)
        crawler.signals.connect(self._log_drops, signals.spider_closed)

    def keep_in(self, storage: SiteStatsStorage) -> None:
        self._storage = storage

    def catch_up(self) -> None:
        """With the shards that this worker does not follow."""
        if self._storage is not None:
            self._storage.catch_up()

    def add_reader(self, reader: Reader) -> None:
        self._readers.append(reader)

    def observe(self, request: Request) -> Observation:
        if (observation := self._observations.get(request)) is None:
            outcome = Outcome(outline_of(request), request.url[:500])
            observation = self._observations[request] = Observation(outcome)
        return observation

    def note_response(self, request: Request, result: object) -> None:
        if isinstance(result, (Response, Failure)):
            observation = self._by_result[id(result)] = self.observe(request)
            observation.response = result
            observation.outcome.is_answer = answer_of(result) is not Answer.REFUSED

    def end_callback(self, request: Request) -> Outcome:
        """The page's last item has been through the pipelines."""
        observation = self.observe(request)
        self._identify(observation, is_alone=observation.outcome.items == 1)
        for reader in self._readers:
            reader.callback_ended(request, observation)
        return observation.outcome

    def forget(self, request: Request) -> None:
        """The request was not sent, or will be sent again."""
        if (observation := self._observations.pop(request, None)) is not None:
            self._by_result.pop(id(observation.response), None)
            if count := observation.early_links:
                self._entry.early_links.append((observation.outcome.pattern.host, -count))

    def finish(self, request: Request, step: Step, find: Callable[[int], Step | None]) -> None:
        """``find`` gives the step of an earlier request, by its key."""
        observation = self.observe(request)
        outcome = observation.outcome
        self.forget(request)
        self._describe(request, observation)
        outcome.is_sample |= step.is_sample
        for reader in self._readers:
            reader.page_read(request, observation)
        self._entry.page, self._entry.items = outcome, pack(observation.identities)
        if reward := self._enter():
            self._give_credit(step, find, outcome, reward)
            self.flush()

    def note_early_links(self, request: Request, count: int) -> None:
        """Or a spider would seem to be an archiver until its first listing had finished."""
        observation = self.observe(request)
        observation.early_links += count
        self._entry.early_links.append((observation.outcome.pattern.host, count))

    def note_pending(self, pattern: Pattern, change: int) -> None:
        self._pending[pattern] += change

    def note_refused(self, pattern: Pattern, change: int) -> None:
        self._entry.refused.append((pattern, change))

    def note_drop(self, request: Request, drop: Drop) -> None:
        if drop in COUNTED_EACH_TIME or self.site_stats.facts.note(
            Dropped(request.url, drop.value)
        ):
            self.change_drops(outline_of(request), drop, +1, request.url[:500])

    def change_drops(self, pattern: Pattern, drop: Drop, change: int, url: str = "") -> None:
        self._entry.drops.append((pattern, drop.value, change, url))

    def note_alias(self, host: str, rule: str, *, agrees: bool) -> None:
        self._entry.aliases.append((host, rule, agrees))

    def flush(self) -> None:
        entry = self._entry
        changes = entry.drops, entry.aliases, entry.credits, entry.refused, entry.early_links
        if any(changes) or self._pending:
            self._enter()

    def _enter(self) -> Reward:
        entry, site_stats = self._entry, self.site_stats
        entry.pending = [pair for pair in self._pending.items() if pair[1]]
        self._entry, self._pending = Entry(), Counter()
        reward = site_stats.apply(entry)
        if self._storage is not None:
            entry.texts, entry.urls = site_stats.texts.take_news(), site_stats.facts.take_news()
            self._storage.write(entry)
        return reward

    def _describe(self, request: Request, observation: Observation) -> None:
        outcome, response, links = observation.outcome, observation.response, observation.links
        # A CrawlSpider takes no item from its start pages, even if it does from all others.
        is_start = isinstance(self._crawler.spider, CrawlSpider) and not request.meta.get("depth")
        if isinstance(response, Response) and response.status == 200 and not is_start:
            outcome.is_page = isinstance(response, HtmlResponse) or bool(outcome.items or links)
        outcome.queued = len(links)
        fold = self.site_stats.host(outcome.pattern.host).tree.fold
        own = fold(outcome.pattern)
        kinds = Counter(map(outline, links))
        outcome.like_links = sum(n for kind, n in kinds.items() if own.is_like(fold(kind)))
        if outcome.like_links:  # a month leads to the next, and to its own days
            below = (n for kind, n in kinds.items() if fold(kind).path[:-1] == own.path)
            outcome.like_links += sum(below)
        outcome.own_links = sum(n for kind, n in kinds.items() if fold(kind)[:3] == own[:3])

    def _give_credit(
        self, step: Step, find: Callable[[int], Step | None], page: Outcome, reward: Reward
    ) -> None:
        """Pass credit back along the pages that led to this one, up to the first that already has
        it.
        """
        site_stats, share = self.site_stats, 1.0
        host = site_stats.host(page.pattern.host)
        site_stats.facts.note(Rewarded(step.key, reward))
        while step.parent is not None and not site_stats.facts.has(
            fact := Rewarded(step.parent, reward)
        ):
            parent = find(step.parent)
            if not (parent and host.passes_credit(page, reward, site_stats.pattern_of(parent.url))):
                return
            site_stats.facts.note(fact)
            step, share = parent, share * _DISCOUNT
            self._entry.credits.append(
                Credit(step.url[:500], reward, share, step.is_sample, page.pattern)
            )

    def _item_scraped(self, item: object, response: object) -> None:
        if (observation := self._by_result.get(id(response))) is not None:
            self._identify(observation, is_alone=False)
            observation.last_item, observation.is_identified = item, False
            observation.outcome.items += 1

    def _identify(self, observation: Observation, *, is_alone: bool) -> None:
        if observation.is_identified:
            return
        item, outcome, response = observation.last_item, observation.outcome, observation.response
        observation.is_identified = True
        outcome.new_items += 1  # it counts as new if it cannot be identified
        with reading(self._crawler, outcome.url, "to see whether its item is new"):
            outcome.is_snapshot = is_alone and holds_own_url(item, response)
            identity = self.identity.of(item, response, is_alone=is_alone)
            observation.note.items.append(identity)
            if not self.site_stats.items.add(identity):
                outcome.new_items -= 1
                return
            observation.identities.append(identity)
            if is_alone:
                self._key_advice.note(self.identity.fields(item), response)

    def _log_drops(self) -> None:
        self._storage = None
        self.flush()
        if (account := skipped(self.site_stats)).skipped and self._crawler.stats is not None:
            for name, value in account._asdict().items():
                self._crawler.stats.set_value(f"frontier/audit/{name}", value)
        if summary := summarise_drops(self.site_stats):
            logger.info("%s", summary, extra={"spider": self._crawler.spider})


def outline_of(request: Request) -> Pattern:
    name = getattr(request.callback, "__name__", "parse")
    if "rule" in request.meta:  # all of a CrawlSpider's rules share one callback
        name = f"rule {request.meta['rule']}"
    return outline(request.url, "" if name == "parse" else name)

"""Gather what each page shows: its content, its new links, and the worth of those links."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response

from scrapy_frontiers.middlewares.traps.aliases import Aliases
from scrapy_frontiers.middlewares.traps.novelty import Content
from scrapy_frontiers.middlewares.traps.subjects import Records, note_subject
from scrapy_frontiers.middlewares.traps.verdicts import Verdicts
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.yields.tallies import Novelty, Outcome
from scrapy_frontiers.yields.tracker import Tracker, outline_of

if TYPE_CHECKING:
    from scrapy_frontiers.middlewares.traps.limits import Limits
    from scrapy_frontiers.yields.patterns import Pattern

_CACHED_HOSTS = 1000
_FEW_PARAMETERS = 3
_MAX_PATTERNS = 100  # among the links of one page
#: Reading is most of the guard's cost. A pattern that has been new so often is trusted,
_TRUSTED_AFTER = 64
_READ_ONE_IN = 16  # and only some of its pages are read.
_SETBACK = 16  # for each page that is not new


@dataclass(slots=True)
class _Page:
    new: Counter[Pattern] = field(default_factory=Counter)
    doubted: list[str] = field(default_factory=list)
    is_bodiless: bool = False


class Evidence:
    def __init__(self, tracker: Tracker, limits: Limits) -> None:
        self._tracker, self._ledger, self._urls = tracker, tracker.ledger, tracker.ledger.urls
        self._limits = limits
        self.aliases = Aliases(tracker)
        self._records = Records(self._urls)
        self._pages: WeakKeyDictionary[Request, _Page] = WeakKeyDictionary()
        self._in_flight: WeakKeyDictionary[Request, Pattern] = WeakKeyDictionary()
        self._verdicts: dict[str, Verdicts] = {}
        self._streaks: Counter[Pattern] = Counter()

    def pattern_of(self, request: Request) -> Pattern:
        pattern = outline_of(request)
        return self._ledger.host(pattern.host).tree.fold(pattern)

    def verdicts(self, name: str) -> Verdicts:
        host, verdicts = self._ledger.host(name), self._verdicts.get(name)
        if verdicts is None or verdicts.version != host.version:
            if len(self._verdicts) >= _CACHED_HOSTS:
                self._verdicts.clear()
            verdicts = self._verdicts[name] = Verdicts(host, self._limits.of(name).trap_patience)
        return verdicts

    def is_cut(self, request: Request, pattern: Pattern) -> bool:
        is_cut = partial(
            self.verdicts(pattern.host).is_cut, pattern, is_vouched=self.is_vouched(request)
        )
        if not is_cut(in_flight=len(self._in_flight)):
            return False
        return is_cut(in_flight=sum(other == pattern for other in self._in_flight.values()))

    def note_sent(self, request: Request, pattern: Pattern) -> None:
        self._in_flight[request] = pattern
        self.aliases.note_sent(request.url, pattern.host)

    def is_vouched(self, request: Request) -> bool:
        """What has been forgotten is vouched for, so that forgetting loses no page."""
        name = _name(request)
        return not self._urls.has(f"doubted {name}") or self._urls.has(f"cleared {name}")

    def read(self, request: Request, response: Response) -> None:
        outcome, pattern = self._tracker.observe(request).outcome, self.pattern_of(request)
        self._pages[request] = _Page(is_bodiless=not response.body)
        has_token = self._records.has_token_in(request.url)
        is_view = note_subject(self._urls, request.url, pattern)
        outcome.is_view = is_view or has_token or self._records.has_name_in(request.url)
        if not response.body:
            return
        streak, content = self._streaks[pattern], None
        is_trusted = streak >= _TRUSTED_AFTER and streak % _READ_ONE_IN
        if is_trusted and not self.aliases.may_learn_from(request.url, pattern.host):
            outcome.novelty = Novelty.NEW
        else:
            content, verdicts = Content(response, pattern.host), self.verdicts(pattern.host)
            # To an archiver a record is worth having, even if a list has shown all of its text.
            is_record = not verdicts.is_selective and len(pattern.parameters) <= _FEW_PARAMETERS
            outcome.novelty = content.judge(
                self._ledger.texts,
                is_strict=verdicts.has_choice(pattern)
                or has_token
                or (is_view and bool(pattern.parameters)),
                scope=str(pattern.shape) if is_record else "",
            )
        if outcome.novelty is Novelty.NEW and len(self._streaks) < _CACHED_HOSTS:
            self._streaks[pattern] += 1
        elif streak > _SETBACK:
            self._streaks[pattern] = min(streak, _TRUSTED_AFTER) - _SETBACK
        else:
            del self._streaks[pattern]
        if request.method == "GET" and self.aliases.record(request.url, pattern.host, content):
            outcome.novelty = None  # that an alias repeats says nothing of the pattern's pages

    def read_redirect(self, request: Request, target: str, *, is_permanent: bool) -> None:
        """It counts as a page with one link, which is as well vouched for as it was."""
        links, link = self._pages.setdefault(request, _Page()), request.replace(url=target)
        if self._urls.note(f"linked {_name(link)}"):
            links.new[outline_of(link)] += 1
            if not self.is_vouched(request):
                self._urls.note(f"doubted {_name(link)}")
        if is_permanent:
            self.aliases.record_redirect(request.url, target)

    def note_link(self, link: object, source: Request) -> object:
        """The page's items are not through yet, so a new link is doubted until it has finished."""
        if isinstance(link, Request) and (links := self._pages.get(source)) is not None:
            name, urls = _name(link), self._urls
            if urls.note(f"linked {name}"):
                links.new[outline_of(link)] += 1
                if self._tracker.observe(source).outcome.novelty is not Novelty.NEW:
                    urls.note(f"doubted {name}")
                    links.doubted.append(name)
            elif urls.has(f"doubted {name}"):
                links.doubted.append(name)
        return link

    def complete(self, request: Request, outcome: Outcome) -> None:
        links = self._pages.pop(request, None) or _Page()
        self._in_flight.pop(request, None)
        pattern, ledger = self.pattern_of(request), self._ledger
        verdicts = self.verdicts(pattern.host)
        outcome.is_judged, outcome.links = True, links.new.most_common(_MAX_PATTERNS)
        if outcome.new_items > 1 or (outcome.new_items and links.is_bodiless):
            outcome.novelty = Novelty.NEW  # even an archiver's items say more than this body
        others = {ledger.host(link.host).tree.fold(link) for link in links.new} - {pattern}
        outcome.leads_on = any(self.verdicts(other.host).is_sought(other) for other in others)
        has_item = outcome.new_items and verdicts.is_selective
        if has_item:
            self._records.note(request.url, pattern)
        outcome.is_vouched = self.is_vouched(request)
        outcome.vouches = bool(has_item or outcome.leads_on or outcome.novelty is Novelty.NEW)
        if outcome.vouches:
            for name in links.doubted:
                self._urls.note(f"cleared {name}")


def _name(request: Request) -> str:
    url = request.url.partition("#")[0]
    return digest(url, request.body) if request.body else url

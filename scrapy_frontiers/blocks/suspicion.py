"""What one host has lately answered, and whether that is suspicious enough to test."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.blocks.safety import is_safe_to_repeat
from scrapy_frontiers.blocks.signatures import UNREAD, Kind, Signature, of_redirect

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from scrapy import Request

    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.patterns.outlines import Pattern

#: This many suspects with the same signature start a test. Alarming ones need fewer, if the crawl
#: would wait.
_RUN = 5
#: Each false alarm doubles that number. These are the limits for identical pages and for an error
#: status.
_LONGEST_RUN_OF_PAGES, _LONGEST_RUN = 12, 64
_MOST_SUSPECTS = 100
FIRST_GOOD_PAGES = 2
_PATTERNS, _GOOD_PAGES, _NORMAL, _RECENT = 16, 3, 200, 200


@dataclass(slots=True, eq=False)
class Suspect:
    """A page, and what it was answered with."""

    node: Node
    request: Request
    pattern: Pattern
    signature: Signature
    #: When its download began and ended.
    started: float
    ended: float
    #: It counts toward the number that starts a test. Any other suspect only may turn out to be the
    #: first of a block.
    is_sign: bool = False
    #: It lacks the items or the links that the last page of its pattern had.
    is_unproductive: bool = False
    #: It has no links, and ends a crawl of its host that has hardly begun.
    is_dead_end: bool = False
    #: The spider has asked for it again itself.
    is_retried: bool = False
    #: False for a step of the start chain.
    may_repeat: bool = True
    #: Its visit, while that is kept from finishing.
    held: Visit | None = None

    @property
    def has_become_alike(self) -> bool:
        """It used to be a page of its own, and is now the same as another."""
        return self.is_sign and self.signature.kind is Kind.PAGE and bool(self.node.history)

    @property
    def is_temporary(self) -> bool:
        """A temporary redirect, or its target. Either may be a block's own, and end with it."""
        return Kind.REDIRECT in (self.signature.kind, of_redirect(self.request).kind)


class GoodPage(NamedTuple):
    """A page that has answered well. A test asks for it again, to see whether it still does."""

    #: None if it is not safe to repeat.
    request: Request | None
    signature: Signature
    has_items: bool = False
    has_links: bool = False


#: The latest pages of all hosts, any of which may turn out to have been the first of a block.
Recent = OrderedDict[tuple[str, Signature], Suspect]


class Suspicion:
    """``would_wait`` says that the crawl would wait, so that a test is worth more requests."""

    def __init__(self, recent: Recent, *, would_wait: bool) -> None:
        self._recent, self._would_wait = recent, would_wait
        self.suspects: list[Suspect] = []
        #: The first pages that answered. They are the least likely to have URLs that work only
        #: once.
        self.first_good_pages: list[GoodPage] = []
        #: When the request for the latest good answer began.
        self._last_good = float("-inf")
        self._good_pages: dict[Pattern, deque[GoodPage]] = {}
        #: Pages and redirects that a test has shown to be the site's own, such as "sold out".
        self._normal: set[Signature] = set()
        #: Those that a test has shown to be refusals. One may come in after its block has ended.
        self._notices: set[Signature] = set()
        self._false_alarms: Counter[object] = Counter()
        #: What known pages have lately changed to. One may be cleared before the next comes.
        self._changed_to: dict[Signature, int] = {}
        #: Redirects whose target the spider has seen, and has done nothing about.
        self._unheeded: set[Signature] = set()
        #: When the first block since its last good answer was confirmed.
        self.blocked_since = math.inf

    def is_suspect(self, page: Suspect, visit: Visit) -> bool:
        """Note the page, and return whether it may be a refusal.

        A page with status 200 may be one too.
        """
        is_as_before = visit.is_as_before or visit.is_repeat or visit.has_same_items
        if is_as_before and not page.signature.is_error:  # it is the same as at its last good visit
            self._note_good(page, visit, is_sure=True)
            return False
        page.is_sign = self._is_sign(page, visit)
        is_suspect = page.is_sign or page.is_retried or page.signature.is_error
        if not is_suspect:
            is_open = page.signature.kind is not Kind.ANSWER and page.signature not in self._normal
            page.is_unproductive = (
                is_open
                and self._would_wait
                and (page.is_dead_end or self._is_unproductive(page, visit))
            )
            is_suspect = page.signature.kind is Kind.PAGE and is_open and bool(page.node.history)
            is_suspect |= page.is_unproductive
            self._note_good(page, visit, is_sure=not (is_suspect and page.node.history))
            if is_open and not is_suspect:
                self._recent[page.node.host, page.signature] = page
                if len(self._recent) > _RECENT:
                    self._recent.popitem(last=False)
        if is_suspect:
            self.suspects.append(page)
            if page.signature.kind is Kind.PAGE and page.node.history:
                self._changed_to[page.signature] = page.node.page
                if len(self._changed_to) > _NORMAL:
                    del self._changed_to[next(iter(self._changed_to))]
        return is_suspect

    def has_like(self, page: Suspect) -> bool:
        """Whether a page with this signature has been in doubt."""
        signature, key = page.signature, page.node.page
        if page.node.history and self._changed_to.get(signature, key) != key:
            return True
        others = (each for each in self.suspects if each.node.page != key)
        return signature in self._notices or any(e.signature == signature for e in others)

    def leave_to_spider(self, page: Suspect) -> None:
        """Asking again for it, or for the page that was redirected to it, would repeat items."""
        self.take(lambda other: other.held is None and other.node.key == page.node.parent)

    def note_unheeded(self, page: Suspect) -> None:
        redirect = of_redirect(page.request)
        if redirect.kind is Kind.REDIRECT and len(self._unheeded) < _NORMAL:
            self._unheeded.add(redirect)

    def take(self, is_wanted: Callable[[Suspect], bool]) -> list[Suspect]:
        taken = list(filter(is_wanted, self.suspects))
        if taken:
            self.suspects = [suspect for suspect in self.suspects if suspect not in taken]
        return taken

    def take_cleared_by(self, page: Suspect) -> list[Suspect]:
        """Take the earlier suspects that this good answer shows not to be refusals.

        A sign is cleared only by a page of its own pattern.
        """
        if page.is_sign or page.is_retried or page.signature.is_error:
            return []
        first = self.run()
        needs_test = first.signature if first and first.has_become_alike else None

        def is_cleared(other: Suspect) -> bool:
            if other.signature.kind is Kind.PAGE and other.signature in (
                needs_test,
                page.signature,
            ):
                return False
            if other.signature.kind is Kind.REDIRECT and page.is_temporary:
                return False
            needs_own_pattern = other.is_sign and other.pattern in self._good_pages
            is_comparable = page.pattern == other.pattern or not needs_own_pattern
            return is_comparable and other.ended <= page.started

        return self.take(is_cleared)

    def run(self) -> Suspect | None:
        """The first sign of a run that is long enough to test, if there is one."""
        runs: dict[Signature, list[Suspect]] = {}
        for sign in (suspect for suspect in self.suspects if suspect.is_sign):
            (run := runs.setdefault(sign.signature, [])).append(sign)
            doublings = min(self._false_alarms[_alarm(sign.signature)], 8)
            longest = _LONGEST_RUN if sign.signature.is_error else _LONGEST_RUN_OF_PAGES
            least = _RUN
            if self._would_wait and self._is_alarming(sign):
                least = 1 if sign.signature.kind in (Kind.ERROR, Kind.BAN) else 2  # a 404 is common
            if sign.has_become_alike:  # or even a short block would count as a change
                least = 1
            may_be_login = (
                sign.signature.kind is Kind.REDIRECT and sign.signature not in self._unheeded
            )
            if len(run) >= min(least << doublings, longest) and not may_be_login:
                return run[0]
        return self.suspects[0] if self.is_full else None

    @property
    def is_full(self) -> bool:
        return len(self.suspects) >= _MOST_SUSPECTS

    def note_refusal(self, signature: Signature) -> None:
        if signature.kind is Kind.PAGE and len(self._notices) < _NORMAL:
            self._notices.add(signature)

    def last_word(self) -> Suspect | None:
        """A suspect to test now.

        The host has no more requests, so no further suspects will come.
        """
        doubts = [
            suspect
            for suspect in self.suspects
            if suspect.ended > self._last_good and self._is_alarming(suspect)
        ]
        is_at_stake = (
            self._would_wait or sum(d.is_sign and bool(d.node.history) for d in doubts) > 2
        )
        return max(doubts, key=lambda d: d.is_sign) if doubts and is_at_stake else None

    def good_pages_for(self, suspect: Suspect, earlier: Iterable[GoodPage]) -> list[Request]:
        """The two most similar pages that answered differently, in any run of the job."""

        def likeness(pattern: Pattern) -> tuple[bool, bool]:
            return pattern == suspect.pattern, pattern.path[:1] == suspect.pattern.path[:1]

        patterns = sorted(self._good_pages, key=likeness)[::-1]
        own = [
            good_page for pattern in patterns for good_page in reversed(self._good_pages[pattern])
        ]
        # An empty page may just end a list, whose used cursors give the same page. So the first
        # pages come first.
        first = [] if suspect.is_sign or suspect.node.history else self.first_good_pages
        doubted = {
            _name(each.request) for each in self.suspects if each.signature == suspect.signature
        }
        if suspect.has_become_alike:  # a page has hardly been sold out since this run saw it
            doubted -= {
                _name(e.request) for e in own if e.request and e.signature != suspect.signature
            }
        unfit = {suspect.signature} if suspect.signature.is_error else {suspect.signature, UNREAD}
        good_pages = {
            _name(each.request): each.request
            for each in chain(first, own, earlier)
            if each.request and each.signature not in unfit and _name(each.request) not in doubted
        }
        return list(good_pages.values())[:2]

    def take_false_alarm(self, tested: Suspect, began: float) -> list[Suspect]:
        """Take the suspects that the test has cleared.

        Later ones stay, since a block may have begun.
        """
        self._false_alarms[_alarm(tested.signature)] += tested.is_sign
        if not tested.signature.is_error and len(self._normal) < _NORMAL:
            self._normal.add(tested.signature)
        return self.take(
            lambda other: (
                other.signature in self._normal
                or (
                    other.ended <= began
                    and (other.signature == tested.signature or not other.is_sign)
                )
            )
        )

    def _is_sign(self, page: Suspect, visit: Visit) -> bool:
        signature, good_pages = page.signature, self._good_pages.get(page.pattern, ())
        if page.is_retried:
            # A spider that asks again may have mended the cause, so only its second try is a sign.
            return any(other.node.page == page.node.page for other in self.suspects)
        if signature.is_error:
            used_to_answer = bool(page.node.history or good_pages)
            # An errback that asks for something else, such as a new token, must get its turn.
            return not visit.unranked and (used_to_answer or signature.kind is not Kind.MISSING)
        if signature.kind is Kind.ANSWER or signature in self._normal:
            return False
        used_to_differ = bool(page.node.history) or (len(good_pages) > 1 and not visit.items)
        if not (self._would_wait or (used_to_differ and not visit.unranked)):
            return False
        if self.has_like(page):
            return True
        first = self._recent.pop((page.node.host, signature), None)
        if first is None or first.node.page == page.node.page:
            return False
        if first.ended < self._last_good and not (
            good_pages and good_pages[-1].signature == signature
        ):
            return False
        self.suspects.append(first)
        return True

    def _is_alarming(self, suspect: Suspect) -> bool:
        """Two pages that are alike say little, unless they lack something or have changed."""
        if suspect.signature.is_error:
            return suspect.is_sign
        if suspect.node.history:
            return True
        return any(
            each.is_unproductive and each.signature == suspect.signature for each in self.suspects
        )

    def _is_unproductive(self, page: Suspect, visit: Visit) -> bool:
        if not (good_pages := self._good_pages.get(page.pattern)):
            return False
        last = good_pages[-1]
        return (last.has_items and not visit.items) or (last.has_links and not visit.link_count)

    def _note_good(self, page: Suspect, visit: Visit, *, is_sure: bool) -> None:
        if page.is_temporary:
            return
        self._last_good = max(self._last_good, page.started)
        if visit.items or visit.unranked or visit.is_repeat:
            self.blocked_since = math.inf
        if page.request.method != "GET" and not visit.items:
            return
        request = page.request if page.may_repeat and is_safe_to_repeat(visit) else None
        good_page = GoodPage(request, page.signature, visit.items > 0, visit.link_count > 0)
        good_pages = self._good_pages.pop(page.pattern, None) or deque(maxlen=_GOOD_PAGES)
        if (
            good_pages
            and page.signature.kind is Kind.PAGE
            and good_pages[-1].signature == page.signature
        ):
            good_pages.pop()
        good_pages.append(good_page)
        self._good_pages[page.pattern] = good_pages
        is_wanted = len(self.first_good_pages) < FIRST_GOOD_PAGES and page.signature != UNREAD
        if is_sure and request and is_wanted:
            self.first_good_pages.append(good_page)
        if len(self._good_pages) > _PATTERNS:
            del self._good_pages[next(iter(self._good_pages))]


def _name(request: Request) -> tuple[str, bytes | None]:
    return request.url, None if request.method == "GET" else request.body


def _alarm(signature: Signature) -> object:
    return signature if signature.is_error else signature.kind

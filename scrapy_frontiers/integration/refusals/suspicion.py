"""What one host has lately answered, and whether that is suspicious enough to test."""

from __future__ import annotations

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.integration.refusals.symptoms import UNREAD, Kind, Symptom, of_redirect

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit
    from scrapy_frontiers.yields.patterns import Pattern

#: This many suspects with the same symptom start a test. Alarming ones need fewer, if the crawl
#: would wait.
_RUN = 5
#: Each false alarm doubles that number. These are the limits for identical pages and for an error
#: status.
_LONGEST_RUN_OF_PAGES, _LONGEST_RUN = 12, 64
_MOST_SUSPECTS = 100
FIRST_CONTROLS = 2
_PATTERNS, _CONTROLS, _NORMAL, _RECENT = 16, 3, 200, 200


@dataclass(slots=True, eq=False)
class Suspect:
    """A page, and what it was answered with."""

    node: Node
    request: Request
    pattern: Pattern
    symptom: Symptom
    #: When its download began and ended.
    started: float
    ended: float
    #: It counts toward the number that starts a test. Any other suspect only may turn out to be the
    #: first of a block.
    is_sign: bool = False
    #: It lacks the items or the links that the last page of its pattern had.
    is_barren: bool = False
    #: The spider has asked for it again itself.
    is_retried: bool = False
    #: Its visit, while that is kept from finishing.
    held: Visit | None = None

    @property
    def is_temporary(self) -> bool:
        """A temporary redirect, or its target. Either may be a block's own, and end with it."""
        return Kind.REDIRECT in (self.symptom.kind, of_redirect(self.request).kind)


class Control(NamedTuple):
    """A page that has answered well. A test asks for it again, to see whether it still does."""

    url: str
    symptom: Symptom
    has_items: bool = False
    has_links: bool = False
    #: The body of a POST. One that has brought items is taken for a query, which is safe to repeat.
    body: bytes | None = None


#: The latest pages of all hosts, any of which may turn out to have been the first of a block.
Recent = OrderedDict[tuple[str, Symptom], Suspect]


class Suspicion:
    """``would_wait`` says that the crawl would wait, so that a test is worth more requests."""

    def __init__(self, recent: Recent, *, would_wait: bool) -> None:
        self._recent, self._would_wait = recent, would_wait
        self.suspects: list[Suspect] = []
        #: The first pages that answered. They are the least likely to have URLs that work only
        #: once.
        self.first_controls: list[Control] = []
        #: When the request for the latest good answer began.
        self._last_good = float("-inf")
        self._controls: dict[Pattern, deque[Control]] = {}
        #: Pages and redirects that a test has shown to be the site's own, such as "sold out".
        self._normal: set[Symptom] = set()
        self._false_alarms: Counter[object] = Counter()

    def is_suspect(self, page: Suspect, visit: Visit) -> bool:
        """Note the page, and return whether it may be a refusal.

        A page with status 200 may be one too.
        """
        is_as_before = visit.is_repeat or visit.has_same_items
        if is_as_before and not page.symptom.is_error:  # it is the same as at its last good visit
            self._note_good(page, visit)
            return False
        page.is_sign = self._is_sign(page, visit)
        is_suspect = page.is_sign or page.is_retried or page.symptom.is_error
        if not is_suspect:
            is_open = page.symptom.kind is not Kind.ANSWER and page.symptom not in self._normal
            page.is_barren = is_open and self._would_wait and self._is_barren(page, visit)
            is_suspect = page.symptom.kind is Kind.PAGE and is_open and bool(page.node.history)
            is_suspect |= page.is_barren
            self._note_good(page, visit)
            if is_open and not is_suspect:
                self._recent[page.node.host, page.symptom] = page
                if len(self._recent) > _RECENT:
                    self._recent.popitem(last=False)
        if is_suspect:
            self.suspects.append(page)
        return is_suspect

    def take(self, is_wanted: Callable[[Suspect], bool]) -> list[Suspect]:
        taken = list(filter(is_wanted, self.suspects))
        if taken:
            self.suspects = [suspect for suspect in self.suspects if suspect not in taken]
        return taken

    def take_cleared_by(self, page: Suspect) -> list[Suspect]:
        """Take the earlier suspects that this good answer shows to be honest.

        A sign is cleared only by a page of its own pattern.
        """
        if page.is_sign or page.is_retried or page.symptom.is_error:
            return []
        return self.take(
            lambda other: (
                other.ended <= page.started
                and not (other.symptom.kind is Kind.REDIRECT and page.is_temporary)
                and not (other.is_sign and page.pattern != other.pattern in self._controls)
            )
        )

    def run(self) -> Suspect | None:
        """The first sign of a run that is long enough to test, if there is one."""
        runs: dict[Symptom, list[Suspect]] = {}
        for sign in (suspect for suspect in self.suspects if suspect.is_sign):
            (run := runs.setdefault(sign.symptom, [])).append(sign)
            doublings = min(self._false_alarms[_alarm(sign.symptom)], 8)
            longest = _LONGEST_RUN if sign.symptom.is_error else _LONGEST_RUN_OF_PAGES
            least = _RUN
            if self._would_wait and self._is_alarming(sign):
                least = 1 if sign.symptom.kind in (Kind.ERROR, Kind.BAN) else 2  # a 404 is common
            if len(run) >= min(least << doublings, longest):
                return run[0]
        return self.suspects[0] if len(self.suspects) >= _MOST_SUSPECTS else None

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

    def controls_for(self, suspect: Suspect, earlier: Iterable[Control]) -> list[Control]:
        """The two most similar pages that answered differently, in any run of the job."""

        def likeness(pattern: Pattern) -> tuple[bool, bool]:
            return pattern == suspect.pattern, pattern.path[:1] == suspect.pattern.path[:1]

        patterns = sorted(self._controls, key=likeness)[::-1]
        own = [control for pattern in patterns for control in reversed(self._controls[pattern])]
        # An empty page may just end a list, whose used cursors give the same page. So the first
        # pages come first.
        first = [] if suspect.is_sign or suspect.node.history else self.first_controls
        doubted = {_name(each.request) for each in self.suspects if each.symptom == suspect.symptom}
        unfit = {suspect.symptom} if suspect.symptom.is_error else {suspect.symptom, UNREAD}
        controls = {
            (each.url, each.body): each
            for each in chain(first, own, earlier)
            if each.symptom not in unfit and (each.url, each.body) not in doubted
        }
        return list(controls.values())[:2]

    def take_false_alarm(self, tested: Suspect, began: float) -> list[Suspect]:
        """Take the suspects that the test has cleared.

        Later ones stay, since a block may have begun.
        """
        self._false_alarms[_alarm(tested.symptom)] += tested.is_sign
        if not tested.symptom.is_error and len(self._normal) < _NORMAL:
            self._normal.add(tested.symptom)
        return self.take(
            lambda other: (
                other.symptom in self._normal
                or (other.ended <= began and (other.symptom == tested.symptom or not other.is_sign))
            )
        )

    def _is_sign(self, page: Suspect, visit: Visit) -> bool:
        symptom, controls = page.symptom, self._controls.get(page.pattern, ())
        if page.is_retried:
            # A spider that asks again may have mended the cause, so only its second try is a sign.
            return any(other.node.page == page.node.page for other in self.suspects)
        if symptom.is_error:
            used_to_answer = bool(page.node.history or controls)
            # An errback that asks for something else, such as a new token, must get its turn.
            return not visit.unranked and (used_to_answer or symptom.kind is not Kind.MISSING)
        if symptom.kind is Kind.ANSWER or symptom in self._normal:
            return False
        used_to_differ = bool(page.node.history) or len(controls) > 1
        if not (self._would_wait or (used_to_differ and not visit.unranked)):
            return False
        if any(other.symptom == symptom for other in self.suspects):
            return True
        first = self._recent.pop((page.node.host, symptom), None)
        if first is None or first.node.page == page.node.page:
            return False
        if first.ended < self._last_good and not (controls and controls[-1].symptom == symptom):
            return False
        self.suspects.append(first)
        return True

    def _is_alarming(self, suspect: Suspect) -> bool:
        """Two pages that are alike say little, unless they lack something or have changed."""
        if suspect.symptom.is_error:
            return suspect.is_sign
        if suspect.node.history:
            return True
        return any(each.is_barren and each.symptom == suspect.symptom for each in self.suspects)

    def _is_barren(self, page: Suspect, visit: Visit) -> bool:
        if not (controls := self._controls.get(page.pattern)):
            return False
        last = controls[-1]
        return (last.has_items and not visit.items) or (last.has_links and not visit.link_count)

    def _note_good(self, page: Suspect, visit: Visit) -> None:
        if page.is_temporary:
            return
        self._last_good = max(self._last_good, page.started)
        is_query = page.request.method == "POST" and visit.items > 0
        if not (page.request.method == "GET" or is_query):
            return
        url, body = _name(page.request)
        control = Control(url, page.symptom, visit.items > 0, visit.link_count > 0, body)
        controls = self._controls.pop(page.pattern, None) or deque(maxlen=_CONTROLS)
        if controls and page.symptom.kind is Kind.PAGE and controls[-1].symptom == page.symptom:
            controls.pop()
        controls.append(control)
        self._controls[page.pattern] = controls
        if len(self.first_controls) < FIRST_CONTROLS and page.symptom != UNREAD:
            self.first_controls.append(control)
        if len(self._controls) > _PATTERNS:
            del self._controls[next(iter(self._controls))]


def _name(request: Request) -> tuple[str, bytes | None]:
    return request.url, None if request.method == "GET" else request.body


def _alarm(symptom: Symptom) -> object:
    return symptom if symptom.is_error else symptom.kind

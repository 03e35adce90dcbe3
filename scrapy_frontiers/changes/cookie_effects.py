"""Which pages give the crawl its cookies, and which cookies change what other pages say."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cachetools import LRUCache

from scrapy_frontiers.changes.checksums import short_digest
from scrapy_frontiers.changes.detection import ChangeCheck, Verdict
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.http import Response

logger = logging.getLogger(__name__)

#: A cookie that takes more values than this in one run needs no page in particular.
_FEW = 10
_MOST_COOKIES, _MOST_OF_A_PAGE = 10_000, 16
_LEAST_CHANGES = 3


@dataclass
class _Cookie:
    last_set: bytes | None = None
    times_changed: int = 0
    values_sent: set[bytes] = field(default_factory=set)
    #: Revisits, by whether it differed from their last visit's and whether they had changed.
    revisits: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    is_reported: bool = False

    @property
    def changes_pages(self) -> bool:
        """Pages change when it differs, and seldom otherwise."""
        count = self.revisits
        if (changed := count[True, True]) < _LEAST_CHANGES:
            return False
        rate = changed / (changed + count[True, False])
        expected = rate * (count[False, True] + count[False, False])
        is_switched = 1 < len(self.values_sent) <= _FEW and rate >= 0.1
        return 4 * count[False, True] <= expected and (expected >= _LEAST_CHANGES or is_switched)


class CookieEffects:
    def __init__(self) -> None:
        self._cookies: LRUCache[tuple[str, bytes], _Cookie] = LRUCache(_MOST_COOKIES)

    def is_giver(self, response: Response) -> bool:
        """Whether it is among the first to give some cookie a new value."""
        is_giver = False
        for header in response.headers.getlist("Set-Cookie"):
            name, _, value = header.partition(b";")[0].partition(b"=")
            cookie = self._cookie(response.url, name.strip())
            if value != cookie.last_set:
                cookie.last_set, cookie.times_changed = value, cookie.times_changed + 1
                is_giver |= cookie.times_changed <= _FEW
        return is_giver

    def note(self, request: Request, check: ChangeCheck) -> None:
        """A page's history has two bytes for the name of each cookie, and two for its value."""
        if check.verdict is Verdict.SKIPPED:
            return
        pairs = (
            pair.partition(b"=") for pair in (request.headers.get("Cookie") or b"").split(b"; ")
        )
        sent = {name: short_digest(value)[:2] for name, _, value in pairs if name}
        sent = dict(sorted(sent.items())[:_MOST_OF_A_PAGE])
        check.after.cookies = b"".join(short_digest(name)[:2] + sent[name] for name in sent)
        if (earlier := check.before.cookies) is None:
            return
        before = {
            earlier[at : at + 2]: earlier[at + 2 : at + 4] for at in range(0, len(earlier), 4)
        }
        for name, value in sent.items():
            cookie = self._cookie(request.url, name)
            cookie.revisits[
                before.get(short_digest(name)[:2]) != value, check.after.has_changed
            ] += 1
            if len(cookie.values_sent) <= _FEW:
                cookie.values_sent.add(value)

    def report(self) -> None:
        for (host, name), cookie in list(self._cookies.items()):
            if not cookie.is_reported and cookie.changes_pages:
                cookie.is_reported = True
                logger.warning(
                    "The cookie %r of %s seems to change what its pages say: %d changed when it "
                    "differed from their last visit's. Those changes may be false. Keep the spider "
                    "from the links that set it, as with FRONTIER_DENY.",
                    *(name.decode("latin-1")[:80], host, cookie.revisits[True, True]),
                )

    def _cookie(self, url: str, name: bytes) -> _Cookie:
        return self._cookies.setdefault((split(url).host, name), _Cookie())

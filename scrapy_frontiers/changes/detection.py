"""Check one page for changes: whether to ask for it, how, and what the answer means."""

from __future__ import annotations

import time
from copy import copy
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.changes import checksums
from scrapy_frontiers.changes.checksums import Method
from scrapy_frontiers.changes.endings import Ending, ending_of
from scrapy_frontiers.changes.history import History, ItemDigests
from scrapy_frontiers.changes.old_checksums import by_any_method
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.arguments import arguments_of
from scrapy_frontiers.model.nodes import RERUN, REVISIT, State

if TYPE_CHECKING:
    from scrapy import Request
    from scrapy.http import Response

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.nodes import Node
    from scrapy_frontiers.model.visits import Visit

REDIRECT = b"redirect"  # in place of a checksum
_LONGEST_VALIDATOR = 1024
_GONE = frozenset({404, 410})
_ENDED = frozenset({Ending.HTML, Ending.XML})


class Verdict(Enum):
    NEW = "new"
    CHANGED = "changed"
    UNCHANGED = "unchanged"
    GONE = "gone"
    SKIPPED = "skipped"

    @property
    def stat(self) -> str:
        return f"frontier/changes/{self.value}"


class SpiderVersion(NamedTuple):
    """A 304 will not do for a page whose last visit had another ``digest``. If that visit was
    before ``began``, which FRONTIER_FULL_PASS sets, the page's items all go on.
    """

    digest: bytes = b""
    began: float = 0.0


class ChangeCheck:
    """One visit of a page, with its retries. If it ends with no verdict, it has failed."""

    def __init__(
        self,
        node: Node,
        request: Request,
        config: Config,
        spider_version: SpiderVersion,
        first_try: Node | None,
    ) -> None:
        """``first_try`` is a failed node for the same page, whose errback yielded this one."""
        self.is_second_try = first_try is not None
        self._config = config
        self.began = time.time()
        self._sent: list[str] = []
        self.before = History.unpack((first_try or node).history)
        # Up to 0.4.0, must_run also meant that the page's items were owed.
        was_owed = self.before.must_run and self.before.item_digests is None
        is_wanted = self.before.visited < spider_version.began or request.meta.get(meta.FORCE)
        if node.flags & RERUN or was_owed or is_wanted:
            self.before.must_run, self.before.item_digests = True, ItemDigests.owed()
        #: What to remember, if all goes well.
        self.after = copy(self.before)
        self.after.is_retired, self.after.spider_version = False, spider_version.digest
        self.after.reads_more = self.after.has_lost_links = False
        self.after.failures = 0
        self.may_replay = may_replay(request, config)
        self.verdict: Verdict | None = None
        #: The response that says that it is gone.
        self.gone: Response | None = None
        #: The page yielded new arguments for a child that was in flight, and so could not take
        #: them.
        self.has_missed_child = False
        #: When the sitemap's pages last changed, by URL.
        self.lastmods: dict[str, float | None] = {}
        self.earlier_links: frozenset[int] | None = None
        #: False if it ends in a redirect instead.
        self.is_finished = False
        #: It has lost its end tag since its last visit.
        self.is_cut = False
        #: With an item key, whether its items have changed.
        self.has_new_items: bool | None = None
        self.has_new_link = False
        #: Another page in progress is reporting one of this page's changes, and may yet fail.
        self.is_unsure = False
        #: Where it now redirects to, if that is news.
        self.new_target = ""
        is_replayed = bool(node.flags & REVISIT)
        # A callback may have changed the objects of a request that was kept in memory.
        if not (is_replayed and self.before.arguments):
            self.after.arguments = arguments_of(request)
        self._has_new_arguments = self.after.arguments != self.before.arguments
        #: A 304 will not do.
        self.is_forced = bool(
            self._has_new_arguments
            or not self.before.checksum
            or self.before.must_run
            or self.before.reads_more
            or self.before.drops
            or spider_version.digest != self.before.spider_version
            or (node.depth < config.start_chain and not is_replayed)
        )

    def add_validators(self, request: Request) -> None:
        if self.is_forced or self.before.needs_body or request.method != "GET":
            return
        before = self.before
        for name, value in (
            ("If-None-Match", before.etag),
            ("If-Modified-Since", before.last_modified),
        ):
            if value and name not in request.headers:
                request.headers[name] = value
                self._sent.append(name)

    def force(self, request: Request) -> None:
        """Have the spider see it, and so ask for no 304."""
        self.is_forced = True
        self.remove_validators(request)

    def remove_validators(self, *requests: Request) -> None:
        """A redirect or a copy of the request must not send them for another page."""
        while self._sent:
            name = self._sent.pop()
            for request in requests:
                request.headers.pop(name, None)

    def read(self, request: Request, response: Response) -> None:
        before, after = self.before, self.after
        if response.status in _GONE:
            self.verdict = Verdict.GONE if before.checksum else None
            self.after, self.gone = History(self.began, is_retired=True, cell=before.cell), response
            self.after.is_dead_link = not before.checksum and (
                before.is_dead_link or not before.visited
            )
        elif response.status == 304:
            if self._sent:
                self.verdict, after.visited = Verdict.UNCHANGED, self.began
        elif response.status < 400:
            selector = request.meta.get(meta.CHANGE_SELECTOR, self._config.change_selector)
            # This stands if computing the real checksum raises.
            self._compare(checksums.short_digest(response.body))
            # With a key the items decide, so the cheapest checksum will do.
            method = Method.BYTES if self._config.item_key else Method.TEXT
            checksum = checksums.of_content(response, selector, method)
            is_comparable = before.method == method or before.checksum in (b"", REDIRECT)
            self._compare(
                checksum if is_comparable else by_any_method(response, selector, before.method)
            )
            after.is_diverted = False
            after.checksum, after.method, after.target = checksum, method, b""
            is_needed = bool(checksums.paging_headers(response))  # a validator covers only the body
            after.etag = b"" if is_needed else _validator(response, "ETag")
            after.last_modified = b"" if is_needed else _safe_last_modified(response)

    def read_ending(self, body: bytes) -> None:
        before = self.before
        self.after.ending = ending_of(body, before.ending)
        self.is_cut = self.after.ending is Ending.MISSING and before.ending in _ENDED
        if self.is_cut:  # it is believed next time
            before.ending = Ending.NONE if before.ending is Ending.HTML else Ending.MISSING

    def discard(self) -> None:
        """Forget the response, which has turned out to be a refusal."""
        self.verdict, self.after.is_retired, self.new_target = None, False, ""

    def note_target(self, url: str) -> None:
        before, target = self.before, checksums.short_digest(url)
        is_same = before.checksum == REDIRECT and before.target in (b"", target)
        self.after.target, self.new_target = target, "" if is_same or not before.checksum else url

    @property
    def is_retargeted(self) -> bool:
        return bool(self.new_target) and self.before.checksum == REDIRECT

    def read_redirect(self) -> None:
        """The target is a page of its own, so its content is not compared here."""
        self._compare(REDIRECT)
        self.after.etag = self.after.last_modified = b""
        self.after.ending, self.after.total = Ending.NONE, None

    def to_remember(self, visit: Visit) -> History:
        before, after = self.before, self.after
        if self.is_second_try:
            return History(self.began, is_retired=True, is_dead_link=True)
        is_delivered = visit.outcome is State.DONE
        if after.is_retired or (
            self.verdict is not None and (is_delivered or not self.is_finished)
        ):
            if not visit.is_repeat:
                has_unstored_link = visit.has_unstored_link and not self._config.continuous
                after.must_run = has_unstored_link or self.has_missed_child or self.is_unsure
            return after
        # The visit has failed. Keep the old history, and any reason why the spider must see the
        # page.
        if self._has_new_arguments:
            before.arguments = b""
        before.must_run |= self.is_finished and not visit.is_repeat  # its links are replaced
        before.is_retired, before.last_pass, before.failures = False, 0, before.failures + 1
        self.verdict = None
        return before

    def _compare(self, checksum: bytes) -> None:
        self.after.checksum, self.after.visited = checksum, self.began
        if not self.before.checksum:
            self.verdict = Verdict.NEW
        else:
            self.verdict = (
                Verdict.UNCHANGED if checksum == self.before.checksum else Verdict.CHANGED
            )


def may_replay(request: Request, config: Config) -> bool:
    return request.method == "GET" or config.revisit_all_methods


def _validator(response: Response, name: str) -> bytes:
    value = response.headers.get(name) or b""
    return value if len(value) <= _LONGEST_VALIDATOR else b""


def _safe_last_modified(response: Response) -> bytes:
    """A page that changed in the second of its response may change again within that second."""
    value = _validator(response, "Last-Modified")
    return b"" if value == response.headers.get("Date") else value

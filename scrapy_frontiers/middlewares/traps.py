"""End spider traps: by fixed limits, and by what each shape of URL brings."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakSet

from scrapy import Request, signals

from scrapy_frontiers.engine.hooks import watch_outputs
from scrapy_frontiers.middlewares.guard import Guard, is_page
from scrapy_frontiers.middlewares.limits import Limits
from scrapy_frontiers.middlewares.memory import Memory
from scrapy_frontiers.middlewares.novelty import Content, Novelty
from scrapy_frontiers.middlewares.sessions import Sessions, has_candidates
from scrapy_frontiers.middlewares.shapes import Shape, Shapes, Verdict, shape_of
from scrapy_frontiers.model import meta
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.unreadable import reading

if TYPE_CHECKING:
    from scrapy import Spider
    from scrapy.crawler import Crawler
    from scrapy.http import Response

    from scrapy_frontiers.frontier.backend import Backend
    from scrapy_frontiers.model.document import Document


logger = logging.getLogger(__name__)

# Carried by each request: how many pages, itself included, may go on its ancestors' good
# name. It is left out where it is 1, as for any link of a page that brought something new.
_CREDIT = "_frontier_credit"
_CREDIT_WHILE_UNSURE = 3


@dataclass(slots=True)
class _Parent:
    shape: Shape
    is_new: bool
    patience: int
    #: For links of the page's own shape, such as "next": a long good run earns a long gap.
    credit: int
    #: Its worth depends on links of a shape of which little has been fetched.
    is_unsure: bool = False
    #: It brought something new, or has the benefit of the doubt.
    invites: bool = True


class SpiderTrapMiddleware(Guard):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._limits = Limits(self._config)
        self._parents: WeakKeyDictionary[Request, _Parent] = WeakKeyDictionary()
        self._polls: WeakSet[Request] = WeakSet()
        crawler.signals.connect(self._open, signals.spider_opened)

    def process_request(self, request: Request, spider: Spider | None = None) -> None:
        is_seed = request.meta.get("is_start_request") and not request.meta.get("depth")
        is_retry = request.dont_filter and "retry_times" in request.meta
        if is_seed or is_retry or not _is_judged(request) or meta.holds_resource(request):
            return
        if request.dont_filter and not self._memory.add(f"unfiltered {request.url}"):
            self._polls.add(request)  # the spider means to fetch one URL again and again
            return
        shape, patience = shape_of(request.url), self._limits.of(request).trap_patience
        if limit := self._limits.exceeded(request):
            self._refuse(request, shape, limit, limit, "it exceeds a limit")
        if not patience:
            return
        if request.method == "GET" and (
            token := self._sessions.repeated_token(request.url, shape.host)
        ):
            self._refuse(request, shape, "session", "patience", f"only the token in {token} is new")
        credit = self._credit(request)
        is_cut = self._shapes.verdict(shape, patience, vouched=credit > 0) is Verdict.CUT
        if is_cut and credit <= 1 and not self._shapes.is_probe(shape):
            self._refuse(request, shape, "barren", "patience", "such pages bring nothing new")

    def process_response(
        self, request: Request, response: Response, spider: Spider | None = None
    ) -> Response:
        patience = self._limits.of(request).trap_patience
        is_judged = _is_judged(request) and request not in self._polls
        if not (patience and is_judged and 200 <= response.status < 300):
            return response
        with reading(self._crawler, response.url, "to find spider traps"):
            self._judge(request, response, patience)
        return response

    def _judge(self, request: Request, response: Response, patience: int) -> None:
        shape, credit = shape_of(request.url), self._credit(request)
        if has_candidates(request.url) or not self._shapes.is_trusted(shape):
            novelty, leads_on = self._read(request, response, shape, patience)
        else:
            novelty, leads_on = Novelty.NEW, True
        if leads_on:
            parent = _Parent(shape, True, patience, min(credit + 1, patience))
        else:
            parent = _Parent(shape, False, patience, max(credit - 1, 0), leads_on is None)
            if parent.is_unsure and credit:
                parent.credit = max(parent.credit, self._benefit_of_doubt(shape))
            parent.invites = parent.is_unsure and parent.credit > 0
        self._parents[request] = parent
        self._shapes.record(shape, Novelty.NEW if leads_on else novelty, vouched=credit > 0)
        self._memory.save()

    def _read(
        self, request: Request, response: Response, shape: Shape, patience: int
    ) -> tuple[Novelty, bool | None]:
        """What the page itself brings, and whether it or its links bring something new."""
        document = document_of(response)
        content = Content(response, document, shape.host)
        novelty = content.judge(self._memory)
        self._shapes.note_reading(shape, novelty)
        self._sessions.record(request.url, shape.host, content)
        return novelty, novelty is Novelty.NEW or self._leads_on(shape, document, patience)

    def _use_backend(self, backend: Backend) -> None:
        super()._use_backend(backend)
        self._memory = Memory(backend)
        self._shapes = Shapes(self._memory)
        self._sessions = Sessions(self._memory)

    def _open(self) -> None:
        watch_outputs(self._crawler, self._note_link)

    def _credit(self, request: Request) -> int:
        credit: int = request.meta.get(_CREDIT, 1)
        return credit or int(f"vouched {request.url.partition('#')[0]}" in self._memory)

    def _leads_on(self, shape: Shape, document: Document, patience: int) -> bool | None:
        """Whether the page has a new link to another shape that is productive; None if unsure."""
        others = {shape_of(url) for url in document.targets if not self._is_known(url)}
        verdicts = {
            self._shapes.is_productive(other, patience)
            for other in others
            if other.template != shape.template
        }
        return True if True in verdicts else None if None in verdicts else False

    def _benefit_of_doubt(self, shape: Shape) -> int:
        """Once for each template, so that links which the spider ignores keep no trap alive."""
        return _CREDIT_WHILE_UNSURE * self._memory.add(f"doubted {shape.template}")

    def _is_known(self, url: str) -> bool:
        return f"vouched {url}" in self._memory or f"linked {url}" in self._memory

    def _note_link(self, link: object, source: Request) -> object:
        if not isinstance(link, Request):
            return link
        link.meta.pop(_CREDIT, None)  # copied from the parent
        if (parent := self._parents.get(source)) is None:
            return link
        url, credit = link.url.partition("#")[0], int(parent.is_new)
        is_first = self._memory.add(f"{'vouched' if parent.is_new else 'linked'} {url}")
        if is_first and (parent.is_new or f"vouched {url}" not in self._memory):
            shape = shape_of(url)
            if parent.invites:
                self._shapes.invite(shape)
            is_heir = shape.name == parent.shape.name
            if is_heir:
                credit = max(credit, parent.credit)
                parent.credit *= parent.is_new  # a barren page has one heir, or credit would grow
            verdict = self._shapes.verdict(shape, parent.patience, vouched=credit > 0)
            if (verdict is not Verdict.GO and credit <= 1) or (is_heir and parent.is_unsure):
                link.priority -= 1
        if credit != 1 or not parent.is_new:
            link.meta[_CREDIT] = credit
        return link

    def _refuse(self, request: Request, shape: Shape, rule: str, setting: str, why: str) -> None:
        setting = f"FRONTIER_TRAP_{setting.upper()}"
        # A trap can make up shapes without end, but each stays in its region.
        is_known = self._memory.tally(shape.name).fetched > 0
        is_first = self._memory.add(f"logged {rule} {shape.name if is_known else shape.region}")
        logger.log(
            logging.INFO if is_first else logging.DEBUG,
            "Dropped %s as a spider trap (%s): %s. To allow URLs like %s, raise %s or set it to 0, "
            "for all hosts or in FRONTIER_TRAP_HOSTS.",
            *(request.url, rule, why, shape.name, setting),
        )
        self._memory.save()
        raise self._drop(Drop(f"trap/{rule}"), f"spider trap ({rule}): {why}; see {setting}")


def _is_judged(request: Request) -> bool:
    # A revisit is expected to bring nothing new.
    return is_page(request) and not any(map(request.meta.get, (meta.ALLOW_TRAP, meta.REVISIT)))

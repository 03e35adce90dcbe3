"""Reduce the result of a download to a signature, which all refusals of one block share."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urljoin

from lxml import etree
from scrapy.http import Response, TextResponse

from scrapy_frontiers.model.answers import Answer, answer_of
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance.html import HtmlDocument
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.relevance.text import HIDDEN, visible_text
from scrapy_frontiers.site_stats.hashes import hash_of

if TYPE_CHECKING:
    from scrapy import Request, Spider

_TEMPORARY = 302, 303, 307, "meta refresh"
_LARGEST_NOTICE = 64_000  # bytes
_LONGEST_NOTICE = 500  # words
_HREF = re.compile(r"""href=["']([^"'?#]*)""")
_SCRIPTS = etree.XPath("//script/text()|//script/@src", smart_strings=False)
_NAME = re.compile(r"(?<![\w+/-])[A-Za-z]{2,15}(?![\w+-])")
_DIGIT = re.compile("[0-9]")
_LONGEST_NUMBER = 4  # characters; a longer one may be an incident's number, an address or a time


class Kind(Enum):
    #: A real answer whatever the others say, such as a large page or a permanent redirect.
    ANSWER = auto()
    #: These two are real answers, unless many URLs give the same.
    PAGE = auto()
    REDIRECT = auto()
    MISSING = auto()
    ERROR = auto()
    #: The spider's own ``response_is_ban`` has said so.
    BAN = auto()


class Signature(NamedTuple):
    kind: Kind
    #: The status, the target of a redirect, or the hash of a page's words.
    detail: object = None

    @property
    def is_error(self) -> bool:
        return self.kind in (Kind.MISSING, Kind.ERROR, Kind.BAN)

    def __str__(self) -> str:
        if self.kind is Kind.PAGE:
            return "the same page as other URLs"
        if self.kind is Kind.REDIRECT:
            return f"a redirect to {self.detail}"
        if self.kind is Kind.BAN:
            return "a ban, by response_is_ban"
        return f"the status {self.detail}" if self.detail else "no response"


ANSWER, NO_RESPONSE, BAN = Signature(Kind.ANSWER), Signature(Kind.ERROR), Signature(Kind.BAN)

#: An answer whose words are not known.
UNREAD = Signature(Kind.ANSWER, 304)


def is_ban(spider: Spider, request: Request, response: Response) -> bool:
    """The method is the one that scrapy-rotating-proxies looks for."""
    judge = getattr(spider, "response_is_ban", None)
    return judge is not None and bool(judge(request, response))


def of_response(response: Response) -> Signature:
    status, answer = response.status, answer_of(response)
    if answer is Answer.GONE:
        return Signature(Kind.MISSING, status)
    if answer is Answer.REFUSED or status in (401, 403, 405, 407):
        return Signature(Kind.ERROR, status)
    if status in _TEMPORARY and (location := response.headers.get("Location")):
        return _redirect(urljoin(response.url, location.decode("latin-1")))
    if status == 304:
        return UNREAD
    if status >= 300 or len(response.body) > _LARGEST_NOTICE:
        return ANSWER
    text = _lasting_text(response) if isinstance(response, TextResponse) else ""
    if status == 202 and not response.body.strip():  # a firewall's way to ask for a challenge
        return Signature(Kind.ERROR, status)
    return Signature(Kind.PAGE, hash_of(text)) if text else ANSWER


def _lasting_text(response: TextResponse) -> str:
    """Its words and links, without what would differ between two notices of one block."""
    text = (document := document_of(response)).text
    if isinstance(document, HtmlDocument) and not text.strip():
        # It may say "Please enable JavaScript", or be JSON that was sent as HTML.
        root = document.root
        text = visible_text(root, HIDDEN - {"noscript"}) if len(root) else response.text
    if len(words := text.split(maxsplit=_LONGEST_NOTICE)) > _LONGEST_NOTICE:
        return ""
    words = [word for word in words if word.isalpha() or _is_lasting(word)]
    own = "/", split(response.url).path, response.url.partition("?")[0]
    links = [link for link in _HREF.findall(response.text) if link not in own]
    if not words and isinstance(document, HtmlDocument) and len(document.root):
        words = _NAME.findall(" ".join(_SCRIPTS(document.root)))  # a challenge may be all script
    return " ".join(words + links) if words else ""


def _is_lasting(word: str) -> bool:
    """False for a long number, and for what may be an echo of the URL."""
    return "/" not in word and (len(word) <= _LONGEST_NUMBER or not _DIGIT.search(word))


def of_redirect(request: Request) -> Signature:
    is_temporary = request.meta.get("redirect_reasons", [None])[-1] in _TEMPORARY
    return _redirect(request.url) if is_temporary else ANSWER


def _redirect(target: str) -> Signature:
    return Signature(Kind.REDIRECT, target.partition("?")[0])

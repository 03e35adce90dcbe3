"""Reduce the result of a download to what it would share with the others of a block."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from scrapy import Request, Spider
from scrapy.http import Response, TextResponse
from xxhash import xxh3_64_intdigest

from scrapy_frontiers.model.answers import Answer, answer_of

_TEMPORARY = 302, 303, 307, "meta refresh"
_LARGEST_NOTICE = 64_000  # bytes
_LONGEST_NOTICE = 500  # words
_MARKUP = re.compile(rb"<script.*?</script>|<[^>]*>", re.DOTALL)
_HREF = re.compile(rb"""href=["']([^"'?#]*)""")
_DIGITS = b"0123456789"
_LONGEST_NUMBER = 4  # characters; a longer one may be an incident's number, an address or a time


class Kind(Enum):
    #: An honest answer whatever the others say, such as a large page or a permanent redirect.
    ANSWER = auto()
    #: These two are honest, unless many URLs give the same.
    PAGE = auto()
    REDIRECT = auto()
    MISSING = auto()
    ERROR = auto()
    #: The spider's own ``response_is_ban`` has said so.
    BAN = auto()


class Symptom(NamedTuple):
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


ANSWER, NO_RESPONSE, BAN = Symptom(Kind.ANSWER), Symptom(Kind.ERROR), Symptom(Kind.BAN)

#: An answer whose words are not known.
UNREAD = Symptom(Kind.ANSWER, 304)


def is_ban(spider: Spider, request: Request, response: Response) -> bool:
    """The method is the one that scrapy-rotating-proxies looks for."""
    judge = getattr(spider, "response_is_ban", None)
    return judge is not None and bool(judge(request, response))


def of_response(response: Response) -> Symptom:
    status, answer = response.status, answer_of(response)
    if answer is Answer.GONE:
        return Symptom(Kind.MISSING, status)
    if answer is Answer.REFUSED or status in (401, 403, 407):
        return Symptom(Kind.ERROR, status)
    if status in _TEMPORARY and (location := response.headers.get("Location")):
        return _redirect(urljoin(response.url, location.decode("latin-1")))
    if status == 304:
        return UNREAD
    if status >= 300 or len(response.body) > _LARGEST_NOTICE:
        return ANSWER
    if not isinstance(response, TextResponse):
        return ANSWER
    text = _lasting_text(response)
    return Symptom(Kind.PAGE, xxh3_64_intdigest(text)) if text else ANSWER


def _lasting_text(response: Response) -> bytes:
    """Its words and links, without what would differ between two notices of one block."""
    if len(words := _MARKUP.sub(b" ", response.body).split()) > _LONGEST_NOTICE:
        return b""
    words = [word for word in words if word.isalpha() or _is_lasting(word)]
    own = b"/", urlsplit(response.url).path.encode(), response.url.partition("?")[0].encode()
    links = [link for link in _HREF.findall(response.body) if link not in own]
    return b" ".join(words + links) if words else b""


def _is_lasting(word: bytes) -> bool:
    """False for a long number, and for what may be an echo of the URL."""
    is_short = len(word) <= _LONGEST_NUMBER
    return b"/" not in word and (is_short or word.translate(None, _DIGITS) == word)


def of_redirect(request: Request) -> Symptom:
    is_temporary = request.meta.get("redirect_reasons", [None])[-1] in _TEMPORARY
    return _redirect(request.url) if is_temporary else ANSWER


def _redirect(target: str) -> Symptom:
    return Symptom(Kind.REDIRECT, target.partition("?")[0])

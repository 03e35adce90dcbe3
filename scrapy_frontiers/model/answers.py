"""The one outcome of a page, which all features share."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import TYPE_CHECKING

from scrapy.exceptions import IgnoreRequest
from twisted.python.failure import Failure

from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy.http import Response

#: The start of the stored reason of a page that a block has failed.
REFUSED = "Refused with "
_REFUSAL = re.compile(rf"{REFUSED}|HTTP status (40[13578]|429|5)")
_ANSWERING_FAILURE = re.compile(r"HTTP status 4(?!08|29)|IgnoreRequest|HttpError")


class Answer(Enum):
    ANSWERED = auto()
    GONE = auto()
    #: Or the request has failed. Such an answer teaches nothing, replaces no checksum and proves no
    #: removal.
    REFUSED = auto()


def answer_of(result: Response | Failure) -> Answer:
    """As far as one result shows it. Only a test can tell a block from a 403 or a 404."""
    if isinstance(result, Failure):
        return Answer.ANSWERED if isinstance(result.value, IgnoreRequest) else Answer.REFUSED
    if result.status >= 500 or result.status in (408, 429):
        return Answer.REFUSED
    return Answer.GONE if result.status in (404, 410) else Answer.ANSWERED


def has_answered(node: Node) -> bool:
    """Whether a finished page's last visit has shown what it holds, even if that is nothing."""
    return node.state is State.DONE or bool(_ANSWERING_FAILURE.match(node.reason or ""))


def is_refusal(reason: str) -> bool:
    """Whether a failed page's reason is an answer with which a host may turn a crawl away."""
    return _REFUSAL.match(reason) is not None

"""Tell a site's honest answer from a refusal or a failure."""

from __future__ import annotations

from scrapy.http import Response
from twisted.python.failure import Failure

from scrapy_frontiers.model.drops import GuardDrop


def is_answer(result: Response | Failure) -> bool:
    if isinstance(result, Failure):
        return isinstance(result.value, GuardDrop)
    return result.status < 500 and result.status not in (408, 429)

"""Which requests the crawl may repeat of its own accord, without changing the site's state."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from scrapy_frontiers.model.private import private_values
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from scrapy_frontiers.model.visits import Visit

_LOGOUT = re.compile(r"(?i)(?<![bB])(log|sign)[-_]?(out|off)|abmelden|d(e|%C3%A9)connexion")
_LINKS_TO_CHECK = 20


def logs_out(url: str) -> bool:
    return _LOGOUT.search(split(url).target) is not None


def is_safe_to_repeat(visit: Visit) -> bool:
    """A POST that has brought items is taken for a query."""
    request = visit.request
    is_reading = request.method == "GET" or (request.method == "POST" and visit.items > 0)
    return is_reading and not (visit.sets_cookie or logs_out(request.url) or _gives_token(visit))


def _gives_token(visit: Visit) -> bool:
    """Whether the spider has posted its form, or has sent a value that it did not have before."""
    ends = visit.unranked[:_LINKS_TO_CHECK] + visit.unranked[_LINKS_TO_CHECK:][-_LINKS_TO_CHECK:]
    for link in (each.request for each in ends if each.request is not None):
        if link.method != "GET" and visit.request.method == "GET":
            return True
        if (found := private_values(link)) and not set(found) <= set(private_values(visit.request)):
            return True
    return False

"""Keep a URL from ``scrapy frontier add`` from standing in for the spider's own request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.nodes import ADDED, IN_FLIGHT, Node, State

if TYPE_CHECKING:
    from scrapy import Request

_SCRAPYS_OWN_META = frozenset({"depth", "is_start_request"})


def supersedes(request: Request, node: Node) -> bool:
    """Whether the spider's request must run, although an added URL has the same key."""
    if not node.flags & ADDED:
        return False
    return node.state not in {State.DONE, *IN_FLIGHT} or not is_plain(request)


def is_plain(request: Request) -> bool:
    """Whether the request gives the spider nothing that the added URL did not."""
    own_meta = [key for key in request.meta.keys() - _SCRAPYS_OWN_META if str(key)[:1] != "_"]
    callback = getattr(request.callback or "", "__name__", "" if request.callback else "parse")
    return callback == "parse" and not (request.cb_kwargs or request.cookies or own_meta)

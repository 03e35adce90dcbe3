"""Tell a page that has been cut short, by its missing end tag."""

from __future__ import annotations

import re
from enum import IntEnum

_PROLOGUE = rb"(?:\xef\xbb\xbf|\s|<!--(?:(?!-->).)*-->|<(?!!--)[?!][^>]*>)*"
_ROOT = re.compile(_PROLOGUE + rb"<([\w:.-]+)(?:\s[^>]*?)?(/?)>", re.DOTALL)
_XML = re.compile(rb"(?:\w+:)?(?:urlset|sitemapindex|rss|rdf|feed)", re.IGNORECASE)
_HEAD = 4096  # bytes


class Ending(IntEnum):
    """The numbers are stored."""

    #: It need not have one.
    NONE = 0
    HTML = 1
    XML = 2
    #: XML must have one, so it is known not to be whole.
    MISSING = 3


def ending_of(body: bytes, before: Ending) -> Ending:
    """HTML may do without its end tag, so there it is missed only on a page that had one."""
    head = body[:_HEAD]
    if (root := _ROOT.match(head)) is None:
        is_stump = head.strip()[:1] in (b"", b"<") and len(body) < _HEAD
        return Ending.MISSING if is_stump and before is not Ending.NONE else Ending.NONE
    name = root[1]
    is_ended = bool(root[2]) or any(body.rfind(b"</" + n) > 0 for n in (name, name.swapcase()))
    if name.lower() == b"html":
        return Ending.HTML if is_ended else Ending.MISSING if before is Ending.HTML else Ending.NONE
    if _XML.fullmatch(name) or b"<?xml" in head[: root.start(1)]:
        return Ending.XML if is_ended else Ending.MISSING
    return Ending.NONE

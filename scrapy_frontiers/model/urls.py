"""Split a URL into the parts by which URLs are compared. Unlike urlsplit, this never raises."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

# A semicolon begins a parameter only before a name and "=", and not as in /questions/1;2;3.
_URL = re.compile(r"([^/]*//[^/?#]*)?(([^?#;]*(?:;(?![^/;=?#]*=)[^?#;]*)*)[?;]?([^#]*))")
_SEPARATOR = re.compile("[&?]|;(?=[^&;=]*=)")


class Url(NamedTuple):
    """The examples are of ``http://a.example/shop;id=1?page=2#top``."""

    #: ``http://a.example``
    origin: str
    #: ``/shop``
    path: str
    #: ``id=1`` and ``page=2``
    parameters: tuple[str, ...]
    #: ``/shop;id=1?page=2``
    target: str

    @property
    def host(self) -> str:
        """With its port."""
        return self.origin.rpartition("//")[2].rpartition("@")[2].lower()


@lru_cache(4096)  # several parts of a crawl ask one after another
def split(url: str) -> Url:
    match = _URL.match(url)
    assert match is not None
    origin, target, path, query = match.groups("")
    parameters = tuple(filter(None, _SEPARATOR.split(query))) if query else ()
    return Url(origin, path or "/", parameters, target if path else f"/{target}")

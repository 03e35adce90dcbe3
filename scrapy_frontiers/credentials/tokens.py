"""The private values of this round's requests, which stored requests get in place of older ones."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec import Struct, msgpack

from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.private import Place, replace_private
from scrapy_frontiers.model.redaction import is_password_name
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from scrapy import Request

    from scrapy_frontiers.frontier.backend import Metadata

_PREFIX = "token "
_MOST_VALUES, _MOST_OWN = 8, 100_000
#: It stands for a secret that was removed. So few digits tell tokens apart, and betray none.
_BLANK = re.compile(r"~removed-[0-9a-f]{3}~")


class MissingSecret(Exception):
    """The spider has not given, in this round, a secret that a stored request needs."""


class _Values(Struct):
    """What one origin's requests have had in one place. The fields are stored by name."""

    is_secret: bool
    #: The first such request: its key, and its page's key or None for a start request.
    key: int
    parent: int | None
    #: The digests of that request's value, and of those that it had in earlier runs.
    first: str
    retired: list[str] = []
    #: The latest is last. One that each run gives anew is blank.
    current: list[str] = []
    #: Requests of one page differ in it, so no value can stand for another.
    is_varied: bool = False


class Tokens:
    def __init__(self, metadata: Metadata, renewed: Callable[[Place, str, str], None]) -> None:
        self._metadata, self._renewed = metadata, renewed
        self._all: dict[str, _Values] = {}
        #: The page that last gave a value for each name, and that value.
        self._latest: dict[str, tuple[int | None, str]] = {}
        #: By name, the first request's value in this run.
        self._firsts: dict[str, str] = {}
        #: By name and blank, the values that stay in this process.
        self._own: LRUCache[tuple[str, str], str] = LRUCache(_MOST_OWN)

    def start(self) -> None:
        self._metadata.watch_shared(_PREFIX, self._receive)

    @property
    def has_secrets(self) -> bool:
        return any(values.is_secret for values in self._all.values())

    def start_requests(self) -> set[int]:
        """The keys of those that may bring new values."""
        return {values.key for values in self._all.values() if values.parent is None}

    def sources(self) -> set[int]:
        """The keys of the pages whose callbacks have first used a secret."""
        return {v.parent for v in self._all.values() if v.is_secret and v.parent is not None}

    def note(
        self,
        url: str,
        found: Iterable[tuple[Place, str]],
        key: int,
        parent: int | None,
        *,
        is_repeat: bool = False,
    ) -> None:
        """``is_repeat`` says that each run makes this request afresh, as a start request is."""
        for place, value in found:
            name, is_password = _name(url, place), _is_password(place)
            first = "" if is_password else fingerprint(value)
            values = self._all.get(name) or _Values(place.is_secret, key, parent, first)
            before = msgpack.encode(values) if name in self._all else b""
            self._all[name] = values
            if is_repeat and key == values.key and name not in self._latest and not is_password:
                self._replace_first(name, place, value)
            last_parent, last = self._latest.get(name, (parent, value))
            values.is_varied |= last_parent == parent and last != value
            self._latest[name] = parent, value
            if is_password or (is_repeat and parent is None):
                self._own[name, _blank(value)] = value
            kept = _blank(value) if self._own.get((name, _blank(value))) == value else value
            if kept not in values.current and not _is_closed(values):
                values.current = [*values.current[1 - _MOST_VALUES :], kept]
            if (after := msgpack.encode(values)) != before:
                self._metadata.share(name, after, split(url).host)

    def refresh(self, request: Request, *, is_old: bool) -> Request:
        """``is_old`` says that it was made for an earlier visit. Raises MissingSecret."""

        def change(place: Place, value: str) -> str:
            if (values := self._all.get(name := _name(request.url, place))) is not None:
                if values.retired and fingerprint(value) in values.retired:
                    return self._firsts.get(name, value)
                if (is_old or _BLANK.fullmatch(value)) and (new := _stand_in(values, place, value)):
                    value = self._own.get((name, new), new)
            return _unless_blank(place, value)

        return replace_private(request, change)

    def _replace_first(self, name: str, place: Place, new: str) -> None:
        values, self._firsts[name] = self._all[name], new
        if fingerprint(new) != (old := values.first):
            values.retired = [
                *(v for v in values.retired[-_MOST_VALUES:] if v != fingerprint(new)),
                old,
            ]
            values.first = fingerprint(new)
            values.current = [v for v in values.current if _blank(v) != _blank_of(old)]
            self._renewed(place, old, new)

    def _receive(self, name: str, value: bytes) -> None:
        self._all[name] = msgpack.decode(value, type=_Values)


def without_secrets(request: Request) -> Request:
    """The request itself if it has none."""
    return replace_private(
        request, lambda place, value: _blank(value) if place.is_secret else value
    )


def _stand_in(values: _Values, place: Place, value: str) -> str | None:
    """The same value if it is still in use, or else the one that has taken its place."""
    is_renewable = place.part == "header" and place.is_secret and not values.is_varied
    if is_renewable or (len(values.current) == 1 and not values.is_varied):
        return values.current[-1]
    same = [each for each in values.current if _blank(value) == _blank(each)]
    return same[0] if len(same) == 1 and not _is_closed(values) else None


def _is_closed(values: _Values) -> bool:
    """Each request seems to have a value of its own, so there is no use in keeping more."""
    return len(values.current) >= _MOST_VALUES and (values.is_varied or not values.is_secret)


def _unless_blank(place: Place, value: str) -> str:
    if _BLANK.fullmatch(value):
        raise MissingSecret(f"its {place.name} was removed when it was done, and is not known now")
    return value


def fingerprint(value: str) -> str:
    return digest(value)[:8]


def _blank(value: str) -> str:
    return value if _BLANK.fullmatch(value) else _blank_of(fingerprint(value))


def _blank_of(digits: str) -> str:
    return f"~removed-{digits[:3]}~"


def _is_password(place: Place) -> bool:
    return is_password_name(place.name) or "proxy" in place.name.lower()


def _name(url: str, place: Place) -> str:
    parts = split(url)
    return f"{_PREFIX}{parts.origin.partition(':')[0]}://{parts.host} {place.part} {place.name}"

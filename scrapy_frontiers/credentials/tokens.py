"""The private values of this round's requests, which stored requests get in place of older ones."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack

from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.private import Place, replace_private
from scrapy_frontiers.model.urls import split

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from scrapy import Request

    from scrapy_frontiers.frontier.backend import Metadata

_PREFIX = "token "
_MOST_VALUES = 8
#: It stands for a secret that was removed. So few digits tell tokens apart, and betray none.
_BLANK = re.compile(r"~removed-[0-9a-f]{3}~")


class MissingSecret(Exception):
    """The spider has not given, in this round, a secret that a stored request needs."""


class _Values(Struct):
    """What one origin's requests have had in one place. The fields are stored by name."""

    is_secret: bool
    #: The first such request: its key, its page's key or None for a start request, and its value.
    key: int
    parent: int | None
    first: str
    #: The latest is last.
    current: list[str]
    #: Those that the first request had in earlier runs.
    retired: list[str] = []
    #: Requests of one page differ in it, so no value can stand for another.
    is_varied: bool = False


class Tokens:
    def __init__(self, metadata: Metadata, renewed: Callable[[Place, str, str], None]) -> None:
        self._metadata, self._renewed = metadata, renewed
        self._all: dict[str, _Values] = {}
        #: The page that last gave a value for each name, and that value.
        self._latest: dict[str, tuple[int | None, str]] = {}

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
            name = _name(url, place)
            if (values := self._all.get(name)) is None:
                values = self._all[name] = _Values(place.is_secret, key, parent, value, [])
            before = msgpack.encode(values)
            if is_repeat and key == values.key and name not in self._latest:
                self._replace_first(values, place, value)
            last_parent, last = self._latest.get(name, (parent, value))
            values.is_varied |= last_parent == parent and last != value
            self._latest[name] = parent, value
            if value not in values.current and not _is_closed(values):
                values.current = [*values.current[1 - _MOST_VALUES :], value]
            if (after := msgpack.encode(values)) != before:
                self._metadata.share(name, after)

    def refresh(self, request: Request, *, is_old: bool) -> Request:
        """``is_old`` says that it was made for an earlier visit. Raises MissingSecret."""

        def change(place: Place, value: str) -> str:
            values, is_blank = self._all.get(_name(request.url, place)), _BLANK.fullmatch(value)
            if values is not None and value in values.retired:
                return values.first
            if values is not None and (is_blank or is_old):
                return _stand_in(values, place, value) or _unless_blank(place, value)
            return _unless_blank(place, value)

        return replace_private(request, change)

    def _replace_first(self, values: _Values, place: Place, new: str) -> None:
        if new != (old := values.first):
            values.retired = [*(v for v in values.retired[-_MOST_VALUES:] if v != new), old]
            values.first, values.current = new, [v for v in values.current if v != old]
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
    same = [each for each in values.current if value in (each, _blank(each))]
    return same[0] if len(same) == 1 and not _is_closed(values) else None


def _is_closed(values: _Values) -> bool:
    """Each request seems to have a value of its own, so there is no use in keeping more."""
    return len(values.current) >= _MOST_VALUES and (values.is_varied or not values.is_secret)


def _unless_blank(place: Place, value: str) -> str:
    if _BLANK.fullmatch(value):
        raise MissingSecret(f"its {place.name} was removed when it was done, and is not known now")
    return value


def _blank(value: str) -> str:
    return value if _BLANK.fullmatch(value) else f"~removed-{digest(value)[:3]}~"


def _name(url: str, place: Place) -> str:
    parts = split(url)
    return f"{_PREFIX}{parts.origin.partition(':')[0]}://{parts.host} {place.part} {place.name}"

"""Group URLs into patterns, such as ``shop.example/product/*?tab=reviews``."""

from __future__ import annotations

import mimetypes
import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

ANY, NUMBER = "*", "0"
#: A place in a URL that has had more names than this holds data, not a choice of section or view.
_MAX_NAMES = 32
_MAX_PARTS = 12  # segments, and parameters
_DEEPEST_FOLDER = 3  # that has a tally of its own

_URL = re.compile(r"(?:[^/]*//)?(?:[^/?#@]*@)?([^/?#]*)([^?#;]*)[?;]?([^#]*)")
_SEPARATOR = re.compile("[&;?]")
_DIGITS = re.compile(r"\d+")
_NUMBER = re.compile(r"[\d_.,-]*\d[\d_.,-]*")
_NAME = re.compile(r"[^\W\d]{1,24}(?:[.-]+[^\W\d]{1,24}){0,2}|-[a-z_]+")
_LONGEST_COUNT = 6  # digits; a longer number is a time or a token
_EXTENSIONS = {*mimetypes.types_map, ".php", ".asp", ".aspx", ".jsp", ".cgi", ".gz", ".atom"}


class Scope(IntEnum):
    """Which URLs a pattern stands for. The numbers are stored."""

    EXACT = 0
    SHAPE = 1  #: these parameters, with any values
    VALUE = 2  #: any parameters beside this one, with this value
    PARAMETER = 3  #: any parameters beside this one
    PATH = 4  #: any parameters
    FOLDER = 5  #: anything in this folder


class Pattern(NamedTuple):
    """The fields are stored by position."""

    host: str
    path: tuple[str, ...]
    parameters: tuple[tuple[str, str], ...] = ()
    callback: str = ""
    scope: Scope = Scope.EXACT

    def __str__(self) -> str:
        path = "/".join(re.sub(rf"^{NUMBER}\b", "N", segment) for segment in self.path)
        query = "&".join(f"{k}={'N' if v == NUMBER else v}" for k, v in self.parameters)
        callback = f" ({self.callback})" if self.callback else ""
        return f"{self.host}/{path}{'?' if query else ''}{query}{callback}"

    @property
    def selectors(self) -> list[tuple[str, str]]:
        """The parameters whose values choose a view."""
        return [pair for pair in self.parameters if pair[1] not in (ANY, NUMBER)]

    @property
    def has_wildcard(self) -> bool:
        is_in_path = any(segment[0] in (ANY, NUMBER) for segment in self.path)
        return is_in_path or len(self.selectors) < len(self.parameters)

    @property
    def shape(self) -> Pattern:
        names = dict.fromkeys((name, ANY) for name, _ in self.parameters)
        return self._replace(parameters=tuple(names), scope=Scope.SHAPE)

    @property
    def folder(self) -> Pattern:
        return Pattern(self.host, self.path[:1], scope=Scope.FOLDER)

    def part(self, scope: Scope, *parameters: tuple[str, str]) -> Pattern:
        return Pattern(self.host, self.path, parameters, "", scope)

    def groups(self) -> Iterator[Pattern]:
        """The wider patterns that it belongs to."""
        yield from (self.folder, self.part(Scope.PATH))
        for depth in range(2, min(len(self.path), _DEEPEST_FOLDER + 1)):
            yield Pattern(self.host, self.path[:depth], scope=Scope.FOLDER)
        if self.parameters:
            yield (shape := self.shape)
            yield from (self.part(Scope.PARAMETER, pair) for pair in shape.parameters)
            yield from (self.part(Scope.VALUE, pair) for pair in self.selectors)


class Url(NamedTuple):
    host: str
    segments: list[str]
    parameters: list[tuple[str, str]]


def split(url: str) -> Url:
    match = _URL.match(url)
    assert match is not None
    host, path, query = match.groups()
    pairs = (pair.partition("=") for pair in _SEPARATOR.split(query) if pair) if query else ()
    segments = [segment for segment in unquote(path).lower().split("/") if segment]
    return Url(host.lower(), segments, [(name, value) for name, _, value in pairs])


def extension_of(segment: str) -> str:
    extension = segment[segment.rfind(".") :]
    return extension if extension in _EXTENSIONS else ""


@lru_cache(20_000)
def outline(url: str, callback: str = "") -> Pattern:
    """The pattern as far as one URL shows it. ``PatternTree.fold`` knows more."""
    host, segments, pairs = split(url)
    parameters = sorted({_parameter(*pair) for pair in pairs})[:_MAX_PARTS] if pairs else ()
    return Pattern(host, tuple(map(_segment, segments[:_MAX_PARTS])), tuple(parameters), callback)


@lru_cache(4096)
def _segment(segment: str) -> str:
    extension = extension_of(segment)
    stem = segment.removesuffix(extension)
    return segment if _NAME.fullmatch(stem) else _blank(stem, len(stem)) + extension


@lru_cache(4096)
def _parameter(name: str, value: str) -> tuple[str, str]:
    is_word = not value or (_NAME.fullmatch(value) and "." not in value)
    name = _DIGITS.sub(NUMBER, unquote(name))[:40]
    return name, value if is_word else _blank(value, _LONGEST_COUNT)


def _blank(text: str, longest_number: int) -> str:
    return NUMBER if len(text) <= longest_number and _NUMBER.fullmatch(text) else ANY


#: The path before a segment and "", or a whole path and the name of a parameter with "=".
Place = tuple[tuple[str, ...], str]


class PatternTree:
    """The names that one host's URLs have had in each place."""

    def __init__(self, wild: set[Place], sections: set[tuple[str, ...]]) -> None:
        #: The places that have had too many names. They only grow in number.
        self.wild = wild
        #: The paths that keep their last name, although its place is wild.
        self.sections = sections
        self._names: dict[Place, set[str]] = {}

    def fold(self, pattern: Pattern) -> Pattern:
        if not (wild := self.wild):
            return pattern
        path: tuple[str, ...] = ()
        for segment in pattern.path:
            is_wild = (path, "") in wild and segment[0] not in (ANY, NUMBER)
            is_wild = is_wild and (*path, segment) not in self.sections
            path += (ANY + extension_of(segment) if is_wild else segment,)
        parameters = {
            (name, ANY if value != NUMBER and (path, f"{name}=") in wild else value)
            for name, value in pattern.parameters
        }
        return Pattern(pattern.host, path, tuple(sorted(parameters)), *pattern[3:])

    def learn(self, pattern: Pattern) -> Place | None:
        """Note the names of a folded pattern. Return the place that has turned wild, if any."""
        places = [((pattern.path[:n], ""), name) for n, name in enumerate(pattern.path)]
        places += [((pattern.path, f"{name}="), value) for name, value in pattern.selectors]
        for place, name in places:
            names = self._names.setdefault(place, set())
            names.add(name)
            if len(names) > _MAX_NAMES and place not in self.wild:
                self.wild.add(place)
                return place
        return None

    def varies(self, pattern: Pattern, parameter: str) -> bool:
        return len(self._names.get((pattern.path, f"{parameter}="), ())) > 1

    def forget_names(self) -> None:
        self._names.clear()

"""Group URLs into patterns, such as ``shop.example/product/*?tab=reviews``."""

from __future__ import annotations

import mimetypes
import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from scrapy_frontiers.model.redaction import is_key_name
from scrapy_frontiers.model.urls import split

ANY, NUMBER = "*", "0"
#: A place in a URL that has had more names than this holds data, not a choice of section or view.
_MAX_NAMES = 32
_MAX_PARTS = 12  # segments, and parameters
_DEEPEST_FOLDER = 3  # that is a node of the tree

_DIGITS = re.compile(r"\d+")
NUMERAL = re.compile(r"[\d_.,-]*\d[\d_.,-]*")
_NAME = re.compile(r"[^\W\d]{1,24}(?:[.-]+[^\W\d]{1,24}){0,2}|-[a-z_]+")
_LONGEST_COUNT = 6  # digits; a longer number is a time or a token
_EXTENSIONS = {*mimetypes.types_map, ".php", ".asp", ".aspx", ".jsp", ".cgi", ".gz", ".atom"}


class Scope(IntEnum):
    """Which URLs a pattern stands for. The numbers are stored."""

    EXACT = 0
    SHAPE = 1  #: only in an account of format 1
    VALUE = 2  #: any parameters beside this one, with this value
    PARAMETER = 3  #: any parameters beside this one
    PATH = 4  #: any parameters
    FOLDER = 5  #: anything in this folder, or with no path on this host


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
        return is_in_path or bool(self.data_names)

    @property
    def is_plain(self) -> bool:
        """Whether it is like ``/blog/*`` or ``/show?id=N``, with no choice of a view or filter."""
        return len(self.parameters) <= 1 and not self.selectors

    @property
    def is_section(self) -> bool:
        """Whether it is plain, and has no parameter but perhaps a number."""
        return self.is_plain and all(value == NUMBER for _, value in self.parameters)

    @property
    def is_record_like(self) -> bool:
        """Whether it ends in data, as ``/p/N`` does and ``/p/N/print`` does not, and is short."""
        ends_in_data = self.path[-1:] and self.path[-1][0] in (ANY, NUMBER)
        return bool(ends_in_data or self.data_names) and len(self.parameters) <= 3

    @property
    def data_names(self) -> list[str]:
        return [name for name, value in self.parameters if value in (ANY, NUMBER)]

    @property
    def root(self) -> Pattern:
        return Pattern(self.host, (), scope=Scope.FOLDER)

    def is_like(self, link: Pattern) -> bool:
        """Whether a link could continue a trap: it has the same path, or a new name in the same
        folder.
        """
        is_beside = link.path[:1] == self.path[:1] and not link.has_wildcard
        return link.host == self.host and (link.path == self.path or is_beside)


@lru_cache(20_000)
def lineages(pattern: Pattern) -> tuple[tuple[Pattern, ...], ...]:
    """The ways from a pattern up to the root of its tree: one through each of its parameters."""
    host, path = pattern.host, pattern.path
    depths = range(min(len(path), _DEEPEST_FOLDER), -1, -1)
    above = (
        Pattern(host, path, scope=Scope.PATH),
        *(Pattern(host, path[:depth], scope=Scope.FOLDER) for depth in depths),
    )
    parts: list[tuple[Pattern, ...]] = [
        (
            Pattern(host, path, ((name, value),), scope=Scope.VALUE),
            Pattern(host, path, ((name, ANY),), scope=Scope.PARAMETER),
        )
        for name, value in pattern.parameters
    ]
    return tuple((pattern, *part, *above) for part in parts or [()])


@lru_cache(20_000)
def nodes_of(pattern: Pattern) -> tuple[Pattern, ...]:
    """The pattern, and each wider one that its evidence also counts for."""
    return tuple(dict.fromkeys(node for lineage in lineages(pattern) for node in lineage))


def extension_of(segment: str) -> str:
    extension = segment[segment.rfind(".") :]
    return extension if extension in _EXTENSIONS else ""


@lru_cache(20_000)
def outline(url: str, callback: str = "") -> Pattern:
    """The pattern as far as one URL shows it. ``PatternTree.fold`` knows more."""
    parts = split(url)
    segments = [segment for segment in unquote(parts.path).lower().split("/") if segment]
    path, parameters = (
        map(outline_segment, segments),
        sorted(set(map(_parameter, parts.parameters))),
    )
    return Pattern(parts.host, tuple(path)[:_MAX_PARTS], tuple(parameters[:_MAX_PARTS]), callback)


@lru_cache(4096)
def outline_segment(segment: str) -> str:
    extension = extension_of(segment)
    stem = segment.removesuffix(extension)
    return segment if _NAME.fullmatch(stem) else _blank(stem, len(stem)) + extension


@lru_cache(4096)
def _parameter(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return _DIGITS.sub(NUMBER, unquote(name))[:40], outline_value(value, name)


def outline_value(value: str, name: str = "") -> str:
    """A password may look like a word."""
    is_word = _NAME.fullmatch(value) and "." not in value and not is_key_name(name)
    return value if is_word or not value else _blank(value, _LONGEST_COUNT)


def _blank(text: str, longest_number: int) -> str:
    return NUMBER if len(text) <= longest_number and NUMERAL.fullmatch(text) else ANY


#: The path before a segment and "", or a whole path and the name of a parameter with "=".
Place = tuple[tuple[str, ...], str]


class PatternTree:
    """The names that one host's URLs have had in each place."""

    def __init__(self, wild: set[Place], sections: set[tuple[str, ...]]) -> None:
        #: The places that have had so many names that they count as wildcards. None is ever
        #: removed.
        self.wild = wild
        #: The paths that keep their last name, although its place is a wildcard.
        self.sections = sections
        self._names: dict[Place, set[str]] = {}

    def fold(self, pattern: Pattern) -> Pattern:
        return _folded(self, len(self.wild) + len(self.sections), pattern) if self.wild else pattern

    def learn(self, pattern: Pattern) -> Place | None:
        """Note the names of a folded pattern.

        Return the place that has just become a wildcard, if any.
        """
        places = [((pattern.path[:n], ""), name) for n, name in enumerate(pattern.path)]
        places += [((pattern.path, f"{name}="), value) for name, value in pattern.selectors]
        for place, name in places:
            names = self._names.setdefault(place, set())
            names.add(name)
            if len(names) > _MAX_NAMES and place not in self.wild:
                self.wild.add(place)
                return place
        return None

    def forget_names(self) -> None:
        self._names.clear()


@lru_cache(20_000)  # a dozen parts of a crawl ask about each URL
def _folded(tree: PatternTree, version: int, pattern: Pattern) -> Pattern:
    """``version`` tells the cache that the tree has grown."""
    wild = tree.wild
    path: tuple[str, ...] = ()
    for segment in pattern.path:
        is_wild = (path, "") in wild and segment[0] not in (ANY, NUMBER)
        is_wild = is_wild and (*path, segment) not in tree.sections
        path += (ANY + extension_of(segment) if is_wild else segment,)
    parameters = {
        (name, ANY if value != NUMBER and (path, f"{name}=") in wild else value)
        for name, value in pattern.parameters
    }
    return Pattern(pattern.host, path, tuple(sorted(parameters)), *pattern[3:])

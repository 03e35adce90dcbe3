"""The patterns of a plan, such as ``/product/*?tab=specs|reviews``.

Unlike an outline, a glob is matched against URLs, and needs no knowledge of the site.
"""

from __future__ import annotations

import re
from collections import defaultdict
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from scrapy_frontiers.model.redaction import is_key_name
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.patterns import outlines
from scrapy_frontiers.patterns.outlines import ANY, extension_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

NUMBER = "N"
#: At the end of a path it matches the rest of the URL, and as a parameter any further ones.
REST = "**"
#: As in Talk:Owl. A wildcard stops at it, and at a file extension.
_PREFIX = re.compile(r"(?:[^\W\d]{1,24}|\*):")
_UNFIT_IN_A_NAME = re.compile(r"[^\w.:\[\]-]")
_NUMBERED_NAME = re.compile(r"[^|:]N")
_STOP = "\0"


class Glob(NamedTuple):
    host: str
    path: tuple[str, ...]
    parameters: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        query = "&".join(REST if k == REST else f"{k}={v}" for k, v in self.parameters)
        return "/" + "/".join(self.path) + "?" * bool(query) + query

    @classmethod
    def parse(cls, host: str, text: str) -> Glob:
        """Raises ValueError."""
        text = text.strip()
        if (own := re.match(rf"(?:https?://)?{re.escape(host)}(?=/)", text, re.I)) is not None:
            text = text[own.end() :]
        if not text.startswith("/") or re.search(r"[\\^#]|[/\w]\.[*+]|\$$", text):
            raise ValueError("expected a path such as /product/* or /list?page=N")
        glob = _parts(host, f"//{text}", _typed)
        if any(REST in part for part in glob.parts) and not (
            glob.path[-1:] == (REST,) and not any(REST in part for part in glob.parts[:-1])
        ):
            raise ValueError(f"{REST} must stand alone at the end, as in /help/{REST} or /s?{REST}")
        return glob

    @property
    def parts(self) -> tuple[str, ...]:
        """The segments, and then the values of the parameters."""
        return *self.path, *(value for _, value in self.parameters)

    @property
    def shape(self) -> tuple[str, int, tuple[str, ...]]:
        """Unless it has REST, a glob matches only URLs of its own shape."""
        return self.host, len(self.path), tuple(name for name, _ in self.parameters)

    @property
    def is_open(self) -> bool:
        return self.path[-1:] == (REST,) or REST in self.shape[2]

    @property
    def is_numbered(self) -> bool:
        """Whether a number ends a name in its path, as in ``/indexN.html``."""
        return bool(self.path and _NUMBERED_NAME.search(self.path[-1]))

    def with_part(self, place: int, text: str) -> Glob:
        parts = [*self.parts]
        parts[place], depth = text, len(self.path)
        names = self.shape[2]
        return Glob(self.host, tuple(parts[:depth]), tuple(zip(names, parts[depth:], strict=True)))

    def matches(self, url: Glob) -> bool:
        """``url`` comes from ``parts_of``."""
        has_rest, values = self.path[-1:] == (REST,), dict(url.parameters)
        path, own = self.path[: len(self.path) - has_rest], dict(self.parameters)
        has_others = own.pop(REST, None) is not None or has_rest
        return (
            self.host == url.host
            and (len(url.path) >= len(path) if has_rest else len(url.path) == len(path))
            and (own.keys() <= values.keys() if has_others else own.keys() == values.keys())
            and all(map(_matches_segment, path, url.path))
            and all(
                _expression(v, False).fullmatch(_marked(values[k], False)) for k, v in own.items()
            )
        )


@lru_cache(20_000)
def parts_of(url: str) -> Glob:
    """The URL as a glob without wildcards."""
    return _parts(split(url).host, url, str.lower)


@lru_cache(20_000)
def kind_of(url: str) -> Glob:
    """The narrowest glob for URLs like this one: words stay, and data become wildcards."""
    host, path, parameters = parts_of(url)
    return Glob(
        host,
        tuple(_outlined(segment, outlines.outline_segment) for segment in path),
        tuple((name, _outlined_value(name, value)) for name, value in parameters),
    )


def wildcard_for(word: str, *, is_segment: bool) -> str:
    prefix, rest = _split_prefix(word)
    return prefix + ANY + (extension_of(rest) if is_segment else "")


def joined(
    globs: Iterable[Glob], may_widen: Callable[[Glob, list[Glob]], bool]
) -> dict[Glob, list[Glob]]:
    """Join those that differ in one part, as ``a|b`` or as ``*``. Give each with its members.

    Numbered names are joined only with each other, since their rules outrank wildcards.
    """
    globs = list(globs)
    numbered = _joined((glob for glob in globs if glob.is_numbered), lambda wide, narrow: False)
    return numbered | _joined((glob for glob in globs if not glob.is_numbered), may_widen)


def _joined(
    globs: Iterable[Glob], may_widen: Callable[[Glob, list[Glob]], bool]
) -> dict[Glob, list[Glob]]:
    groups = {glob: [glob] for glob in globs}
    for from_end in range(1, max((len(glob.parts) for glob in groups), default=0) + 1):
        siblings: defaultdict[tuple[Glob, int], list[Glob]] = defaultdict(list)
        for glob in groups:
            place = len(glob.parts) - from_end
            siblings[glob if place < 0 else glob.with_part(place, ""), place].append(glob)
        wider: defaultdict[Glob, list[Glob]] = defaultdict(list)
        for (blank, place), family in siblings.items():
            members = [member for glob in family for member in groups[glob]]
            part = "" if place < 0 else _joined_part(blank, place, family, may_widen)
            wider[blank if place < 0 else blank.with_part(place, part)] += members
        groups = wider
    return dict(groups)


def _joined_part(
    blank: Glob, place: int, family: list[Glob], may_widen: Callable[[Glob, list[Glob]], bool]
) -> str:
    by_wildcard: defaultdict[str, set[str]] = defaultdict(set)
    for name in (name for glob in family for name in glob.parts[place].split("|")):
        by_wildcard[wildcard_for(name, is_segment=place < len(blank.path))].add(name)
    names: set[str] = set()
    for wildcard, own in by_wildcard.items():
        narrow = [blank.with_part(place, name) for name in own]
        is_wild = wildcard in own or may_widen(blank.with_part(place, wildcard), narrow)
        names |= {wildcard} if is_wild else own
    return "|".join(sorted(names))


def _parts(host: str, url: str, fold_case: Callable[[str], str]) -> Glob:
    _, path, pairs, _ = split(url)
    values: dict[str, str] = {}
    for name, _, value in (pair.partition("=") for pair in pairs):
        name = name if name == REST and fold_case is _typed else _parameter_name(name)
        values[name] = f"{values[name]},{value}" if name in values else value
    return Glob(
        host,
        tuple(fold_case(unquote(segment)) for segment in path.split("/") if segment),
        tuple((name, fold_case(unquote(values[name]))) for name in sorted(values)),
    )


def _parameter_name(name: str) -> str:
    return re.sub(r"\d+", "0", _UNFIT_IN_A_NAME.sub("_", unquote(name).lower()))[:40]


def _typed(part: str) -> str:
    """In lower case, apart from an N that stands for a number."""
    return "".join(
        p if p == NUMBER else p.lower() for p in re.split(r"(?<![^|:a-z_-])(N)(?![^|.])", part)
    )


def _split_prefix(text: str) -> tuple[str, str]:
    end = match.end() if (match := _PREFIX.match(text)) else 0
    return text[:end], text[end:]


def _outlined_value(name: str, value: str) -> str:
    is_hidden = is_key_name(name) and value and not value.isdigit()
    return outlines.ANY if is_hidden else _outlined(value, outlines.outline_value)


def _outlined(text: str, outline: Callable[[str], str]) -> str:
    prefix, rest = _split_prefix(text)
    rest = outline(rest)
    return prefix + (NUMBER + rest[1:] if rest.startswith(outlines.NUMBER) else rest)


@lru_cache(20_000)
def _marked(text: str, is_segment: bool) -> str:
    prefix, rest = _split_prefix(text.replace(_STOP, " "))
    extension = extension_of(rest) if is_segment else ""
    return _STOP.join([prefix, rest.removesuffix(extension), extension])


def _matches_segment(part: str, segment: str) -> object:
    return _expression(part, True).fullmatch(_marked(segment, True))


@lru_cache(4096)
def _expression(part: str, is_segment: bool) -> re.Pattern[str]:
    def translate(text: str) -> str:
        number = outlines.NUMERAL.pattern if text == NUMBER else r"\d+" * text.endswith(NUMBER)
        pieces = re.split(r"\*+", text.removesuffix(NUMBER))
        return f"[^{_STOP}]*".join(map(re.escape, pieces)) + number

    marked = (_marked(name, is_segment).split(_STOP) for name in part.split("|"))
    return re.compile("|".join(_STOP.join(map(translate, pieces)) for pieces in marked))

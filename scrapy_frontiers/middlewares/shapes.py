"""Group URLs by shape, and decide from a shape's record whether to go on fetching it."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from scrapy_frontiers.middlewares.novelty import Novelty

if TYPE_CHECKING:
    from scrapy_frontiers.middlewares.memory import Memory

_URL = re.compile(r"(?:[^/]*//)?([^/?#]*)([^?#]*)\??([^#]*)")
_DIGITS = re.compile(r"\d+")
_TOKEN = re.compile(r"(?<=[/=])(?=[\w-]*\d)[0-9A-Za-z]{8,}(?=[/;]|$)")
_TRIAL = 3  # pages
_PROVEN = 5  # new pages
_MAX_UNREAD = 15
_FIRST_PROBE = 16


class Shape(NamedTuple):
    host: str
    #: The top folder. Traps that make up new shapes still stay in one.
    region: str
    #: The path, with 0 for numbers and * for names.
    template: str
    #: The template and the names of the parameters.
    name: str


@lru_cache(4096)
def shape_of(url: str) -> Shape:
    match = _URL.match(url)
    assert match is not None
    host, path, query = match.groups()
    *folders, last = _DIGITS.sub("0", _TOKEN.sub("*", path)).strip("/").split("/")
    if not query and last.strip("0-_"):
        last = "*"
    keys = sorted({_DIGITS.sub("0", pair.partition("=")[0]) for pair in query.split("&")})
    ending = f"?{'&'.join(keys)}" if query else ""
    template = "/".join([host, *folders, last])
    region = f"{host}/{folders[0]}/" if folders else f"{host}/{last}{'?' * bool(query)} "
    return Shape(host, region, template, template + ending)


class Verdict(Enum):
    GO = auto()
    DEMOTE = auto()
    CUT = auto()


class Shapes:
    """A link is vouched for if a page that brought something new led to it."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def record(self, shape: Shape, novelty: Novelty, *, vouched: bool) -> None:
        is_new = novelty is Novelty.NEW
        for name in (shape.name, shape.region, shape.host):
            tally = self._memory.change(name)
            tally.fetched += 1
            tally.new += is_new
            tally.distinct += novelty >= Novelty.DISTINCT
            tally.alike = 0 if novelty >= Novelty.DISTINCT else tally.alike + 1
            if vouched:
                tally.repeats = 0 if novelty >= Novelty.DISTINCT else tally.repeats + 1
            else:
                tally.barren = 0 if is_new else tally.barren + 1

    def is_trusted(self, shape: Shape) -> bool:
        """Whether the next page may count as new unread. Reading is most of the guard's cost."""
        own = self._memory.change(shape.name)
        is_trusted = own.unread < min(own.streak - _PROVEN, _MAX_UNREAD)
        own.unread = own.unread + 1 if is_trusted else 0
        return is_trusted

    def note_reading(self, shape: Shape, novelty: Novelty) -> None:
        own = self._memory.change(shape.name)
        own.streak = own.streak + 1 if novelty is Novelty.NEW else 0

    def invite(self, shape: Shape) -> None:
        """Its region is to get a try, however barren the rest of its host has been."""
        self._memory.add(f"invited {shape.region}")

    def verdict(self, shape: Shape, patience: int, *, vouched: bool) -> Verdict:
        own = self._memory.tally(shape.name)
        if vouched:
            wear = own.repeats / (patience + 2 * own.distinct)
        else:
            region = self._memory.tally(shape.region)
            wear = own.barren / patience
            if own.new < _PROVEN:
                wear = max(wear, region.barren / patience)
            if not region.fetched and f"invited {shape.region}" not in self._memory:
                wear = self._memory.tally(shape.host).barren / patience
        return Verdict.CUT if wear >= 1 else Verdict.DEMOTE if wear >= 1 / 3 else Verdict.GO

    def is_productive(self, shape: Shape, patience: int) -> bool | None:
        """None while too little is known: the first page of any shape looks new."""
        own = self._memory.tally(shape.name)
        if own.fetched < _TRIAL:
            return None
        return own.distinct >= _TRIAL and own.alike < min(own.distinct, patience / 3)

    def is_probe(self, shape: Shape) -> bool:
        """Count a cut request, and say whether it should go after all, ever more rarely."""
        region = self._memory.change(shape.region)
        region.dropped += 1
        return region.dropped >= _FIRST_PROBE and region.dropped.bit_count() == 1

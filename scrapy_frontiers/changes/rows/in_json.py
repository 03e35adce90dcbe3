"""Rows in JSON, whether that is the response or stands in a page's scripts."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urljoin

from itemadapter import ItemAdapter, is_item

from scrapy_frontiers.changes.rows.row import Cell
from scrapy_frontiers.model.arguments import spelled_out
from scrapy_frontiers.patterns.globs import parts_of

if TYPE_CHECKING:
    from scrapy_frontiers.model.document import Element

#: A link that this many objects hold is no record's own.
_MANY_HOLDERS, _COMMON_VALUE = 4, 50
#: An object with this many objects of one shape, and nothing else, is a list by id.
_MEMBERS_OF_A_MAP = 3
#: An object, an array, or the string that a call such as ``JSON.parse`` is given.
_START = re.compile(r"""[\[{](?=\s*["{\[])|(?<=\()(?:\[(?=\d+,\s*")|"(?=[\[{]))""")
#: How often a script may be read again, in search of JSON within what is not JSON.
_MOST_READINGS = 8
#: They differ with the deployment, the response or the order of the rows.
_OF_THE_PAGE = re.compile(r"(?i)/(?:[^/]*(?:csrf|nonce|token|build_?id)|position)$")


class _Holder(NamedTuple):
    #: The path to the value, without positions or ids.
    name: str
    #: The members of lists that the value is in, outermost first.
    members: tuple[object, ...]


class JsonRows:
    """A row is the largest member of a list that holds the link, or its id, and no other link."""

    def __init__(self, data: object, base: str) -> None:
        self._holders: defaultdict[str, list[_Holder]] = defaultdict(list)
        self._base = base
        self._index(data, "", ())

    def rows(self, urls: Iterable[str]) -> dict[str, list[list[Cell]]]:
        candidates = {url: self._candidates(url) for url in urls}
        # An id may equal another record's price, so the name that explains most links is taken.
        votes = Counter(name for found in candidates.values() for name in {n for n, _ in found})
        holders, links = {}, Counter[tuple[str, int]]()
        for url, found in candidates.items():
            best = max((votes[name] for name, _ in found), default=0)
            own = [holder for holder in found if votes[holder.name] == best]
            if 0 < len(own) < _MANY_HOLDERS:
                holders[url] = own
                links.update({(name, id(each)) for name, members in own for each in members})

        def row(holder: _Holder) -> list[Cell]:
            name, members = holder
            own = (each for each in members if votes[name] > 1 and links[name, id(each)] == 1)
            return list(cells_of(next(own, members[-1]), ""))

        return {url: list(map(row, own)) for url, own in holders.items()}

    def _candidates(self, url: str) -> list[_Holder]:
        if whole := self._holders.get(unquote(url).lower()):
            return whole
        words = {word for part in parts_of(url).parts for word in (part, part.partition(".")[0])}
        # An address may end in its record's id, as in /red-kettle-1042.
        words |= {number for word in words for number in re.findall(r"(?<=[-_])\d{2,}$", word)}
        found = (self._holders.get(word, ()) for word in words)
        return [holder for holders in found if len(holders) < _COMMON_VALUE for holder in holders]

    def _index(self, value: object, name: str, members: tuple[object, ...]) -> None:
        if isinstance(value, dict):
            listed = _members_of_map(value)
            for key, part in value.items():
                if key in listed:
                    self._index(part, name, (*members, part))
                else:
                    self._index(part, f"{name}/{key}", members)
        elif isinstance(value, list):
            for part in value:
                self._index(
                    part, name, (*members, part) if isinstance(part, (dict, list)) else members
                )
        elif members and isinstance(value, (str, int)) and len(text := str(value)) < 2000:
            with suppress(ValueError):
                text = urljoin(self._base, text) if "/" in text or "?" in text else text
            self._holders[unquote(text).lower()].append(_Holder(name, members))


def embedded_rows(root: Element, base: str, urls: Iterable[str]) -> dict[str, list[list[Cell]]]:
    found = JsonRows(_embedded(root), base).rows(urls)
    return {
        url: [[cell for cell in row if not _OF_THE_PAGE.search(cell.place)] for row in rows]
        for url, rows in found.items()
    }


def cells_of(value: object, place: str, depth: int = 6) -> Iterator[Cell]:
    if depth and (isinstance(value, Mapping) or is_item(value)):
        for name, part in (value if isinstance(value, Mapping) else ItemAdapter(value)).items():
            yield from cells_of(part, f"{place}/{name}", depth - 1)
    elif depth and isinstance(value, (list, tuple)):
        for number, part in enumerate(value):
            yield from cells_of(part, f"{place}/{number}", depth - 1)
    else:
        yield Cell(place, spelled_out(value))


def _members_of_map(value: dict[str, object]) -> set[str]:
    """The keys of a cache such as Apollo's, where ``Product:12`` stands beside ``Product:13``."""
    if len(value) < _MEMBERS_OF_A_MAP:
        return set()
    shapes = {key: tuple(part) for key, part in value.items() if isinstance(part, dict)}
    counts = Counter(shapes.values())
    like = {key for key, shape in shapes.items() if counts[shape] >= _MEMBERS_OF_A_MAP}
    return like if len(shapes) == len(value) else set()


def _embedded(root: Element) -> list[object]:
    """The pieces that React streams are one text, which may break anywhere."""
    scripts: list[object] = []
    pieces: list[str] = []
    for script in root.iter("script"):
        values = list(_json_in(script.text or ""))
        if script.get("id") == "__NUXT_DATA__" and values and isinstance(values[0], list):
            values = [_hydrated(values[0])]
        for value in values:
            match value:
                case str(text) | [int(), str(text)]:
                    pieces.append(text)
                case _:
                    scripts.append(value)
    return [*scripts, *_json_in("".join(pieces))]


def _json_in(text: str) -> Iterator[object]:
    decode, position, allowance = (
        json.JSONDecoder(strict=False).raw_decode,
        0,
        _MOST_READINGS * len(text),
    )
    while allowance > 0 and (start := _START.search(text, position)):
        try:
            value, position = decode(text, start.start())
        except (ValueError, RecursionError) as error:
            position = start.end()
            allowance -= max(getattr(error, "pos", len(text)) - position, 0) + len(text) // 100
        else:
            yield value


def _hydrated(table: list[object]) -> object:
    """Nuxt puts all values into one array, and has their positions stand for them."""
    done: dict[int, object] = {}

    def value_at(index: object) -> object:
        if not (isinstance(index, int) and 0 <= index < len(table)):
            return None
        if index not in done:
            done[index], value = None, table[index]
            if isinstance(value, dict):
                value = {name: value_at(part) for name, part in value.items()}
            elif isinstance(value, list):
                value = [value_at(part) for part in value if isinstance(part, int)]
            done[index] = value
        return done[index]

    with suppress(RecursionError):
        return value_at(0)
    return None

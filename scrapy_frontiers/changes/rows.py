"""A link's row: what its listing shows of the page that it leads to."""

from __future__ import annotations

import json
import re
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin

from itemadapter import ItemAdapter, is_item
from scrapy.http import HtmlResponse, Response, TextResponse
from xxhash import xxh32_intdigest

from scrapy_frontiers.changes.checksums import SECRET
from scrapy_frontiers.model.arguments import own_meta, spelled_out
from scrapy_frontiers.patterns.globs import kind_of, parts_of
from scrapy_frontiers.relevance.html import HtmlDocument
from scrapy_frontiers.relevance.responses import document_of

if TYPE_CHECKING:
    from scrapy import Request

    from scrapy_frontiers.model.document import Element

#: A row is stored as pairs of hashes: of a field's place in the row, and of its value.
Row = bytes
_Field = tuple[str, str]
_PAIR = struct.Struct("<II")

_MOST_FIELDS = 150  # the rest count as one
_MOST_SIBLINGS = 12
_MOST_NUMBERS = 8  # of one text
#: This many similar links are taken to be to different records, even if their folders differ.
_MANY_LINKS = 4
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WITH_DATA = re.compile(
    r"data-|aria-label|(alt|class|content|datetime|disabled|href|src|title|value)$"
)


def fields_in(row: Row) -> dict[int, int]:
    return dict(_PAIR.iter_unpack(row))


def row_of_arguments(request: Request) -> Row:
    return _packed(_of_data([request.cb_kwargs, own_meta(request)], "arguments"))


def row_of_date(lastmod: float | None) -> Row:
    """A date that is not over yet gives a new row each time, since the page may still change."""
    return _packed([("lastmod", repr(min(lastmod, time.time())))]) if lastmod else b""


def rows_in(response: Response, urls: Iterable[str]) -> dict[str, list[Row]]:
    """The rows of each of these links. A link that has none is left out."""
    if isinstance(response, TextResponse) and response.body.lstrip()[:1] in (b"{", b"["):
        with suppress(ValueError, RecursionError):
            return _JsonRows(json.loads(response.text), response.url).rows(urls)
    document = document_of(response) if isinstance(response, HtmlResponse) else None
    return _HtmlRows(document).rows(urls) if isinstance(document, HtmlDocument) else {}


class _HtmlRows:
    """A row is the largest element around a link that has no link to another record.

    Which links are records is not known in a first crawl, so they are told by their likeness.
    """

    def __init__(self, document: HtmlDocument) -> None:
        self._document = document
        self._rows: dict[Element, Row] = {}

    def rows(self, urls: Iterable[str]) -> dict[str, list[Row]]:
        found = {}
        for url in urls:
            links = (link for link in self._document.links_to(url) if link in self._links)
            around = {row: link for link in links if (row := self._around(link)) is not None}
            if around:
                found[url] = sorted({self._row(row, link) for row, link in around.items()})
        return found

    def _around(self, link: Element) -> Element | None:
        row, (close, loose) = link, self._links[link]
        for parent in link.iterancestors():
            if (
                len(self._within[parent, close]) > 1
                or len(self._within[parent, loose]) >= _MANY_LINKS
            ):
                return row
            row = parent
        return None

    def _row(self, row: Element, link: Element) -> Row:
        """The row includes the siblings up to the next record, as a ``<dd>`` belongs to its
        ``<dt>``.
        """
        if row not in self._rows:
            # The last row takes as many siblings as the one before it, so that it leaves out the
            # pager.
            gap = self._gap(row.itersiblings(), link)
            gap = self._gap(row.itersiblings(preceding=True), link) if gap is None else gap
            self._rows[row] = _packed(_of_elements(row, list(islice(row.itersiblings(), gap or 0))))
        return self._rows[row]

    def _gap(self, siblings: Iterable[Element], link: Element) -> int | None:
        """The number of siblings before the first that has a similar link, or None if none has."""
        close = self._links[link][0]
        for number, sibling in enumerate(islice(siblings, _MOST_SIBLINGS)):
            if self._within[sibling, close] or self._links.get(sibling, (None,))[0] == close:
                return number
        return None

    @cached_property
    def _links(self) -> dict[Element, tuple[object, object]]:
        """Two keys for each link.

        Links to records of one kind share the first, and similar links the second.
        """
        links: dict[Element, tuple[object, object]] = {}
        for url, elements in self._document.targets.items():
            kind = kind_of(url)
            for link in elements if url else ():
                loose = kind.shape, tuple(parent.tag for parent in link.iterancestors())
                links[link] = (loose, kind.path[:-1], kind.parameters), loose
        return links

    @cached_property
    def _within(self) -> defaultdict[tuple[Element, object], set[str]]:
        """For each element and each key of ``_links``, the first few URLs inside it that have that
        key.
        """
        within: defaultdict[tuple[Element, object], set[str]] = defaultdict(set)
        for url, elements in self._document.targets.items():
            for link in elements if url else ():
                for likeness in self._links[link]:
                    for parent in link.iterancestors():
                        if len(urls := within[parent, likeness]) >= _MANY_LINKS:
                            break
                        urls.add(url)
        return within


def _of_elements(row: Element, following: list[Element]) -> Iterator[_Field]:
    places = {row: row.tag} | {element: f"{row.tag}+{n}" for n, element in enumerate(following)}
    for element, place in places.items():
        if isinstance(element.tag, str):
            yield from _of_element(element, place)
        yield from _of_text(f"{place} after", element.tail)


def _of_element(element: Element, place: str) -> Iterator[_Field]:
    if element.tag in ("script", "style") or SECRET.search(element.get("name", "")):
        return
    for name, value in element.items():
        if _WITH_DATA.match(name) and not SECRET.search(name):
            yield f"{place}@{name}", value
    yield from _of_text(place, element.text)
    seen = Counter[str]()
    for child in element:
        is_element = isinstance(child.tag, str)
        classes = child.get("class", "").split() if is_element else ()
        name = (
            f"{child.tag}.{_NUMBER.sub('', classes[0]) if classes else ''}" if is_element else "!"
        )
        seen[name] += 1
        if is_element:
            yield from _of_element(child, f"{place}/{name}{seen[name]}")
        yield from _of_text(f"{place}/{name}{seen[name]} after", child.tail)


def _of_text(place: str, text: str | None) -> Iterator[_Field]:
    """Each number is a field of its own, since a price may stand beside a count of views."""
    if text := " ".join((text or "").split()):
        yield place, _NUMBER.sub("0", text, _MOST_NUMBERS)
        for number, digits in enumerate(_NUMBER.findall(text)[:_MOST_NUMBERS]):
            yield f"{place}#{number}", digits


class _JsonRows:
    """A row is the element of an array that holds the link, or the value that it was made of."""

    def __init__(self, data: object, base: str) -> None:
        #: By URL or value, the elements that hold it, and under which name.
        self._holders: defaultdict[str, list[tuple[str, object]]] = defaultdict(list)
        self._base = base
        self._index(data, "", None)

    def rows(self, urls: Iterable[str]) -> dict[str, list[Row]]:
        candidates = {url: self._candidates(url) for url in urls}
        # An id may equal another record's price, so the name that explains most links is taken.
        votes = Counter(name for found in candidates.values() for name in {n for n, _ in found})
        rows = {}
        for url, found in candidates.items():
            best = max((votes[name] for name, _ in found), default=0)
            own = [holder for name, holder in found if votes[name] == best]
            if 0 < len(own) < _MANY_LINKS:
                rows[url] = sorted({_packed(_of_data(holder, "")) for holder in own})
        return rows

    def _candidates(self, url: str) -> list[tuple[str, object]]:
        if whole := self._holders.get(unquote(url).lower()):
            return whole
        words = {word for part in parts_of(url).parts for word in (part, part.partition(".")[0])}
        found = (self._holders.get(word, ()) for word in words)
        return [pair for pairs in found if len(pairs) < 50 for pair in pairs]

    def _index(self, value: object, name: str, holder: object) -> None:
        if isinstance(value, dict):
            for key, part in value.items():
                self._index(part, f"{name}/{key}", holder)
        elif isinstance(value, list):
            for part in value:
                self._index(part, name, part if isinstance(part, (dict, list)) else holder)
        elif (
            holder is not None and isinstance(value, (str, int)) and len(text := str(value)) < 2000
        ):
            with suppress(ValueError):
                text = urljoin(self._base, text) if "/" in text or "?" in text else text
            self._holders[unquote(text).lower()].append((name, holder))


def _of_data(value: object, place: str, depth: int = 6) -> Iterator[_Field]:
    if depth and (isinstance(value, Mapping) or is_item(value)):
        for name, part in (value if isinstance(value, Mapping) else ItemAdapter(value)).items():
            yield from _of_data(part, f"{place}/{name}", depth - 1)
    elif depth and isinstance(value, (list, tuple)):
        for number, part in enumerate(value):
            yield from _of_data(part, f"{place}/{number}", depth - 1)
    else:
        yield place, spelled_out(value)


def _packed(fields: Iterable[_Field]) -> Row:
    found = list(fields)
    if len(found) > _MOST_FIELDS:
        found[_MOST_FIELDS:] = [("rest", repr(found[_MOST_FIELDS:]))]
    hashes = sorted(
        tuple(xxh32_intdigest(text.encode(errors="replace")) for text in f) for f in found
    )
    return b"".join(_PAIR.pack(*pair) for pair in hashes)

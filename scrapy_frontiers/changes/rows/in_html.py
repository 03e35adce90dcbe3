"""Rows in a page's elements."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from functools import cached_property
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from scrapy_frontiers.changes.checksums import SECRET
from scrapy_frontiers.changes.rows.row import NUMBER, Cell
from scrapy_frontiers.patterns.globs import kind_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.model.document import Element
    from scrapy_frontiers.relevance.html import HtmlDocument

_MOST_SIBLINGS = 12
#: This many similar links are taken to be to different records, even if their folders differ.
_MANY_LINKS = 4
_WITH_DATA = re.compile(
    r"data-|aria-label|(alt|class|content|datetime|disabled|href|src|title|value)$"
)


class HtmlRows:
    """A row is the largest element around a link that has no link to another record.

    Which links are records is not known in a first crawl, so they are told by their likeness.
    """

    def __init__(self, document: HtmlDocument) -> None:
        self._document = document
        self._leads: dict[tuple[Element, object], int] = {}

    def rows(self, urls: Iterable[str]) -> dict[str, list[list[Cell]]]:
        found = {}
        for url in urls:
            links = (link for link in self._document.links_to(url) if link in self._links)
            around = {row: link for link in links if (row := self._around(link)) is not None}
            if around:
                found[url] = [list(self._cells(row, link)) for row, link in around.items()]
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

    def _cells(self, row: Element, link: Element) -> Iterator[Cell]:
        """The row includes its siblings up to the next record, as a ``<dt>`` has its ``<dd>``."""
        # The last row takes as many siblings as the one before it, so that it leaves out the pager.
        gap = self._gap(row.itersiblings(), link)
        gap = (self._gap(row.itersiblings(preceding=True), link) if gap is None else gap) or 0
        lead = min(self._lead(row.getparent(), link), gap) if gap else 0
        before = list(islice(row.itersiblings(preceding=True), lead))
        after = list(islice(row.itersiblings(), gap - lead))
        places = {element: f"{row.tag}-{n}" for n, element in reversed(list(enumerate(before)))}
        places |= {row: row.tag} | {element: f"{row.tag}+{n}" for n, element in enumerate(after)}
        first, last = next(iter(places)), next(reversed(places))
        is_in_pre = next(row.iterancestors("pre"), None) is not None
        yield from _of_text(f"{row.tag} before", _line_before(first, is_in_pre=is_in_pre))
        for element, place in places.items():
            if isinstance(element.tag, str):
                yield from _of_element(element, place)
            tail = element.tail or ""
            if element is last and is_in_pre and "\n" in tail:  # the next line is another row's
                tail = tail.rpartition("\n")[0]
            yield from _of_text(
                f"{place} after", "" if element is last and last.tag == "br" else tail
            )

    def _lead(self, parent: Element, link: Element) -> int:
        """How many of the siblings between two records belong to the second.

        The first record has those before it too, and the last one lacks them after it.
        """
        if (key := (parent, self._links[link][0])) not in self._leads:
            tags = [child.tag for child in parent]
            at = [n for n, child in enumerate(parent) if self._is_record(child, link)]
            between = tags[at[0] + 1 : at[1]] if len(at) > 1 else []
            lead = _common_start(between[::-1], tags[: at[0]][::-1]) if between else 0
            trail = _common_start(between, tags[at[-1] + 1 :]) if between else 0
            is_a_line = between[-1:] == ["br"]
            self._leads[key] = 0 if is_a_line else min(lead, len(between) - trail)
        return self._leads[key]

    def _gap(self, siblings: Iterable[Element], link: Element) -> int | None:
        """The number of siblings before the first that has a similar link, or None if none has."""
        near = enumerate(islice(siblings, _MOST_SIBLINGS))
        return next((number for number, each in near if self._is_record(each, link)), None)

    def _is_record(self, element: Element, link: Element) -> bool:
        close = self._links[link][0]
        return bool(self._within[element, close]) or self._links.get(element, (None,))[0] == close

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


def _common_start(first: list[str], second: list[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def _line_before(element: Element, *, is_in_pre: bool) -> str:
    """Where the rows are lines of text, that which stands before the row's first element."""
    previous, parent = element.getprevious(), element.getparent()
    text: str = (parent.text if previous is None else previous.tail) or ""
    if is_in_pre:
        return text.rpartition("\n")[2] if previous is None or "\n" in text else ""
    begins_line = parent.find("br") is not None if previous is None else previous.tag == "br"
    return text if begins_line else ""


def _of_element(element: Element, place: str) -> Iterator[Cell]:
    if element.tag in ("script", "style") or SECRET.search(element.get("name", "")):
        return
    for name, value in element.items():
        if _WITH_DATA.match(name) and not SECRET.search(name):
            yield Cell(f"{place}@{name}", value)
    yield from _of_text(place, element.text)
    seen = Counter[str]()
    for child in element:
        is_element = isinstance(child.tag, str)
        classes = child.get("class", "").split() if is_element else ()
        name = f"{child.tag}.{NUMBER.sub('', classes[0]) if classes else ''}" if is_element else "!"
        seen[name] += 1
        if is_element:
            yield from _of_element(child, f"{place}/{name}{seen[name]}")
        yield from _of_text(f"{place}/{name}{seen[name]} after", child.tail)


def _of_text(place: str, text: str | None) -> Iterator[Cell]:
    if text := " ".join((text or "").split()):
        yield Cell(place, text, is_text=True)

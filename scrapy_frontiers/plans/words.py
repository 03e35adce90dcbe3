"""What a whole survey shows of the words and parameters in a site's URLs."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from scrapy_frontiers.model.urls import split
from scrapy_frontiers.patterns.globs import NUMBER, Glob, parts_of, wildcard_for
from scrapy_frontiers.patterns.outlines import ANY
from scrapy_frontiers.plans.plan import without_parameters
from scrapy_frontiers.plans.survey import Status, SurveyedPage, items_of
from scrapy_frontiers.site_stats.alias_rules import PAGES_TO_BE_SURE

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

#: This many values in one place of a URL, each with items of its own, are the names of records.
_NAMES_OF_RECORDS = 8
_OVERLAP = 1.2
#: A page in a chain links to the next and the previous one. More such links are a menu.
_NEIGHBOURS = 2
_NUMBERED = re.compile(r"([a-z_-]{1,40})\d{1,5}(\.[a-z]{2,5})?")


def blank_names_of_records(pages: Iterable[SurveyedPage]) -> None:
    """Put a wildcard for each record's name, so that ``?id=owl`` and ``?id=owl&do=edit`` have
    ``id=*``. The names of sort orders stay, since each of those has the same items.
    """
    pages = list(pages)
    items: defaultdict[object, defaultdict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for page in (page for page in pages if page.items):
        values = parts_of(page.url).parts
        for number, place in _places(page.kind):
            if number >= len(page.kind.path) - 1:
                items[place][values[number]] |= page.items
    names = {
        (place, value)
        for place, by_value in items.items()
        if len(by_value) >= _NAMES_OF_RECORDS
        and sum(map(len, by_value.values())) <= _OVERLAP * len(set().union(*by_value.values()))
        for value in by_value
    }
    blanked: dict[Glob, Glob] = {}
    for page in pages:
        if (kind := page.kind) not in blanked:
            for number, place in _places(page.kind):
                if (place, word := kind.parts[number]) in names:
                    kind = kind.with_part(
                        number, wildcard_for(word, is_segment=number < len(kind.path))
                    )
            blanked[page.kind] = kind
        page.kind = blanked[page.kind]


def _places(kind: Glob) -> Iterator[tuple[int, object]]:
    folders = (kind.path[:depth] for depth in range(len(kind.path)))
    return enumerate((kind.host, place) for place in (*folders, *kind.shape[2]))


def number_pages(pages: Iterable[SurveyedPage]) -> None:
    """Give ``/index2.html`` the kind ``/indexN.html``, unlike the record ``/top-10.html``."""
    series: defaultdict[Glob, list[SurveyedPage]] = defaultdict(list)
    for page in pages:
        path = parts_of(page.url).path
        if path and ANY in page.kind.path[-1] and (name := _NUMBERED.fullmatch(path[-1])):
            kind = page.kind.with_part(len(path) - 1, f"{name[1]}{NUMBER}{name[2] or ''}")
            series[kind].append(page)
    for kind, members in series.items():
        read = [page for page in members if page.status is Status.ANSWERED]
        lists = (
            len(page.items or items_of(page.links)) > 1 for page in read if len(page.items) != 1
        )
        if any(lists) and sum(len(page.items) == 1 for page in read) <= 1:
            for page in members:
                page.kind = kind


def blank_cursors(pages: Iterable[SurveyedPage]) -> None:
    """Give a chain of pages one kind, although some of its cursors look like words or numbers.

    ``?after=7ka`` may link to ``?after=aqt``, and the whole chain is then ``?after=*``.
    """
    neighbours: defaultdict[tuple[SurveyedPage, int], list[SurveyedPage]] = defaultdict(list)
    for page in (page for page in pages if page.kind.parameters and not page.items):
        for place, links in _siblings(page):
            for link in links if len(links) <= _NEIGHBOURS else ():
                neighbours[page, place].append(link)
                neighbours[link, place].append(page)
    blanked = [(page, place) for page, place in neighbours if page.kind.parts[place] == ANY]
    while blanked:
        page, place = blanked.pop()
        for link in neighbours[page, place]:
            value = link.kind.parts[place]
            if value != ANY and wildcard_for(value, is_segment=False) == ANY:
                link.kind = link.kind.with_part(place, ANY)
                blanked.append((link, place))


def _siblings(page: SurveyedPage) -> Iterator[tuple[int, list[SurveyedPage]]]:
    """For each parameter's place, the links to pages without items that differ at most there."""
    kind, shape = page.kind, page.kind.shape
    links = [link for link in page.links if not link.items and link.kind.shape == shape]
    for place in range(len(kind.path), len(kind.parts)):
        blank = kind.with_part(place, "")
        yield place, [link for link in links if link.kind.with_part(place, "") == blank]


def meaningless_parameters(pages: Iterable[SurveyedPage]) -> dict[str, dict[str, int]]:
    """By host, those that never made a difference, each with the pages that show it."""
    twins: defaultdict[tuple[str, str, str], list[SurveyedPage]] = defaultdict(list)
    answered = {
        page.url.partition("#")[0]: page for page in pages if page.status is Status.ANSWERED
    }
    for url, page in answered.items():
        for name in {pair.partition("=")[0] for pair in split(url).parameters}:
            twins[page.kind.host, name, without_parameters(url, {name})].append(page)
    agreed, refuted = Counter[tuple[str, str]](), set[tuple[str, str]]()
    for (host, name, plain), group in twins.items():
        group += [answered[plain]] if plain in answered else []
        if len(group) > 1 and (host, name) not in refuted:
            if len({_content(page, name) for page in group}) > 1:
                refuted.add((host, name))
            agreed[host, name] += bool(group[0].items or items_of(group[0].links))
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (host, name), count in agreed.items():
        if count >= PAGES_TO_BE_SURE and (host, name) not in refuted:
            found[host][name] = count
    return found


def _content(page: SurveyedPage, parameter: str) -> tuple[frozenset[object], ...]:
    if page.items:
        return page.items, frozenset(items_of(page.links) - page.items)
    urls = (
        without_parameters(link.url.partition("#")[0], {parameter}) for link in (page, *page.links)
    )
    return (frozenset(urls),)

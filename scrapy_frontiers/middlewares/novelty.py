"""Judge whether a response says anything that its host has not said before."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING
from urllib.parse import unquote_plus

from scrapy.http import HtmlResponse, Response, TextResponse

from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.relevance.words import words

if TYPE_CHECKING:
    from scrapy_frontiers.middlewares.memory import Memory
    from scrapy_frontiers.model.document import Document

_MONTHS_AND_DAYS = (
    "january february march april may june july august september october november december "
    "monday tuesday wednesday thursday friday saturday sunday"
)
_NAMES = {name[:length] for name in _MONTHS_AND_DAYS.split() for length in (3, 9)} | {"sept"}
_DATE_WORD = "(?:{})".format("|".join(sorted(_NAMES, key=len, reverse=True)))
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE_OR_TIME = re.compile(
    r"\b\d{4}[-/]\d\d?\b(?:[-/]\d\d?T?)?|\b\d\d?[-/.]\d\d?[-/.]\d{2,4}\b"
    r"|\d\d?:\d\d(?:[:.]\d+)*|\b\d+\.\d+ ?(?:m?s|sec|seconds)\b"
    rf"|\b(?:{_DAY} )?{_DATE_WORD}\b(?: {_DAY})?(?:,? \d{{4}}\b)?",
    re.IGNORECASE,
)
_TAG_OR_BREAK = re.compile(r"<[^<>]*>|\n")
_LINES_OF_NUMBERS = 3  # fewer may be a page number, a count of results and a request's id
_LONG_NUMBER = 6


class Novelty(IntEnum):
    REPEATED = 0
    #: It differs from all before, but perhaps only in a number.
    DISTINCT = 1
    NEW = 2


class Content:
    """A response as lines. Navigation is the lines that the host has shown before."""

    def __init__(self, response: Response, document: Document, host: str) -> None:
        self._host = host
        self._target = unquote_plus("/" + response.url.partition("://")[2].partition("/")[2])
        #: Parts that are data, and count as new however little they differ.
        self._records: list[str] = []
        if isinstance(response, HtmlResponse):
            lines = document.text.split("\n")
        elif not isinstance(response, TextResponse):
            lines, self._records = [], [digest(response.body)]
        else:
            try:
                lines = list(self._read_json(json.loads(response.text)))
            except (ValueError, RecursionError):
                lines = _TAG_OR_BREAK.split(response.text)
        self._lines = [line for line in dict.fromkeys(map(str.strip, lines)) if line]

    def judge(self, memory: Memory) -> Novelty:
        """Also remembers it."""
        host = self._host
        has_data = [record for record in self._records if memory.add(f"{host} {record}")]
        unknown = dict.fromkeys(line for line in self._lines if memory.add(f"{host} {line}"))
        if has_data or not unknown:
            return Novelty.NEW if has_data else Novelty.REPEATED
        # A heading that recombines the menu's words or the URL's, as "Red, large", is not new.
        known = [line for line in self._lines if line not in unknown]
        familiar = set(words(" ".join([self._target, *known])))
        distinct = 0
        for line in unknown:
            found = self._words(line)
            said = [word for word in found if word not in familiar and not _has_digit(word)]
            if said and memory.add(f"{host} words {said}"):
                return Novelty.NEW
            distinct += any(map(_has_digit, found)) and memory.add(f"{host} numbers {found}")
        if distinct - self._page_numbers(list(unknown)) >= _LINES_OF_NUMBERS:
            return Novelty.NEW
        return Novelty.DISTINCT if distinct else Novelty.REPEATED

    def signature(self, without: str) -> str:
        """The same for two responses that differ only in clocks and in the given text."""
        lines = _DATE_OR_TIME.sub("", "\n".join(self._lines + self._records))
        return digest(*(word for word in words(lines) if word not in without.lower()))

    def _words(self, line: str) -> list[str]:
        """Without dates, times, and echoes of the URL such as "/a/17 was not found"."""
        path, _, query = self._target.partition("?")
        if len(path) > 1:
            line = line.replace(self._target, " ").replace(path, " ")
        echoes = {word for word in words(query) if not word.isdigit() or len(word) >= _LONG_NUMBER}
        return [word for word in words(_DATE_OR_TIME.sub(" ", line)) if word not in echoes]

    def _page_numbers(self, lines: list[str]) -> int:
        """How many lines have only numbers close to the URL's, as a pager's links have."""
        own = _numbers(self._target)
        return sum(
            bool(found) and all(any(abs(number - near) <= 10 for near in own) for number in found)
            for found in map(_numbers, (line for line in lines if not re.search(r"\w\w \d", line)))
        )

    def _read_json(self, value: object, name: str = "") -> Iterator[str]:
        if isinstance(value, dict):
            for key, part in value.items():
                yield from self._read_json(part, key)
        elif isinstance(value, list):
            self._records += [f"{name} {part}" for part in value]
        else:
            yield f"{name} {value}"


def _has_digit(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]{1,18}", text)]

"""Judge whether a response says anything that its host has not said before."""

from __future__ import annotations

import json
import re
from functools import cached_property
from itertools import chain, compress, islice
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote_plus

import numpy as np
from scrapy.http import HtmlResponse, Response, TextResponse
from xxhash import xxh3_64_intdigest

from scrapy_frontiers.model.document import EMPTY, MAX_TEXT
from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.relevance.words import words
from scrapy_frontiers.site_stats.counts import Novelty
from scrapy_frontiers.site_stats.hashes import Facts, Hashes, hash_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from scrapy_frontiers.patterns.outlines import Pattern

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
# Such as 9:41:07 or 0.12 s. Beginning with one digit makes the search four times as fast.
_CLOCK = re.compile(r"[0-9](?:\d?:\d\d(?:[:.]\d+)+|(?<!\w\d)\d*\.\d+ ?(?:m?s|sec|seconds)\b)")
_DIGIT = re.compile(r"\d")
_YEAR = re.compile(r"(?<!\d)(?:1[89]|2\d)\d\d(?=[-/_]\d|&)")
_TAG_OR_BREAK = re.compile(r"<[^<>]*>|\n")
_MAX_HTML = 2_000_000  # bytes
_MAX_LINES, _MAX_NEW_LINES, _MAX_WORDS = 3000, 200, 1500
_LINES_OF_NUMBERS = 3  # fewer may be a page number, a count of results and a request's id
_MANY_LINES = 10
_NEW_PHRASE = 5  # words
_MOVED_SHARE = 0.05  # of a page's text
_LONGEST_NAME = 80  # of a record in a query; more is a search
_LONG_NUMBER = 6


class Content:
    """A response as lines. Navigation is the lines that the host has shown before."""

    def __init__(self, response: Response, host: str) -> None:
        self._host = host
        self._target = unquote_plus(split(response.url).target)
        self._response, self.document = response, EMPTY
        if isinstance(response, HtmlResponse) and len(response.body) <= _MAX_HTML:
            self.document = document_of(response)
        self._text = self.document.text  # now, since the callback may edit the page

    @cached_property
    def _parts(self) -> tuple[list[str], list[str]]:
        """Its lines, and the parts that are data and so count however little they differ."""
        response, records = self._response, list[str]()
        if self.document is not EMPTY:
            lines, is_cut = self._text.split("\n"), len(self._text) >= MAX_TEXT
        elif isinstance(response, TextResponse) and len(response.body) <= MAX_TEXT:
            lines, is_cut = _lines_of_text(response.text, records), False
        else:
            lines, is_cut = [], True
        lines = list(dict.fromkeys(filter(None, map(str.strip, lines))))
        if is_cut or len(lines) > _MAX_LINES:
            records.append(digest(response.body))
        return lines[:_MAX_LINES], records[-_MAX_LINES:]

    def judge(
        self, texts: Facts, *, is_strict: bool, scope: str = "", is_trusted: bool = False
    ) -> Novelty:
        """How new the content is.

        It is then remembered. If ``is_strict``, known words in a new order are nothing new. With a
        ``scope``, known lines are distinct if that scope has not had them. If ``is_trusted``, many
        new lines are taken for new text without a look at their words.
        """
        lines, records = self._parts
        has_data = texts.note_many(_hashes(records, self._host)).any()
        is_unknown = texts.note_many(_hashes(lines, self._host))
        unknown = list(islice(compress(lines, is_unknown), _MAX_NEW_LINES))
        if is_trusted and len(unknown) >= _MANY_LINES:
            return Novelty.TEXT
        novelty = self._judge_lines(unknown, texts, is_strict=is_strict)
        if has_data and not is_strict:
            novelty = max(novelty, Novelty.DATA)
        if scope:
            moved = compress(lines, texts.add_many(_hashes(lines, scope)) & ~is_unknown)
            undated = (
                line for line in islice(moved, _MAX_NEW_LINES) if not _DATE_OR_TIME.search(line)
            )
            if sum(map(len, undated)) > _MOVED_SHARE * sum(map(len, lines)):
                novelty = max(novelty, Novelty.DISTINCT)
        return novelty

    @cached_property
    def signature(self) -> str:
        """The same for two responses that differ only in clocks and in showing their own URL."""
        text = "\n".join(chain(*self._parts)).replace(self._target, "")
        for token in re.findall(r"[^\W_]{6,}", self._target):
            text = text if token.isalpha() else text.replace(token, "")
        return digest(_CLOCK.sub("", text))

    def _judge_lines(self, lines: list[str], texts: Facts, *, is_strict: bool) -> Novelty:
        phrases, count = [], 0
        for line in lines:
            if count < _MAX_WORDS and (found := self._words(line[: 10 * _MAX_WORDS])):
                phrases.append(found)
                count += len(found)
        said = [word for phrase in phrases for word in phrase]
        hashes = _hashes(said, f"{self._host} word")
        unseen = set(compress(said, texts.note_many(hashes))) - set(words(self._target))
        longest_new_run = _longest_new_run(hashes, phrases, texts)
        is_new = texts.note_many(_hashes(map(" ".join, phrases), f"{self._host} phrase"))
        numeric = [
            phrase
            for phrase in compress(phrases, is_new)
            if any(_has_digit(word) and (word in unseen or not is_strict) for word in phrase)
        ]
        if not all(map(_has_digit, unseen)) or (longest_new_run >= _NEW_PHRASE and not is_strict):
            return Novelty.TEXT
        if sum(not self._is_pager(phrase) for phrase in numeric) >= _LINES_OF_NUMBERS:
            return Novelty.DATA
        return Novelty.DISTINCT if is_new.any() and not is_strict else Novelty.REPEATED

    def _words(self, line: str) -> list[str]:
        """Without dates, times, and echoes of the URL such as "/a/17 was not found"."""
        path = self._target.partition("?")[0]
        if len(path) > 1:
            line = line.replace(self._target, " ").replace(path, " ")
        found = words(line)
        if _DIGIT.search(line) or not _NAMES.isdisjoint(found):  # the search for dates is slow
            found = words(_DATE_OR_TIME.sub(" ", line))
        return [word for word in found if word not in self._echoes] if self._echoes else found

    @cached_property
    def _echoes(self) -> set[str]:
        query = words(self._target.partition("?")[2])
        years = (int(year) + near for year in _YEAR.findall(self._target) for near in (-1, 0, 1))
        return {w for w in query if not w.isdigit() or len(w) >= _LONG_NUMBER} | {*map(str, years)}

    def _is_pager(self, phrase: list[str]) -> bool:
        """Whether it is only numbers close to the URL's, as a pager's links are."""
        own = [int(digits) for digits in re.findall("[0-9]{1,18}", self._target)]
        return all(
            word.isdecimal() and len(word) < 19 and any(abs(int(word) - n) <= 10 for n in own)
            for word in phrase
        )


def _lines_of_text(text: str, records: list[str]) -> list[str]:
    """Each element of a JSON array is also added to ``records``."""

    def read(value: object, name: str) -> Iterator[str]:
        if isinstance(value, dict):
            for key, part in value.items():
                yield from read(part, key)
        elif isinstance(value, list):
            records.extend(f"{name} {part}" for part in value)
            for part in value:
                yield from read(part, name)
        else:
            yield f"{name} {value}"

    try:
        return list(read(json.loads(text), ""))
    except (ValueError, RecursionError):
        return _TAG_OR_BREAK.split(text)


class Subject(NamedTuple):
    """A fact: a page with these data in its URL has been read."""

    host: str
    data: tuple[str, ...]


class FirstForm(NamedTuple):
    """A fact: the first URL with these data had this path, and selectors of these names."""

    host: str
    data: tuple[str, ...]
    path: str
    selectors: tuple[str, ...]


def scope_of(url: str, pattern: Pattern, facts: Facts) -> str:
    """The scope in which the page's lines are compared, or "" for a mere view of another page.

    An archiver wants each record, even if a list has shown all of its text. But after ``?id=7``,
    the view ``?id=7&do=edit`` must have new text of its own. Of ``?id=7&do=diff`` and
    ``?id=7&do=show``, either may be the record.
    """
    _, path, pairs, _ = split(url)
    data = sorted(pair for pair in pairs if pair.partition("=")[0] in pattern.data_names)
    subject = Subject(pattern.host, tuple(data or [path]))
    form = FirstForm(*subject, path, tuple(sorted(name for name, _ in pattern.selectors)))
    if facts.note(subject):
        facts.note(form)
    is_named = all(len(pair) <= _LONGEST_NAME for pair in data)
    return str(pattern) if is_named and (facts.has(form) or not pattern.selectors) else ""


def _hashes(texts: Iterable[str], scope: str) -> Hashes:
    seed = hash_of(scope)
    hashes = [xxh3_64_intdigest(text.encode(errors="replace"), seed) for text in texts]
    return np.array(hashes, np.uint64)


def _longest_new_run(hashes: Hashes, phrases: list[list[str]], texts: Facts) -> int:
    """The length of the longest run of words in which no three have stood together before."""
    if len(hashes) < 3:
        return 0
    line = np.repeat(np.arange(len(phrases)), [len(phrase) for phrase in phrases])
    is_whole = line[:-2] == line[2:]
    triples = hashes[:-2] * np.uint64(3) + hashes[1:-1] * np.uint64(0x9E3779B97F4A7C15) + hashes[2:]
    is_new = np.zeros(len(triples), bool)
    is_new[is_whole] = texts.add_many(triples[is_whole])
    is_covered = np.convolve(is_whole & ~is_new, [1, 1, 1]) > 0
    is_fresh = (np.convolve(is_new, [1, 1, 1]) > 0) & ~is_covered
    runs = np.cumsum(~is_fresh) + line * len(line)
    return int(np.unique(runs[is_fresh], return_counts=True)[1].max(initial=0))


def _has_digit(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))

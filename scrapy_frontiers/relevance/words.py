"""Split text into words, and reduce each to the stems by which it matches others."""

from __future__ import annotations

import re
import unicodedata
from functools import cache, lru_cache
from itertools import chain, filterfalse
from typing import TYPE_CHECKING
from urllib.parse import unquote

import Stemmer

from scrapy_frontiers.model.urls import split
from scrapy_frontiers.relevance.languages import CYRILLIC

if TYPE_CHECKING:
    from collections.abc import Collection

# Scripts written without spaces: Thai, kana and Han.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# \w leaves out the vowel signs of Indic scripts.
_WORD = re.compile(r"[\w\u0900-\u0dff]+")
_ASCII_BREAKS = bytes(c if chr(c).isalnum() or c > 127 else 32 for c in range(256))
_ACCENTS = re.compile("[\u0300-\u036f]")
_UNDECOMPOSED = str.maketrans("øłđı", "oldi")
_CYRILLIC = re.compile("[\u0400-\u04ff]")
_EXTENSION = re.compile(r"\.(s?html?|php|aspx?|jsp)\b")
_SHORTEST_STEM = 3


def words(text: str) -> list[str]:
    """Lower-case words. Unspaced scripts give each character and each pair."""
    parts = _parts(text)
    if text.isascii():
        return parts
    result = []
    for part in parts:
        if part.isascii():
            result.append(part)
        else:
            result += _split_further(part)
    return result


def unordered_words(text: str) -> list[str]:
    """The same words, several times as fast in a long text that is mostly ASCII."""
    parts = _parts(text)
    if text.isascii():
        return parts
    others = map(_split_further, filterfalse(str.isascii, parts))
    return [*filter(str.isascii, parts), *chain.from_iterable(others)]


def _parts(text: str) -> list[str]:
    # Splitting bytes is several times faster than a regular expression.
    return text.casefold().encode(errors="replace").translate(_ASCII_BREAKS).decode().split()


@lru_cache(20_000)
def _split_further(part: str) -> list[str]:
    part = unicodedata.normalize("NFKC", part).lower()
    result = _WORD.findall(_ACCENTS.sub("", _UNSPACED_RUN.sub(" ", part)))
    for run in _UNSPACED_RUN.findall(part):
        result += run
        result += [run[i : i + 2] for i in range(len(run) - 1)]
    return result


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED_RUN.match(word))


def url_text(url: str) -> str:
    """The path and the query. The host is the same for most links, so it says little."""
    return unquote(_EXTENSION.sub("", split(url).target[1:]))


def fold(word: str) -> str:
    if word.isascii():
        return word
    return _ACCENTS.sub("", unicodedata.normalize("NFD", word)).translate(_UNDECOMPOSED)


def stems(word: str, languages: Collection[str]) -> set[str]:
    """Two words match if they share a stem."""
    plain = fold(word)
    result = {plain}
    is_cyrillic = bool(_CYRILLIC.match(word))
    suitable = [name for name in languages if (name in CYRILLIC) == is_cyrillic]
    for language in suitable or ["ru" if is_cyrillic else "en"]:
        stem = stemmer(language).stemWord
        # Stemmers expect accents, which people often leave out: try both spellings.
        found = {fold(stem(word)), stem(plain)} if word != plain else {stem(word)}
        if language != "en":
            found.add(plain.rstrip("aeiou"))
        result.update(form for form in found if len(form) >= _SHORTEST_STEM)
    return result


@cache
def stemmer(language: str) -> Stemmer.Stemmer:
    """Raises KeyError for a language that Snowball lacks."""
    return Stemmer.Stemmer(language, 0)

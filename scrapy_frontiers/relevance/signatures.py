"""Reduce a response to what must be the same in a copy of it, or on a later visit."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urldefrag, urljoin

import numpy as np
from lxml import etree
from xxhash import xxh3_64_intdigest

from scrapy_frontiers.model.keys import digest
from scrapy_frontiers.relevance.text import HIDDEN, squeeze, visible_text
from scrapy_frontiers.relevance.words import words

if TYPE_CHECKING:
    from scrapy_frontiers.model.document import Element


def _xpath(expression: str) -> etree.XPath:
    return etree.XPath(expression, smart_strings=False)


_OUTSIDE_THE_BODY = HIDDEN | {"head"}
_OUTSIDE_THE_MAIN_TEXT = HIDDEN | {"head", "nav", "header", "footer", "aside"}
_LINKS = _xpath(
    "descendant-or-self::a/@href|.//area/@href|.//frame/@src|.//iframe/@src"
    "|.//link[@rel='next']/@href"
)
_BASE = _xpath("string(//base/@href)")
_NAMES = _xpath(
    "//title|//h1|//h2|//*[@itemprop='name' or @itemprop='price' or @itemprop='sku'"
    " or contains(@class,'price') or contains(@class,'name') or contains(@class,'title')]"
)
_CURRENCY = r"(?:[$€£¥₽₹元]|\b(?:USD|EUR|GBP|CHF|RON|lei|kr|zł|руб)\b)"
_PRICE = re.compile(rf"{_CURRENCY} ?\d[\d.,]*|\d[\d.,]{{0,15}} ?{_CURRENCY}|\d[.,]\d\d(?![\d.:])")
_WORDS_OF_A_SHELL = 3  # as in "Loading, please wait"


def is_shell(root: Element) -> bool:
    """Whether the page has nothing to read, or only what a script will replace."""
    has_script = root.find(".//script") is not None
    most_words = _WORDS_OF_A_SHELL if has_script else 0
    return len(words(visible_text(root, _OUTSIDE_THE_BODY))) <= most_words


def text_of(root: Element) -> str:
    return squeeze(visible_text(root))


def links(root: Element, url: str) -> str:
    """Where the page's links would lead if it stood at the URL."""
    resolved, base = set(), _BASE(root)
    for href in set(_LINKS(root)):
        with suppress(ValueError):
            if href := urldefrag(href.strip()).url:
                resolved.add(urljoin(urljoin(url, base), href))
    return digest(*sorted(resolved))


def main_text(root: Element) -> str:
    main = root.find(".//main")
    text = visible_text(root if main is None else main, _OUTSIDE_THE_MAIN_TEXT)
    return text.replace("\n", " ") if text.strip() else text_of(root)


def identity(root: Element, text: str) -> str:
    """Names and prices. They are few words, but pages that differ in them are not copies."""
    names = (squeeze("".join(element.itertext())) for element in _NAMES(root))
    return digest(*names, *_PRICE.findall(text))


def simhash(text: str) -> int:
    """Charikar's 64-bit hash of the text's runs of three words. Like texts differ in few bits."""
    found = words(text)
    runs = {" ".join(found[n : n + 3]) for n in range(max(len(found) - 2, 1))}
    hashes = np.array([xxh3_64_intdigest(run.encode()) for run in runs], "<u8")
    votes = np.unpackbits(hashes.view(np.uint8)).reshape(-1, 64).sum(axis=0)
    return int.from_bytes(np.packbits(2 * votes > len(runs)).tobytes(), "little")

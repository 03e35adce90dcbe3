"""The text of an HTML page and the place of each link in it, read on demand."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from lxml import etree
from w3lib.url import canonicalize_url, safe_url_string

from scrapy_frontiers.model.document import MAX_TEXT, Document, Element
from scrapy_frontiers.relevance.text import HIDDEN, squeeze, visible_text

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_MAX_ANCHOR = 200
_CONTEXT = 80  # characters on each side
_ANCHORS_PER_URL = 3

_INLINE = frozenset(
    {"a", "span", "b", "i", "em", "strong", "code", "tt", "small", "font", "u", "sup", "sub"}
)
# Their children are separate entries, which say nothing about each other.
_CONTAINERS = frozenset({"html", "body", "main", "nav", "ul", "ol", "dl", "table", "tbody"})
_ALT_TEXTS = etree.XPath(".//img/@alt", smart_strings=False)
# Links and bases that need neither escaping nor the removal of dots.
_ORIGIN, _NAME = r"https?://[a-z0-9]+(?:[.-][a-z0-9]+)*(?::[1-9]\d{0,3})?", r"[\w-][\w.-]*"
_PLAIN = re.compile(rf"(?:{_ORIGIN}/|/)?(?:{_NAME}/)*{_NAME}/?(?:\?[\w=&.-]+)?", re.ASCII)
_FOLDER = re.compile(rf"({_ORIGIN})/(?:{_NAME}/)*", re.ASCII)
_DIGITS = re.compile(r"\d+")


class HtmlDocument(Document):
    def __init__(
        self, parse: Callable[[], Element], base: Callable[[], str], encoding: str
    ) -> None:
        super().__init__()
        self._parse = parse
        self._base = base
        self._encoding = encoding
        self._anchors: dict[str, str] = {}
        self._contexts: dict[str, str] = {}

    @cached_property
    def root(self) -> Element:
        root = self._parse()
        # parsel takes a body that happens to be JSON for JSON.
        return root if etree.iselement(root) else etree.Element("html")

    @cached_property
    def text(self) -> str:
        return visible_text(self.root)[:MAX_TEXT]

    @cached_property
    def title(self) -> str:
        for tag in ("title", "h1"):
            for element in self.root.iter(tag):
                return squeeze(_text_of(element))[:_MAX_ANCHOR]
        return ""

    @cached_property
    def language(self) -> str:
        return str(self.root.get("lang", ""))[:2].lower()

    @cached_property
    def canonical(self) -> str:
        link = self.root.find(".//link[@rel='canonical']")
        return "" if link is None else _resolve(self._base(), link.get("href", ""), self._encoding)

    def anchor(self, url: str) -> str:
        if url not in self._anchors:
            anchors = filter(None, map(_anchor_of, self.links_to(url)))
            self._anchors[url] = " ".join(dict.fromkeys(anchors))
        return self._anchors[url]

    def context(self, url: str) -> str:
        if url not in self._contexts:
            self._contexts[url] = " ".join(filter(None, map(_context_of, self.links_to(url))))
        return self._contexts[url]

    def path(self, url: str) -> tuple[str, ...]:
        elements = self.links_to(url)
        return tuple(_path_of(elements[0])) if elements else ()

    def links_to(self, url: str) -> list[Element]:
        url = url.partition("#")[0]
        elements = self.targets.get(url)
        if elements is None and "?" in url:  # the spider may have sorted the query
            elements = self._canonical_targets.get(canonicalize_url(url))
        return elements[:_ANCHORS_PER_URL] if elements else []

    @cached_property
    def targets(self) -> dict[str, list[Element]]:
        base = self._base()
        folder = _resolve(base, ".", self._encoding)
        targets: dict[str, list[Element]] = {}
        for element in self.root.iter("a", "area"):
            if href := element.get("href", "").strip().partition("#")[0]:
                # Pages of one folder resolve most links alike, which lets the cache hit.
                url = _resolve(base if href[0] in "?;" else folder, href, self._encoding)
                targets.setdefault(url, []).append(element)
        return targets

    @cached_property
    def _canonical_targets(self) -> dict[str, list[Element]]:
        return {canonicalize_url(url): found for url, found in self.targets.items() if "?" in url}


@lru_cache(20_000)
def _resolve(base: str, href: str, encoding: str) -> str:
    if _PLAIN.fullmatch(href) and (parts := _FOLDER.fullmatch(base)):  # ten times as fast
        return href if "://" in href else (parts[1] if href[0] == "/" else base) + href
    try:
        return safe_url_string(urljoin(base, href), encoding)
    except ValueError:
        return ""


def _text_of(element: Element) -> str:
    if not isinstance(element.tag, str) or element.tag in HIDDEN:
        return ""
    return " ".join(element.itertext()) if len(element) else element.text or ""


def _anchor_of(link: Element) -> str:
    text = squeeze(_text_of(link))
    if not text:
        labels = [link.get(name, "") for name in ("title", "aria-label", "alt")]
        text = squeeze(" ".join(labels + _ALT_TEXTS(link)))
    return text[:_MAX_ANCHOR]


def _context_of(element: Element) -> str:
    """The text beside a link in its own block, or in the small card around it."""
    before = after = ""
    while (parent := element.getparent()) is not None:
        is_block = element.tag not in _INLINE
        if is_block and (before or after or parent.tag in _CONTAINERS or _is_list(parent)):
            break
        before = squeeze(f"{_text_before(element, parent)[-2 * _CONTEXT :]} {before}")
        after = squeeze(f"{after} {_text_after(element)[: 2 * _CONTEXT]}")
        if is_block:
            break
        element = parent
    return f"{before[-_CONTEXT:]} {after[:_CONTEXT]}".strip()


def _is_list(element: Element) -> bool:
    links = element.iter("a")
    return all(next(links, None) is not None for _ in range(3))


def _text_before(element: Element, parent: Element) -> str:
    text = ""
    for sibling in element.itersiblings(preceding=True):
        text = f"{sibling.tail or ''} {text}"
        if len(text) >= _CONTEXT or _ends_line(sibling, element):
            return text
        text = f"{_text_of(sibling)} {text}"
    return f"{parent.text or ''} {text}"


def _text_after(element: Element) -> str:
    text = element.tail or ""
    for sibling in element.itersiblings():
        if len(text) >= _CONTEXT or _ends_line(sibling, element):
            break
        text = f"{text} {_text_of(sibling)} {sibling.tail or ''}"
    return text


def _ends_line(sibling: Element, element: Element) -> bool:
    """Whether the sibling is a line break, or a block that has a link of its own."""
    if element.tag not in _INLINE or sibling.tag in _INLINE:
        return False
    return sibling.tag in {"br", "hr"} or next(sibling.iter("a"), None) is not None


def _path_of(element: Element) -> Iterator[str]:
    for _ in range(4):
        name = element.get("rel") or element.get("class")
        yield f"{element.tag}.{_DIGITS.sub('', name)}" if name else element.tag
        if (element := element.getparent()) is None:
            return

"""The text of an HTML element that a reader would see."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from lxml import etree

if TYPE_CHECKING:
    from scrapy_frontiers.model.document import Element

HIDDEN = frozenset({"script", "style", "template", "noscript"})


def visible_text(element: Element, hidden: frozenset[str] = HIDDEN) -> str:
    """Each tag ends a line. The elements named in ``hidden`` are left out."""
    return str(_extractor(hidden)(element))


def squeeze(text: str) -> str:
    return " ".join(text.split())


@cache
def _extractor(hidden: frozenset[str]) -> etree.XSLT:
    """It is several times as fast as an XPath that tests each text's ancestors."""
    stylesheet = f"""
        <stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
          <output method="text" encoding="utf-8"/>
          <template match="{"|".join(hidden)}"/>
          <template match="text()"><value-of select="."/><text>&#10;</text></template>
        </stylesheet>"""
    return etree.XSLT(etree.XML(stylesheet))

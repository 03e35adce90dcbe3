"""Read the example pages that ``FRONTIER_GOAL`` names."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.http import HtmlResponse, Response
from w3lib.url import file_uri_to_path

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.files import decode_text
from scrapy_frontiers.model.document import Document
from scrapy_frontiers.model.pages import Page
from scrapy_frontiers.relevance.responses import document_of
from scrapy_frontiers.relevance.words import words

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

_MARKUP = re.compile(r"<(!doctype|html|head|body|title|h1|p|div)[\s>]", re.IGNORECASE)
_LONGEST_TITLE = 100


def read_goal(source: str) -> Page:
    path = Path(file_uri_to_path(source) if source.startswith("file:") else source).expanduser()
    try:
        data = path.read_bytes()
    except OSError as error:
        raise SettingError(
            f"FRONTIER_GOAL: cannot read the file {source}: {error.strerror}. "
            "Give text or HTML files, or URLs that begin with http:// or https://."
        ) from None
    text, url = decode_text(data), path.resolve().as_uri()
    if _MARKUP.search(text):
        document = document_of(HtmlResponse(url, body=text, encoding="utf-8"))
    else:
        first_line, _, rest = text.strip().partition("\n")
        is_title = rest and len(first_line) <= _LONGEST_TITLE
        document = Document(lambda: text, title=first_line.strip() if is_title else "")
    return _checked(source, Page(url, document=document))


async def fetch_goal(url: str, download: Callable[[Request], Awaitable[Response]]) -> Page:
    try:
        response = await download(Request(url, dont_filter=True, meta={"allow_offsite": True}))
    except Exception as error:
        raise SettingError(
            f"FRONTIER_GOAL: cannot fetch {url}: {type(error).__name__}: {error}"
        ) from None
    if response.status >= 300:
        raise SettingError(f"FRONTIER_GOAL: cannot fetch {url}: HTTP status {response.status}.")
    return _checked(url, Page(response.url, document=document_of(response)))


def _checked(source: str, goal: Page) -> Page:
    if not words(goal.text):
        raise SettingError(f"FRONTIER_GOAL: found no text in {source}. Give a text or HTML page.")
    return goal

"""URLs as people type them, and lists of them as people save them."""

from __future__ import annotations

import csv
import json
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from parsel import Selector
from scrapy import Request

from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.files import decode_text
from scrapy_frontiers.sitemaps.files import entries_of

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_URL = re.compile(r"https?://\S.*", re.IGNORECASE)
_BARE = re.compile(r"(?:[\w-]+\.)+[^\W\d]{2,}(?::\d+)?(?:[/?]\S*)?")
_WRAPPING = " \t\u00a0\u200b\"'“”‘’<>"


def typed_url(text: str) -> str:
    if (url := _url(text)) is None:
        raise FrontierError(
            f"{text!r} is not a URL. Expected one such as https://example.com/page."
        )
    return url


def read_urls(sources: Iterable[str]) -> list[str]:
    """Each source is a URL, a file, or - for standard input."""
    urls = []
    for source in sources:
        if source == "-":
            urls += _from_file("standard input", sys.stdin.buffer.read())
        elif "://" in source:
            urls.append(typed_url(source))
        elif (path := Path(source).expanduser()).is_file():
            urls += _from_file(source, path.read_bytes())
        else:
            raise FrontierError(f"There is no file {source}. A URL must begin with its https://.")
    return list(dict.fromkeys(urls))


def _url(text: str) -> str | None:
    text = text.strip(_WRAPPING)
    if _BARE.fullmatch(text):
        text = f"https://{text}"
    try:
        parts = urlsplit(text)
        is_sound = (
            _URL.match(text) and parts.hostname and " " not in parts.netloc and parts.port != 0
        )
        return Request(text).url if is_sound else None
    except ValueError:
        return None


def _from_file(name: str, data: bytes) -> list[str]:
    text = decode_text(data, "windows-1252")
    if data.strip() and not text:
        raise FrontierError(
            f"{name} is not a text file. Save it as CSV, or with a URL on each line."
        )
    if listed := [url for url in _strings(name, text.strip()) if _URL.match(url.strip())]:
        return list(map(typed_url, listed))
    urls: list[str] = []
    for number, cells in _rows(name, text):
        whole = [cell for cell in cells if _URL.match(cell.strip(_WRAPPING))]
        found = list(filter(None, map(_url, whole or cells[:1])))
        is_heading = not urls and not any(":/" in cell for cell in cells)
        if not is_heading and len(found) < max(len(whole), 1):
            raise FrontierError(f"{name}, line {number}: {' '.join(cells)[:80]!r} is not a URL.")
        urls += found
    if not urls:
        raise FrontierError(f"Found no URL in {name}.")
    return urls


def _strings(name: str, text: str) -> list[str]:
    """The addresses in a sitemap or a file of bookmarks, or all the text values in JSON."""
    if text.startswith("<"):
        is_sitemap = re.search(r"<(\w+:)?(urlset|sitemapindex)\b", text)
        listed = [url for url, _ in entries_of(text.encode()) if url] if is_sitemap else []
        return listed or Selector(text=text).xpath("//loc/text()|//@href").getall()
    if not text.startswith(("[", "{")):
        return []
    for documents in ([text], text.splitlines()):  # one value, or JSON Lines
        with suppress(ValueError, RecursionError):
            return list(_values([json.loads(part) for part in documents if part.strip()]))
    if '"http' in text:
        raise FrontierError(f"{name} looks like JSON, but is not valid.")
    return []


def _values(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _values(list(part) if isinstance(part, tuple) else part)


def _rows(name: str, text: str) -> Iterator[tuple[int, list[str]]]:
    """In a plain list, a comma may be part of a URL. In a table it parts the cells."""
    lines = text.splitlines()
    rows: Iterable[list[str]] = ([c.rstrip(",;") for c in line.split()] for line in lines)
    first = next((line for line in lines if "://" in line), "")
    if name.lower().endswith((".csv", ".tsv")) or re.search(r"\t|[,;]\"?https?://", first):
        unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines if "://" in line]
        # A tab or a semicolon in a single row is only text.
        delimiter = next(
            (m for m in "\t;|" if 2 * sum(m in row for row in unquoted) > len(unquoted)), ","
        )
        rows = csv.reader(
            (f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True
        )
    for number, cells in enumerate(rows, 1):
        cells = [cell.strip() for cell in cells if cell.strip()]
        if cells and not cells[0].startswith("#"):
            yield number, cells

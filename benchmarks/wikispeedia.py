"""Read the Wikispeedia data set, and build a web site from it."""

from __future__ import annotations

import re
from html import escape
from typing import TYPE_CHECKING
from urllib.parse import unquote

import networkx as nx

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

START = "United_States"


def path_of(article: str) -> str:
    return f"/wiki/{article}"


def _rows(path: Path) -> Iterator[list[str]]:
    for line in path.read_text().splitlines():
        if line and not line.startswith("#"):
            yield line.split("\t")


class Wikispeedia:
    """Articles are named as in the data, percent-encoded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.graph = nx.DiGraph()
        self.graph.add_nodes_from(name for (name,) in _rows(folder / "articles.tsv"))
        self.graph.add_edges_from(_rows(folder / "links.tsv"))
        self._reachable = {START, *nx.descendants(self.graph, START)}

    def category(self, prefix: str) -> set[str]:
        rows = _rows(self._folder / "categories.tsv")
        return self._reachable & {a for a, name in rows if name.startswith(f"subject.{prefix}")}

    def games(self) -> list[list[str]]:
        games = (row[0].split(";") for row in _rows(self._folder / "paths.tsv"))
        return [game for game in games if len(game) >= 3 and "<" not in (game[0], game[-1])]

    def build_site(self, folder: Path) -> Path:
        for article in self.graph:
            file = folder / unquote(path_of(article)).lstrip("/")
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(self._page(article), encoding="utf-8")
        return folder

    def _page(self, article: str) -> str:
        """Each link goes at the first mention of its target's title, or else at the end."""
        source = (self._folder / "plaintext_articles" / f"{article}.txt").read_text("utf-8")
        paragraphs = (" ".join(part.split()) for part in re.split(r"\n\s*\n", source))
        # The paragraph of related subjects would give the answer away.
        left_out = ("#copyright", "2007 Schools Wikipedia Selection")
        text = "\n".join(part for part in paragraphs if part and not part.startswith(left_out))
        spans: list[tuple[int, int, str]] = []
        unplaced = []
        for target in self.graph[article]:
            if span := _first_free_mention(text, _title(target), spans):
                spans.append((*span, target))
            else:
                unplaced.append(f"<li>{_link(target, _title(target))}</li>")
        body, done = "", 0
        for start, end, target in sorted(spans):
            body += escape(text[done:start]) + _link(target, text[start:end])
            done = end
        body = (body + escape(text[done:])).replace("\n", "</p>\n<p>")
        return (
            f"<!doctype html><html><head><title>{escape(_title(article))}</title></head>"
            f"<body><p>{body}</p><ul>{''.join(unplaced)}</ul></body></html>"
        )


def _title(article: str) -> str:
    return unquote(article).replace("_", " ")


def _link(article: str, text: str) -> str:
    return f'<a href="{path_of(article)}">{escape(text)}</a>'


def _first_free_mention(
    text: str, title: str, taken: list[tuple[int, int, str]]
) -> tuple[int, int] | None:
    for match in re.finditer(rf"{re.escape(title)}(?!\w)", text, re.IGNORECASE):
        start, end = match.span()
        starts_a_word = not text[start - 1 : start].isalnum()
        if starts_a_word and all(end <= a or b <= start for a, b, _ in taken):
            return start, end
    return None

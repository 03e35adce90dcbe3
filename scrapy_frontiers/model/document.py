"""What can be read of a response: its text, its title and its links."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

Element = Any  # lxml ships no types

MAX_TEXT = 200_000


class Document:
    """Plain text, or nothing at all for a binary body or a failed download."""

    def __init__(self, read: Callable[[], str] = str, title: str = "") -> None:
        self._read = read
        self._title = title

    @cached_property
    def text(self) -> str:
        return self._read()[:MAX_TEXT]

    @cached_property
    def title(self) -> str:
        return self._title

    @cached_property
    def language(self) -> str:
        """The two letters that the page declares, if it does."""
        return ""

    @cached_property
    def canonical(self) -> str:
        """The URL that the page names as its own, if it does."""
        return ""

    @cached_property
    def targets(self) -> dict[str, list[Element]]:
        """The page's link elements, by the absolute URL that they point to."""
        return {}

    def anchor(self, url: str) -> str:
        return ""

    def context(self, url: str) -> str:
        return ""

    def path(self, url: str) -> tuple[str, ...]:
        """The link's element and its nearest ancestors, innermost first, as "li.next"."""
        return ()


EMPTY = Document()

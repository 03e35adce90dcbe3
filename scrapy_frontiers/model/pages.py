"""What a strategy or a scorer is shown: a fetched page and its links."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from scrapy_frontiers.model.document import EMPTY, Document

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np
    from numpy.typing import NDArray

Values = tuple[float, ...]


@dataclass(slots=True, eq=False)
class Link:
    """A request that a page's callback yielded."""

    url: str
    index: int = 0
    document: Document = EMPTY
    #: False once the link's page is fetched or on its way. It is not scored then.
    is_open: bool = True
    anchor_relevance: float = 0.0
    context_relevance: float = 0.0
    #: Whatever else the spider said about the link, as in CrawlSpider's link_text.
    label: str = ""
    callback: str = ""
    # For the bundled strategies: the key of its page, and the semantic scorer's vector.
    page_key: int = 0
    embedding: NDArray[np.float32] | None = None

    @property
    def anchor(self) -> str:
        """The link's own text."""
        return self.document.anchor(self.url) or self.label

    @property
    def context(self) -> str:
        """The text on either side of the link."""
        return self.document.context(self.url)

    @property
    def relevance(self) -> float:
        """From the anchor, the URL's words and, at half weight, the context."""
        return 1 - (1 - self.anchor_relevance) * (1 - self.context_relevance / 2)


@dataclass(slots=True, eq=False)
class Page:
    """A page whose callback has run, with each of its distinct links in order."""

    url: str
    links: Sequence[Link] = field(default_factory=list)
    document: Document = EMPTY
    depth: int = 0
    #: The offers that this page received, merged.
    values: Values = ()
    items: int = 0
    relevance: float = 0.0
    #: What the spider itself said that the page is worth, if it did.
    reward: float | None = None
    #: How many of its items the job has had before.
    repeated_items: int = 0

    @property
    def new_items(self) -> int:
        return max(self.items - self.repeated_items, 0)

    @property
    def title(self) -> str:
        return self.document.title

    @property
    def text(self) -> str:
        """The visible text."""
        return self.document.text

"""The base class of relevance functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from scrapy_frontiers.relevance.words import url_text

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Link, Page


@dataclass(frozen=True)
class Topic:
    """What the user is looking for."""

    #: From FRONTIER_TOPIC: words or phrases, with their weights.
    terms: Mapping[str, float] = field(default_factory=dict)
    #: The pages of FRONTIER_GOAL.
    goals: Sequence[Page] = ()


class Scorer:
    """Rates text from 0 to 1. A subclass needs only ``score``."""

    #: Set this if scoring is slow. It then runs in a thread, one page at a time.
    blocking: ClassVar[bool] = False

    def __init__(self, config: Config) -> None:
        self.settings = config.settings
        self.topic = Topic(config.topic)

    def prepare(self, topic: Topic) -> None:
        """Called once before any scoring, when the goal pages have been read."""
        self.topic = topic

    def score(self, text: str) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define score(text)")

    def score_page(self, page: Page) -> float:
        return self.score(page.text)

    def score_links(self, page: Page, links: Sequence[Link]) -> Sequence[tuple[float, float]]:
        """For each link, the score of its anchor and URL, and that of its context."""
        return [
            (self.score(f"{link.anchor} {url_text(link.url)}"), self.score(link.context))
            for link in links
        ]

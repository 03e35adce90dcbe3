"""Relevance by meaning: the likeness of sentence embeddings, on top of shared words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scrapy_frontiers.relevance.calibration import cosine_range
from scrapy_frontiers.relevance.embedder import Embedder, Vectors, unit
from scrapy_frontiers.relevance.lexical import LexicalScorer
from scrapy_frontiers.relevance.words import url_text, words

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Link, Page
    from scrapy_frontiers.relevance.scorer import Topic

_SUMMARY = 600  # characters
_BY_WORDS = 0.2  # the share of shared words in an anchor's score


class SemanticScorer(LexicalScorer):
    blocking = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._embed = Embedder(config.semantic_model)
        self._unrelated, self._alike = cosine_range(self._embed)

    def prepare(self, topic: Topic) -> None:
        super().prepare(topic)
        aims = list(self._embed([_summary(goal) for goal in topic.goals]))
        if topic.terms:
            weights = np.array(list(topic.terms.values()), np.float32)
            aims.append(unit(weights @ self._embed(list(topic.terms))))
        self._aims = np.array(aims)

    def score_page(self, page: Page) -> float:
        (likeness,) = self._likeness(self._embed([_summary(page)]))
        return (super().score_page(page) + likeness) / 2

    def score_links(self, page: Page, links: Sequence[Link]) -> Sequence[tuple[float, float]]:
        vectors = self._embed([_name(link) for link in links])
        for link, vector in zip(links, vectors, strict=True):
            link.embedding = vector
        by_words = super().score_links(page, links)
        return [
            (_BY_WORDS * anchor + (1 - _BY_WORDS) * likeness, context)
            for likeness, (anchor, context) in zip(self._likeness(vectors), by_words, strict=True)
        ]

    def _likeness(self, vectors: Vectors) -> list[float]:
        cosines = (vectors @ self._aims.T).max(axis=1)
        shares: list[float] = np.interp(cosines, (self._unrelated, self._alike), (0, 1)).tolist()
        return shares


def _summary(page: Page) -> str:
    return " ".join(f"{page.title} {page.text[: 5 * _SUMMARY]}".split())[:_SUMMARY]


def _name(link: Link) -> str:
    """The anchor, and those of the URL's last words that it lacks."""
    named = set(words(link.anchor))
    last = words(url_text(link.url).strip("/").rpartition("/")[2])
    return " ".join([link.anchor, *(w for w in last if w.isalpha() and w not in named)]).lower()

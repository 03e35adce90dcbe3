"""Find the range of a model's cosines: some give unrelated texts 0.0, and others 0.7."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from scrapy_frontiers.relevance.embedder import Vectors

#: A topic, and a link's text that belongs to it and to none of the others.
_PROBES = (
    ("astronomy", "planets and distant stars"),
    ("cooking", "recipes for dinner"),
    ("football", "soccer league results"),
    ("medicine", "doctors and treatments"),
    ("railways", "train stations"),
    ("music", "songs and concerts"),
    ("gardening", "growing flowers and vegetables"),
    ("banking", "loans and savings accounts"),
    ("weather", "rain and wind forecast"),
    ("programming", "writing software code"),
    ("elections", "voters and candidates"),
    ("clothing", "shirts and trousers"),
)


def cosine_range(embed: Callable[[Sequence[str]], Vectors]) -> tuple[float, float]:
    """A cosine that nearly all unrelated texts reach, and one that most related ones do."""
    topics, texts = zip(*_PROBES, strict=True)
    cosines = embed(topics) @ embed(texts).T
    unrelated = cosines[~np.eye(len(_PROBES), dtype=bool)]
    low, high = float(np.quantile(unrelated, 0.1)), float(np.quantile(cosines.diagonal(), 0.25))
    return low, max(high, low + 0.01)

"""Relevance by shared words."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from scrapy_frontiers.errors import SettingError
from scrapy_frontiers.relevance import languages
from scrapy_frontiers.relevance.scorer import Scorer, Topic
from scrapy_frontiers.relevance.words import (
    is_unspaced,
    stemmer,
    stems,
    unordered_words,
    url_text,
    words,
)

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.pages import Link, Page

_HALF_DENSITY = 0.02  # a page scores 0.5 when this share of its words is the topic's
_TITLE_REPEATS = 3
_ONE_MATCH = 0.6  # the score of a short text with one term of full weight
_LONE_CHARACTER = 0.3  # the weight of a Han character, beside that of a pair
_GOAL_TERMS = 300
_GOAL_BODY_WEIGHT = 0.5  # of the goal's commonest word, beside a word of its title
_NEIGHBOUR = 0.4  # the score of a link that a goal page has too: such pages tend to link back
_LANGUAGE_SAMPLE = 400  # words
_CACHED_WORDS = 100_000


class _Vocabulary(dict[str, str]):
    """Maps any word to the term that it matches in some languages, or to ""."""

    def __init__(self, terms: Iterable[str], names: tuple[str, ...]) -> None:
        self._languages = names
        self._by_stem: dict[str, str] = {}
        for term in terms:
            for stem in stems(term, names):
                self._by_stem.setdefault(stem, term)

    def __missing__(self, word: str) -> str:
        if len(self) >= _CACHED_WORDS:
            self.clear()
        shared = self._by_stem.keys() & stems(word, self._languages)
        term = self[word] = self._by_stem[max(sorted(shared), key=len)] if shared else ""
        return term


class LexicalScorer(Scorer):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._language = (config.language or "").lower()
        if self._language and not _has_stemmer(self._language):
            raise SettingError(
                f"FRONTIER_LANGUAGE={config.language!r}: expected a language that Snowball "
                "can stem, such as 'sv' or 'swedish'."
            )
        self._vocabularies: dict[tuple[str, ...], _Vocabulary] = {}
        self._last: tuple[int, _Vocabulary] | None = None
        self._pages = 0
        self._pages_with: Counter[str] = Counter()

    def prepare(self, topic: Topic) -> None:
        super().prepare(topic)
        self._topic_weights = _topic_weights(topic)
        self._weights = _goal_weights(topic) | self._topic_weights
        self._weights = dict(sorted(self._weights.items(), key=lambda entry: -entry[1]))
        self._goal_titles = list(filter(None, (set(words(goal.title)) for goal in topic.goals)))
        self._goal_urls = {goal.url for goal in topic.goals}
        documents = [goal.document for goal in topic.goals]
        self._goal_anchors = {tuple(words(d.anchor(url))) for d in documents for url in d.targets}
        self._goal_words = [_page_words(goal) for goal in topic.goals]
        self._goal_vectors: dict[tuple[int, int], Counter[str]] = {}

    def score(self, text: str) -> float:
        found = words(text)
        return self._score_snippet(found, self._vocabulary(languages.guess(set(found))))

    def score_page(self, page: Page) -> float:
        found = _page_words(page)
        sample = set(found[:: len(found) // _LANGUAGE_SAMPLE + 1])
        vocabulary = self._vocabulary((page.document.language, *languages.guess(sample)))
        self._last = id(page.document), vocabulary
        terms = _count_terms(found, vocabulary)
        self._pages += 1
        self._pages_with.update(terms.keys())
        hits = sum(count * self._topic_weights.get(term, 0) for term, count in terms.items())
        density = hits / max(len(found), 1)
        return max([density / (density + _HALF_DENSITY), *self._goal_likeness(terms, vocabulary)])

    def score_links(self, page: Page, links: Sequence[Link]) -> Sequence[tuple[float, float]]:
        if self._last is not None and self._last[0] == id(page.document):
            vocabulary = self._last[1]
        else:
            vocabulary = self._vocabulary(languages.guess(set()))
        return [
            (
                self._score_anchor(link, vocabulary),
                self._score_snippet(words(link.context), vocabulary),
            )
            for link in links
        ]

    def _score_anchor(self, link: Link, vocabulary: _Vocabulary) -> float:
        if link.url in self._goal_urls:
            return 1.0
        anchor = words(link.anchor)
        score = self._score_snippet(anchor + words(url_text(link.url)), vocabulary)
        if not self.topic.goals:
            return score
        # A link named like the goal must beat one that merely has more of its words.
        named = set(anchor)
        overlaps = (len(named & title) / len(named | title) for title in self._goal_titles)
        is_neighbour = bool(anchor) and tuple(anchor) in self._goal_anchors
        miss = (1 - 0.8 * score) * (1 - max(overlaps, default=0.0) ** 2)
        return 1 - miss * (1 - _NEIGHBOUR * is_neighbour)

    def _score_snippet(self, found: list[str], vocabulary: _Vocabulary) -> float:
        miss = 1.0
        for term in dict.fromkeys(filter(None, map(vocabulary.__getitem__, found))):
            weight = self._topic_weights.get(term) or self._weights[term] * self._rarity(term)
            miss *= 1 - _ONE_MATCH * weight
        return 1 - miss

    def _rarity(self, term: str) -> float:
        """Inverse document frequency among the pages so far, scaled to at most 1."""
        return 1 - math.sqrt(self._pages_with[term] / (self._pages + 1))

    def _goal_likeness(self, terms: Counter[str], vocabulary: _Vocabulary) -> Iterable[float]:
        """For each goal, the overlap of its weighted terms with the page's."""
        for number, found in enumerate(self._goal_words):
            key = id(vocabulary), number
            if key not in self._goal_vectors:
                self._goal_vectors[key] = _count_terms(found, vocabulary)
            goal = self._goal_vectors[key]
            scale = goal.total() / max(terms.total(), goal.total(), 1)  # long pages have any word
            shared = whole = 0.0
            for term, count in goal.items():
                weight = self._weights[term] * self._rarity(term)
                whole += weight * math.log1p(count)
                shared += weight * math.log1p(min(count, terms[term] * scale))
            yield shared / whole if whole else 0.0

    def _vocabulary(self, guessed: Iterable[str]) -> _Vocabulary:
        names = (
            (self._language,)
            if self._language
            else tuple(sorted(set(filter(_has_stemmer, guessed))))
        )
        if names not in self._vocabularies:
            self._vocabularies[names] = _Vocabulary(self._weights, names)
        return self._vocabularies[names]


def _has_stemmer(language: str) -> bool:
    try:
        stemmer(language)
    except (KeyError, UnicodeError):
        return False
    return True


def _page_words(page: Page) -> list[str]:
    found = unordered_words(page.text)
    found += words(page.title) * _TITLE_REPEATS
    return found or words(url_text(page.url))


def _count_terms(found: list[str], vocabulary: _Vocabulary) -> Counter[str]:
    return Counter(filter(None, map(vocabulary.__getitem__, found)))


def _content_words(text: str) -> list[str]:
    found = words(text)
    ignored = languages.stop_words(set(found))
    return [word for word in found if word not in ignored] or found


def _topic_weights(topic: Topic) -> dict[str, float]:
    weights: dict[str, float] = {}
    for phrase, weight in topic.terms.items():
        found = _content_words(phrase)
        paired = {character for word in found if len(word) == 2 for character in word}
        for word in found:
            part = _LONE_CHARACTER if is_unspaced(word) and word in paired else 1.0
            weights[word] = max(weights.get(word, 0), weight * part)
    top = max(weights.values(), default=1)
    return {word: weight / top for word, weight in weights.items()}


def _goal_weights(topic: Topic) -> dict[str, float]:
    weights: dict[str, float] = {}
    for goal in topic.goals:
        common = Counter(_content_words(goal.text)).most_common(_GOAL_TERMS)
        for word, count in common:
            weight = _GOAL_BODY_WEIGHT * math.log1p(count) / math.log1p(common[0][1])
            weights[word] = max(weights.get(word, 0), weight)
        weights.update(dict.fromkeys(_content_words(goal.title), 1.0))
    return weights

"""Predict a link's worth from its description and from what its parents offered."""

from __future__ import annotations

import math
from itertools import chain, compress, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import msgpack

from scrapy_frontiers.learning import model_file
from scrapy_frontiers.learning.experience import Experience
from scrapy_frontiers.learning.features import DIMENSIONS, KINDS, SLOTS, unpack
from scrapy_frontiers.learning.regression import Examples, Floats, fit, sigmoid

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from scrapy_frontiers.config import Config
    from scrapy_frontiers.model.nodes import Node, PageRecord


class Pooled(NamedTuple):
    """The columns of the links' values. All but three are sums over a link's parents."""

    relevance: Floats
    parents: Floats
    best_match: Floats
    least_cost: Floats
    best_anchor: Floats
    reward: Floats
    reward_per_link: Floats
    one_per_link: Floats
    promise: Floats


class _Fit(NamedTuple):
    """All that scoring needs, as it goes from the leader of a fleet to the other workers."""

    #: A ``_SLOT`` for each weight that the latest pages have used.
    slots: bytes
    lost: float
    trust_in_topic: float


_SLOT = np.dtype([("index", "<u4"), ("weight", "<f4"), ("visits", "<f4")])

# The weight of each number in ``_numbers`` before anything is learned, and its variance.
_PRIOR = [
    (-3.0, 10.0),
    *((weight, 0.3) for weight in (2, 2, 1, 1.5, 0.8, 0.3, 1, 0.7, -0.4, 0.1, 0, 1)),
]
_FIRST_TOKEN = len(_PRIOR) + DIMENSIONS
_VARIANCE = np.concatenate(
    [
        [variance for _, variance in _PRIOR],
        np.full(DIMENSIONS, 5.0),
        np.full(KINDS, 0.2),
        np.full(SLOTS - KINDS, 1.0),
    ]
)
_MAX_REMEMBERED = 100_000
_REMEMBER_EVERY = 1000  # pages, so that none leaves the experience before its worth is noted
_EARLY_PAGES, _ROUTINE_GROWTH = 200, 1.5
_SURPRISING = 0.5  # the sum of the errors in predicted worth
_SECOND_CHANCE = 0.4
_CURIOSITY = 0.3
_CURIOSITY_WHEN_LOST = 2.0
_REWARDS_TO_FIND_THE_WAY = 2.0
_TRUST_IN_A_TOPIC = 50  # pages, after which a topic without rewards is no longer trusted
_TRUST_IN_A_MODEL = 100  # pages without a reward, before exploring as if there were none


class LinkModel:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.experience = Experience(
            has_topic=config.has_scorer, expects_items=config.expects_items
        )
        self._prior = np.zeros(len(_VARIANCE))
        self._prior[: len(_PRIOR)] = [weight for weight, _ in _PRIOR]
        #: What each URL was worth in earlier crawls, and what it is worth in this one.
        self._remembered: dict[int, float] = {}
        self._worths: dict[int, float] = {}
        if config.model and (saved := model_file.load(config.model, len(self._prior))):
            # Evidence on the numbers is plentiful, and does not carry over to other scorers.
            self._prior[len(_PRIOR) :] = saved[0][len(_PRIOR) :]
            self._remembered = saved[1]
        self._weights = self._prior
        self._visits = np.zeros(len(self._prior))
        self._surprise, self._trust_in_topic = 0.0, 1.0
        self._fitted = self._reported = 0  # pages
        self._has_new_fit = False
        self._lost = 0.0 if config.has_scorer or self._remembered else 1.0

    def logits(self, nodes: Sequence[Node], *, exploring: bool) -> Floats:
        examples, urls = self._examples(nodes)
        logits = examples.times(self._weights)
        return logits + self._bonus(examples, urls) if exploring else logits

    def observe(self, page: PageRecord) -> None:
        self.experience.add(page)
        if self._config.model and self.experience.added % _REMEMBER_EVERY == 0:
            self._note_worths()

    def refit(self) -> Iterator[int]:
        experience, config = self.experience, self._config
        pages, worths = self._labelled_pages()
        if not pages:
            return
        self._trust_in_topic = experience.trust_in_topic
        examples, _ = self._examples(pages)
        if not config.has_scorer or len(pages) > _TRUST_IN_A_TOPIC:
            found = sum(map(experience.reward, pages)) / _REWARDS_TO_FIND_THE_WAY
            trust = 1 - len(pages) / _TRUST_IN_A_MODEL if self._remembered else 0
            self._lost = max(0.0, 1 - max(found, trust))
        errors = np.abs(worths - sigmoid(examples.times(self._weights)))
        self._surprise += errors[max(0, len(pages) - (experience.added - self._fitted)) :].sum()
        self._fitted = experience.added
        visits = np.bincount(examples.columns, minlength=len(self._prior))
        yield len(pages)
        self._weights = yield from fit(examples, worths, self._weights, self._prior, _VARIANCE)
        self._visits, self._has_new_fit = visits.astype(float), True

    def take_fit(self) -> bytes | None:
        """None if the model has not been fitted again since the last call."""
        if not self._has_new_fit:
            return None
        self._has_new_fit = False
        used = np.flatnonzero((self._weights != self._prior) | (self._visits > 0))
        slots = np.rec.fromarrays([used, self._weights[used], self._visits[used]], dtype=_SLOT)
        return msgpack.encode(_Fit(slots.tobytes(), self._lost, self._trust_in_topic))

    def adopt(self, fit: bytes) -> None:
        packed, self._lost, self._trust_in_topic = msgpack.decode(fit, type=_Fit)
        slots = np.frombuffer(packed, _SLOT)
        self._weights, self._visits = self._prior.copy(), np.zeros(len(self._prior))
        self._weights[slots["index"]] = slots["weight"]
        self._visits[slots["index"]] = slots["visits"]

    def token_weights(self, least_uses: int) -> dict[int, float]:
        """By slot, for the tokens that so many of the latest pages had."""
        (slots,) = np.nonzero(self._visits[_FIRST_TOKEN:] >= least_uses)
        return dict(zip(slots.tolist(), self._weights[slots + _FIRST_TOKEN].tolist(), strict=True))

    def take_news(self, at_least_every: float = math.inf) -> bool:
        """Whether enough has been learned, since this last said yes, to rank the queue again."""
        pages = self.experience.added
        if self._fitted <= self._reported and (pages > _EARLY_PAGES or not self._fitted):
            return False  # no link has been followed since, as in a queue of start requests
        due = min(_ROUTINE_GROWTH * self._reported, self._reported + at_least_every)
        if self._surprise < _SURPRISING and _EARLY_PAGES < pages < due:
            return False
        self._surprise, self._reported = 0.0, pages
        return True

    def refit_now(self) -> None:
        for _ in self.refit():
            pass

    def save(self) -> None:
        if self._config.model and self.experience.pages:
            self.refit_now()
            self._note_worths()
            worths = {url: w for url, w in self._remembered.items() if url not in self._worths}
            model_file.save(self._config.model, self._weights, _newest(worths | self._worths))

    def _labelled_pages(self) -> tuple[list[PageRecord], Floats]:
        """The pages from which the model can learn, and their worths."""
        pages = self.experience.pages
        usable = np.array([bool(page.features) and not page.redirected for page in pages], bool)
        worths = self.experience.worths(self._config.adaptive_discount)
        return list(compress(pages, usable)), worths[usable]

    def _note_worths(self) -> None:
        pages, worths = self._labelled_pages()
        if pages:
            urls = unpack([page.features for page in pages]).urls.tolist()
            self._worths = _newest(self._worths | dict(zip(urls, worths.tolist(), strict=True)))

    def _examples(self, links: Sequence[Node] | Sequence[PageRecord]) -> tuple[Examples, list[int]]:
        described = unpack([link.features for link in links])
        urls = described.urls.tolist()
        values = np.fromiter(chain.from_iterable([link.values for link in links]), float)
        numbers = self._numbers(Pooled(*values.reshape(len(links), -1).T), urls)
        if described.embeddings is not None:
            numbers = np.hstack([numbers, described.embeddings])
        return Examples(numbers, described.rows, described.tokens + _FIRST_TOKEN), urls

    def _numbers(self, pooled: Pooled, urls: list[int]) -> Floats:
        shrunk_parents = pooled.parents + 1
        recalled = np.zeros(len(urls))
        if self._remembered:
            worths = map(self._remembered.get, urls)
            recalled[:] = [0 if w is None else 6 + 2 * math.log(w + 0.007) for w in worths]
        trust = self._trust_in_topic
        return np.array(
            [
                np.ones(len(urls)),
                pooled.relevance / shrunk_parents * self._config.has_scorer * trust,
                pooled.best_match * trust,
                pooled.best_anchor * trust,
                pooled.reward / shrunk_parents,
                np.log1p(pooled.reward),
                np.log1p(30 * pooled.reward_per_link),
                np.log1p(20 * pooled.promise / (pooled.parents + 0.5)),
                np.log1p(5 * pooled.promise),
                np.log(shrunk_parents) - 1,
                np.log((30 * pooled.one_per_link + 1) / shrunk_parents),
                np.log1p(pooled.least_cost),
                recalled,
            ]
        ).T

    def _bonus(self, examples: Examples, urls: list[int]) -> Floats:
        """Favours kinds of link that were seldom tried, and much more so before any reward."""
        is_kind = (examples.columns < _FIRST_TOKEN + KINDS).astype(float)
        kinds = np.maximum(examples.sum_by_row(is_kind), 1)
        tries = 1 + self._visits[examples.columns]
        novelty = np.sqrt(examples.sum_by_row(is_kind / tries**2) / kinds)
        # Novelty soon fades. This term goes on spreading the requests over the kinds of link.
        wear = examples.sum_by_row(is_kind * np.log(tries)) / kinds
        # A random term keeps the requests that go out together from all being of one kind.
        luck = np.array([hash((url, self._config.seed)) % 1009 for url in urls]) / 1009
        curiosity = _CURIOSITY + (_CURIOSITY_WHEN_LOST - _CURIOSITY) * self._lost
        # A kind with many links gets many draws, and so is tried again after a miss.
        draw = -_SECOND_CHANCE * np.log(1 - luck)
        bonus: Floats = curiosity * novelty * (1 + luck) + self._lost * (draw - wear)
        return bonus * self._config.adaptive_exploration


def _newest(worths: dict[int, float]) -> dict[int, float]:
    return dict(islice(worths.items(), max(0, len(worths) - _MAX_REMEMBERED), None))

"""The latest fetched pages: what each was worth, and what that says about its links."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

    from scrapy_frontiers.learning.regression import Floats
    from scrapy_frontiers.model.nodes import PageRecord
    from scrapy_frontiers.model.pages import Page

MAX_PAGES = 5000
_MAX_LINKS = 500_000
_FOR_AN_ITEM = 0.6  # under a topic, which can raise it to 1
_FOR_TOPIC_ALONE = 0.3  # the share of its relevance that a page without items earns
_GOOD_TOPIC = 0.15  # the share of its relevance that falls on pages with items
# Links without items that are imagined for each page, so that a few good links prove little.
_SHRINKAGE = 6.0


class Experience:
    def __init__(self, *, has_topic: bool, expects_items: bool = False) -> None:
        self._has_topic = has_topic
        self._has_items = expects_items
        #: The relevance of all pages so far, and of those with a new item.
        self._relevance = self._relevance_of_items = 0.0
        self.pages: deque[PageRecord] = deque()
        self._rewards: dict[int, float] = {}
        self._links = 0
        self.added = 0

    def add(self, page: PageRecord) -> None:
        self._has_items |= page.new_items > 0
        self._relevance += page.relevance
        if page.new_items > 0:
            self._relevance_of_items += page.relevance
        self.pages.append(page)
        self.added += 1
        self._links += len(page.links) // 8
        if not page.redirected:
            self._rewards[page.page] = self.reward(page)
        while len(self.pages) > MAX_PAGES or self._links > _MAX_LINKS:
            oldest = self.pages.popleft()
            self._links -= len(oldest.links) // 8
            self._rewards.pop(oldest.page, None)

    @property
    def trust_in_topic(self) -> float:
        """From 1 down to 0, as relevant pages turn out to have no items."""
        if not (self._has_topic and self._has_items):
            return 1.0
        precision = (self._relevance_of_items + _GOOD_TOPIC) / (self._relevance + 1)
        return min(precision / _GOOD_TOPIC, 1.0) ** 2

    def reward(self, page: Page | PageRecord) -> float:
        """If every page has an item, or none has, this orders them by the topic alone."""
        if page.reward is not None:
            return page.reward
        if not self._has_topic:
            return float(page.new_items > 0)
        if page.new_items > 0:
            return 1 - (1 - _FOR_AN_ITEM) * self.trust_in_topic * max(0, 1 - 2 * page.relevance)
        return page.relevance * (_FOR_TOPIC_ALONE * self.trust_in_topic if self._has_items else 1)

    def promise(self, page: Page | PageRecord, links: Iterable[int]) -> float:
        """The mean reward of a page and of those of its links that are fetched."""
        known = [reward for reward in map(self._rewards.get, links) if reward is not None]
        return float(_promise(self.reward(page), sum(known), len(known)))

    def worths(self, discount: float) -> Floats:
        """From 0 to 1: a blend of each page's reward and the worth of those found through it.

        So a listing of many products is worth more than one of them.
        """
        below: defaultdict[int | None, float] = defaultdict(float)
        worths = []
        for page in reversed(self.pages):  # children finish after their parents
            worth = min(below[page.key], 1.0)
            if not page.redirected:
                led_to = 1 - math.exp(-below[page.key])
                worth = (1 - discount) * self.reward(page) + discount * led_to
            below[page.parent] += worth
            worths.append(worth)
        return np.array(worths[::-1])

    def promises(self) -> tuple[NDArray[np.int64], Floats]:
        """The keys of all linked pages, sorted, and the sum of each one's parents' promise."""
        pages = [page for page in self.pages if page.links]
        linked = np.frombuffer(b"".join(page.links for page in pages), "<i8")
        keys, places = np.unique(linked, return_inverse=True)
        parents = np.repeat(np.arange(len(pages)), [len(page.links) // 8 for page in pages])
        rewards = np.array(list(map(self._rewards.get, keys.tolist())), float)[places]
        is_known = ~np.isnan(rewards)
        promise = _promise(
            np.array(list(map(self.reward, pages))),
            np.bincount(parents[is_known], rewards[is_known], len(pages)),
            np.bincount(parents[is_known], minlength=len(pages)),
        )
        return keys, np.bincount(places, promise[parents], len(keys)).astype(float, copy=False)


def _promise(own_reward: Any, rewards_of_links: Any, fetched_links: Any) -> Any:
    """For one page, or for arrays."""
    return (rewards_of_links + own_reward) / (fetched_links + _SHRINKAGE)

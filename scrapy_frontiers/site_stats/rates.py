"""The model of a site: for each node of its pattern tree, a rate of rewards that fades."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import msgspec

from scrapy_frontiers.patterns.outlines import Pattern, lineages, nodes_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

#: Each request to a node leaves its older evidence this share of its weight.
FADE = 0.925
#: A node with this much ``growth`` keeps linking to more of its own kind. An endless chain has 1.
_GROWING = 0.5


class Reward(IntEnum):
    """What made a request worth its cost. The numbers are stored."""

    NONE = 0
    CONTENT = 1
    ITEM = 2


class Evidence(msgspec.Struct, omit_defaults=True):
    """What the requests to one node have shown. The fields are stored by name."""

    #: Here and in ``dry``, a page that branches out counts as several requests.
    requests: int = 0
    #: The requests since the last that earned a reward.
    dry: int = 0
    #: The pages that had a new item or led to one.
    led_to_item: int = msgspec.field(default=0, name="paid")

    # Means over the recent requests.
    #: The new items on the page itself.
    items: float = 0.0
    #: The share that led to a new item. A listing counts through the records that it links to.
    worth: float = 0.0
    #: The same for new content, where that is a reward.
    content: float = 0.0
    #: The new links of those pages that link to their own kind, as a calendar's months do.
    growth: float = 0.0

    #: The audit's samples that led to a new item.
    finds: int = 0
    #: Its samples since the last of those, and how many of them got no real answer.
    samples: int = 0
    unanswered: int = 0

    @property
    def reward(self) -> float:
        return min(self.worth + self.content, 1.0)

    @property
    def grows(self) -> bool:
        return self.growth >= _GROWING

    def add(self, reward: Reward, new_items: int, growth: int, weight: int) -> None:
        self.requests += weight
        step = (1 - FADE**weight) / (1 - FADE**self.requests)
        self.items += step * (new_items - self.items)
        self.worth += step * ((reward is Reward.ITEM) - self.worth)
        self.content += step * ((reward is Reward.CONTENT) - self.content)
        self.growth += step * (growth - self.growth)
        self.dry += 0 if reward else weight
        self.led_to_item += reward is Reward.ITEM

    def credit(self, reward: Reward, share: float) -> None:
        """One of its pages has turned out to be on the way to a reward."""
        self.requests = max(self.requests, 1)
        step = share * (1 - FADE) / (1 - FADE**self.requests)
        if reward is Reward.ITEM:
            self.worth, self.led_to_item = min(self.worth + step, 1.0), self.led_to_item + 1
        else:
            self.content = min(self.content + step, 1.0)

    def merge(self, other: Evidence) -> None:
        """Two nodes have turned out to be one."""
        recent = [each.dry for each in (self, other) if each.dry < each.requests]
        self.dry = min(recent, default=self.dry + other.dry)
        for name in ("requests", "led_to_item", "finds", "samples", "unanswered"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        share = other.requests / max(self.requests, 1)
        for name in ("items", "worth", "content", "growth"):
            setattr(self, name, (1 - share) * getattr(self, name) + share * getattr(other, name))


_NONE = Evidence()


class SiteModel:
    """Its patterns are folded, and have no callback."""

    def __init__(self, evidence: dict[Pattern, Evidence]) -> None:
        self.evidence = evidence

    def __getitem__(self, node: Pattern) -> Evidence:
        """Only to be read."""
        return self.evidence.get(node, _NONE)

    def open(self, pattern: Pattern) -> list[Evidence]:
        """The evidence to change: the pattern's own, and that of each node above it."""
        evidence = self.evidence
        return [evidence.get(n) or evidence.setdefault(n, Evidence()) for n in nodes_of(pattern)]

    def rate(self, pattern: Pattern, mean: Callable[[Evidence], float], prior: float) -> float:
        """The pattern's own mean, shrunk toward that of its parameters, path, folders and host.

        A combination of parameters is taken to be no better than the worst of them.
        """
        return min(self._shrunk(lineage, mean, prior) for lineage in lineages(pattern))

    def least_tried(self, pattern: Pattern) -> Pattern:
        """The node that says how well the pattern has been tried.

        For ``?colour=red&size=m``, which is one of thousands, that is the rarer of its two parts.
        """
        if len(pattern.parameters) < 2:
            return pattern
        part = min((lineage[1] for lineage in lineages(pattern)), key=self.tries)
        return max(pattern, part, key=self.tries)

    def tries(self, node: Pattern) -> int:
        """Its requests since the last reward, including those that got no real answer."""
        return self[node].dry + self[node].unanswered

    def is_to_finish(self, pattern: Pattern) -> bool:
        """Whether a sample has shown that it holds items, and it has an end."""
        return self[pattern].finds > 0 and not self[pattern].grows

    def _shrunk(
        self, lineage: Iterable[Pattern], mean: Callable[[Evidence], float], prior: float
    ) -> float:
        # The weight that a node's own requests leave over goes to the next wider node, and at last
        # to the prior.
        rate, doubt = 0.0, 1.0
        for node in map(self.__getitem__, lineage):
            rest = min(FADE**node.requests, doubt)
            rate, doubt = rate + (doubt - rest) * mean(node), rest
        return rate + doubt * prior

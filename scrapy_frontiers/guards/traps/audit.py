"""Before a crawl ends, check the trap guard's guesses against a sample of what they set aside."""

from __future__ import annotations

import heapq
import random
from array import array
from collections import Counter
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from scrapy_frontiers.guards.traps.rule import TrapRule
from scrapy_frontiers.model.drops import ALIASES, Drop
from scrapy_frontiers.patterns.outlines import Pattern, nodes_of
from scrapy_frontiers.site_stats.rates import Reward
from scrapy_frontiers.site_stats.tracker import Rewarded

if TYPE_CHECKING:
    from collections.abc import Container, Iterator

    from scrapy_frontiers.guards.traps.aliases import Aliases
    from scrapy_frontiers.guards.traps.limits import TrapLimits
    from scrapy_frontiers.site_stats.site_stats import SiteStats

#: The most samples of one host in a round.
_ROUND = 16
#: Even in a trap, some links of a page that led to an item are followed: each that may begin or
#: continue a chain of pages, and this many to each other pattern.
_PROMISING_LINKS = 4


class Followed(NamedTuple):
    """A fact: the audit has followed this many of the page's links to this pattern."""

    key: int
    pattern: str
    links: int


class Pile:
    """The keys of one pattern's requests, and of their parents: 16 bytes for each."""

    def __init__(self, example: str) -> None:
        self.example = example
        self.keys, self.parents = array("q"), array("q")

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, place: int) -> int:
        key = self.keys[place]
        for column in (self.keys, self.parents):
            column[place] = column[-1]
            del column[-1]
        return key


class Kind(IntEnum):
    PAGE = 0
    ALIAS = 1
    #: It comes back if its rule turns out to be wrong, but is no sample.
    SURPLUS_ALIAS = 2


Piles = dict[tuple[Pattern, Kind], Pile]


class Audit:
    """It works in rounds, one each time that the queue has run empty."""

    def __init__(
        self, site_stats: SiteStats, limits: TrapLimits, aliases: Aliases, seed: int
    ) -> None:
        self._site_stats, self._limits, self._aliases = site_stats, limits, aliases
        self._dice = random.Random(seed)
        self._piles: dict[str, Piles] = {}
        #: The hosts that needed no request in the last round, each with the version of its model
        #: then.
        self._settled: dict[str, int] = {}

    def set_aside(self, key: int, parent: int | None, url: str, drop: Drop) -> None:
        pattern = self._site_stats.pattern_of(url)
        piles = self._piles.setdefault(pattern.host, {})
        kind = Kind.PAGE
        if drop in ALIASES:
            is_surplus = self._aliases.is_sampled(url) or self._aliases.is_tracking(pattern)
            kind = Kind.SURPLUS_ALIAS if is_surplus else Kind.ALIAS
        name = pattern, kind
        if name not in piles:
            piles[name] = Pile(url)
        piles[name].keys.append(key)
        piles[name].parents.append(parent or 0)
        self._settled.pop(pattern.host, None)

    def clear(self) -> None:
        self._piles.clear()

    def next_round(self, barred: Container[str] = ()) -> list[int]:
        """The keys of the requests that should go after all. Empty once the audit is over.

        The hosts that are ``barred``, by their names without a port, cannot be asked just now.
        """
        keys: list[int] = []
        for name in self._piles:
            host = self._site_stats.host(name)
            if self._settled.get(name) == host.version or urlsplit(f"//{name}").hostname in barred:
                continue
            piles, trap_rule = self._regrouped(name), TrapRule(host, self._limits.patience(name))
            drawn = list(self._brought_back(piles, trap_rule) or self._sample(piles, trap_rule))
            if not drawn:
                self._settled[name] = host.version
            keys += drawn
        return keys

    def _brought_back(self, piles: Piles, trap_rule: TrapRule) -> list[int]:
        """The requests of patterns that have since led to an item.

        A pattern that links to ever more of its own kind comes back a few at a time.
        """
        keys: list[int] = []
        for (pattern, kind), pile in piles.items():
            is_alias = kind is not Kind.PAGE
            is_disproven = is_alias and self._aliases.is_refuted(pile.example)
            if is_disproven or trap_rule.is_to_finish(pattern):
                keys += [pile.take(-1) for _ in range(len(pile))]
            elif not (
                is_alias or trap_rule.is_unproductive(pattern) or trap_rule.is_in_trap(pattern)
            ):
                model = self._site_stats.host(pattern.host).model
                room = _ROUND + model[pattern].requests // 8 - len(keys)
                keys += [self._draw(pile, pattern) for _ in range(min(len(pile), room))]
        return keys

    def _sample(self, piles: Piles, trap_rule: TrapRule) -> Iterator[int]:
        """Draw each sample from the pattern that is furthest below its share of the samples."""
        if not piles:
            return
        root = next(iter(piles))[0].root
        host = self._site_stats.host(root.host)
        model, drawn = host.model, Counter[Pattern]()

        def turn(pattern: Pattern, pile: Pile) -> float:
            node = model.least_tried(pattern)
            tries = model.tries(node) + drawn[node]
            return tries / trap_rule.share_of_samples(pattern, len(pile))

        # Without items to tell, an alias is no different from its page.
        kinds = (Kind.PAGE, Kind.ALIAS) if host.items_decide else (Kind.PAGE,)
        names = [name for name in piles if name[1] in kinds]
        turns = [(turn(name[0], piles[name]), self._dice.random(), name) for name in names]
        heapq.heapify(turns)
        size = sum(len(piles[name]) for name in names)
        room = min(_ROUND, trap_rule.samples_left(root, size))
        while turns and drawn[root] < room:
            due, luck, name = heapq.heappop(turns)
            pattern, is_alias, pile = name[0], name[1] is Kind.ALIAS, piles[name]
            if due == turn(pattern, pile):  # or another pattern with the same part has gone
                if not trap_rule.is_in_trap(pattern, drawn):
                    yield self._draw(pile, pattern)
                elif not is_alias and (place := self._promising_link(pile, pattern)) is not None:
                    yield pile.take(place)
                else:
                    continue
                drawn.update(nodes_of(pattern))
            if pile:
                heapq.heappush(turns, (turn(pattern, pile), luck, name))

    def _draw(self, pile: Pile, pattern: Pattern) -> int:
        grows = self._site_stats.host(pattern.host).model[pattern].grows
        place = self._promising_link(pile, pattern) if grows else None
        return pile.take(self._dice.randrange(len(pile)) if place is None else place)

    def _promising_link(self, pile: Pile, pattern: Pattern) -> int | None:
        """Find a link of a page that led to an item.

        A listing with more records may share its pattern with a hundred that have ended.
        """
        facts, host = self._site_stats.facts, self._site_stats.host(pattern.host)
        rewards = [Reward.ITEM] if host.items_decide else [Reward.ITEM, Reward.CONTENT]
        grows, name = host.model[pattern].grows, str(pattern)
        start = self._dice.randrange(len(pile))
        for place in range(start - len(pile), start):
            parent = pile.parents[place]
            turns = (Followed(parent, name, links + 1) for links in range(_PROMISING_LINKS))
            is_rewarded = any(facts.has(Rewarded(parent, reward)) for reward in rewards)
            if is_rewarded and (grows or any(map(facts.note, turns))):
                return place
        return None

    def _regrouped(self, host: str) -> Piles:
        fold = self._site_stats.host(host).node_of
        piles: Piles = {}
        for (pattern, kind), pile in self._piles[host].items():
            if pile and (first := piles.setdefault((fold(pattern), kind), pile)) is not pile:
                first.keys += pile.keys
                first.parents += pile.parents
        self._piles[host] = piles
        return piles

"""``FRONTIER_ALLOW``, ``FRONTIER_DENY``, and what ``scrapy frontier deny`` has added."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scrapy_frontiers.model.drops import Drop, drop_of
from scrapy_frontiers.model.nodes import ROOT, Node
from scrapy_frontiers.patterns.entries import any_of

if TYPE_CHECKING:
    from scrapy_frontiers.config import Config
    from scrapy_frontiers.frontier.backend import Metadata


RULES = Drop.ALLOW, Drop.DENY
#: The counters that are 1 for each denial. Its name, a tab and its entry make a counter's name.
_DENIED = "denied"


class UrlFilter:
    def __init__(self, config: Config) -> None:
        self._allows = any_of("FRONTIER_ALLOW", config.allow) if config.allow else None
        self._denies = any_of("FRONTIER_DENY", config.deny) if config.deny else None
        self._settings = config.deny
        self._denials: dict[str, str] = {}

    def read_denials(self, metadata: Metadata) -> None:
        if (found := denials(metadata)) != self._denials:
            self._denials = found
            self._denies = any_of("scrapy frontier deny", [*self._settings, *found.values()])

    def rule_against_queued(self, node: Node) -> Drop | None:
        """The rules may have changed since the node was admitted."""
        return self.rule_against(node.url, seed=bool(node.flags & ROOT))

    def rule_against(self, url: str, *, seed: bool = False) -> Drop | None:
        """The rule that drops the URL, if one does.

        A start request need not be allowed: it is the way in.
        """
        if self._denies and self._denies(url):
            return Drop.DENY
        if self._allows and not seed and not self._allows(url):
            return Drop.ALLOW
        return None


def is_filtered(node: Node) -> bool:
    """Whether the filter has dropped it, so that it is no part of the link graph."""
    return drop_of(node) in RULES


def denials(metadata: Metadata) -> dict[str, str]:
    """What the user typed, and the entry of FRONTIER_DENY that it stands for."""
    return dict(name.partition("\t")[::2] for name in +metadata.counters(_DENIED))


def set_denial(metadata: Metadata, name: str, entry: str | None) -> None:
    for counter, count in list(metadata.counters(_DENIED).items()):
        if counter.partition("\t")[0] == name:
            metadata.increment(_DENIED, counter, -count)
    if entry is not None:
        metadata.increment(_DENIED, f"{name}\t{entry}")

"""A plan: for each host, the rules that say which links to follow."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from scrapy_frontiers.model.urls import split
from scrapy_frontiers.patterns.globs import Glob, parts_of

if TYPE_CHECKING:
    from collections.abc import Container

#: A product may have an item for each size. A page with more is taken for a list.
_ITEMS_OF_A_RECORD = 5
_FEW = 0.1
_REMEMBERED = 100_000


class Role(Enum):
    """The values are stored."""

    ITEMS = "items"
    LISTING = "listing"
    SKIP = "skip"


@dataclass(eq=False)
class Rule:
    glob: Glob
    role: Role
    #: A link on a page with items is skipped all the same.
    except_from_items: bool = False
    #: A person has written or changed it, so no crawl may.
    is_edited: bool = False
    note: str = ""

    #: The pages that the plan fetches, or the links that it skips.
    pages: int = 0
    items: int = 0
    #: The pages with items that are reached through its pages, or that a skipped one links to.
    leads_to: int = 0
    #: How many pages of a skipped pattern the last full crawl fetched.
    tried: int = 0

    def skips(self, *, is_from_items: bool) -> bool:
        return self.role is Role.SKIP or (self.except_from_items and is_from_items)

    @property
    def is_of_records(self) -> bool:
        """Whether each of its pages is about one thing, so that a listing's row can show its
        changes. So is a listing, if nearly all of its pages lead to just one page with items.
        """
        if self.role is Role.LISTING:
            return (
                self.pages > _ITEMS_OF_A_RECORD
                and (1 - _FEW) * self.pages <= self.leads_to <= self.pages
            )
        is_hub = self.leads_to > _FEW * self.pages
        return (
            self.role is Role.ITEMS and self.items <= _ITEMS_OF_A_RECORD * self.pages and not is_hub
        )

    @property
    def is_banned(self) -> bool:
        """A person's own skip is no guess, so it is neither audited nor overruled."""
        return self.is_edited and self.role is Role.SKIP


@dataclass(eq=False)
class HostPlan:
    """Do not change its rules once it has been asked for one."""

    rules: list[Rule] = field(default_factory=list)
    #: Parameters, each with the number of pages that have shown it to mean nothing.
    ignored: dict[str, int] = field(default_factory=dict)
    #: The requests of a crawl with this plan, and of the last one without.
    requests: int = 0
    full_crawl: int = 0
    #: Records that no listing has, and that only links which the plan skips lead to.
    urls: tuple[str, ...] = ()

    @property
    def expected_items(self) -> int:
        return sum(rule.items for rule in self.rules if rule.role is not Role.SKIP)

    def rule_for(self, url: Glob) -> Rule | None:
        """A person's rules come first, then those of numbered pages, then those that follow."""
        edited, by_shape = self._index
        for rules in (edited, by_shape.get(url.shape, ())):
            for rule in rules:
                if rule.glob.matches(url):
                    return rule
        return None

    @cached_property
    def _index(self) -> tuple[list[Rule], dict[object, list[Rule]]]:
        by_shape: defaultdict[object, list[Rule]] = defaultdict(list)
        for rule in sorted(
            self.rules,
            key=lambda r: (not r.glob.is_numbered, r.role is Role.SKIP, r.except_from_items),
        ):
            by_shape[rule.glob.shape].append(rule)
        return [rule for rule in self.rules if rule.is_edited], dict(by_shape)


@dataclass(eq=False)
class Plan:
    """Do not change its hosts once it has been asked for a rule."""

    spider: str = ""
    hosts: dict[str, HostPlan] = field(default_factory=dict)
    #: A digest of the spider's arguments, or None if an earlier release has not noted them.
    arguments: str | None = None

    def __post_init__(self) -> None:
        # A quick pass asks about each URL a dozen times.
        self.rule_for = lru_cache(_REMEMBERED)(self._rule_for)

    @cached_property
    def urls(self) -> frozenset[str]:
        return frozenset(url for host in self.hosts.values() for url in host.urls)

    def with_only_edits(self) -> Plan:
        edited = {name: [r for r in host.rules if r.is_edited] for name, host in self.hosts.items()}
        return Plan(self.spider, {name: HostPlan(own) for name, own in edited.items() if own})

    def with_twin(self, host: str) -> Plan:
        """The site has moved to or from "www.", so the host gets the rules of its old name."""
        twin = self.hosts[twin_of(host)]
        rules = [replace(rule, glob=rule.glob._replace(host=host)) for rule in twin.rules]
        urls = tuple(url.replace(twin_of(host), host, 1) for url in twin.urls)
        return replace(self, hosts=self.hosts | {host: replace(twin, rules=rules, urls=urls)})

    def _rule_for(self, url: str) -> Rule | None:
        parts = parts_of(url)
        host = self.hosts.get(parts.host)
        return None if host is None else host.rule_for(parts)


def twin_of(host: str) -> str:
    return host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"


def without_parameters(url: str, names: Container[str]) -> str:
    """The URL itself, if it has none of them."""
    origin, path, pairs, _ = split(url)
    kept = tuple(pair for pair in pairs if pair.partition("=")[0] not in names)
    return url if kept == pairs else origin + path + "?" * bool(kept) + "&".join(kept)

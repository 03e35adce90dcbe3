"""The rules that drop a request, and how a node's reason is stored."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from scrapy.exceptions import IgnoreRequest

from scrapy_frontiers.model.nodes import Node, State

if TYPE_CHECKING:
    from scrapy.http import Response


class Drop(Enum):
    """The values name the stats, and are stored: never change them."""

    DUPLICATE = "duplicate"
    ALLOW = "allow"
    DENY = "deny"
    MIN_SCORE = "min_score"
    STRATEGY = "strategy"
    FISH_DEPTH = "fish_depth"
    SHARK_DEPTH = "shark_depth"
    DEPTH_LIMIT = "depth_limit"
    MAX_PAGES_PER_HOST = "max_pages_per_host"
    ROBOTS = "robots.txt"
    PLAN = "plan"
    UNLINKED = "unlinked"  #: only a sitemap lists it, and it has not been queued
    CHECKSUM = "checksum"
    TRAP_MAX_DEPTH = "trap/max_depth"
    TRAP_MAX_URL_LENGTH = "trap/max_url_length"
    TRAP_MAX_REPEATS = "trap/max_repeats"
    TRAP_MAX_PATH_DEPTH = "trap/max_path_depth"
    TRAP_MAX_PARAMETERS = "trap/max_parameters"
    TRAP_SESSION = "trap/session"
    TRAP_ALIAS = "trap/alias"
    TRAP_UNPRODUCTIVE = "trap/barren"

    @property
    def setting(self) -> str:
        """What to change to let such requests through."""
        return _SETTINGS.get(self, f"FRONTIER_{self.name}")

    @property
    def is_fetched(self) -> bool:
        """Whether the rule judges the response, so that the request has been sent."""
        return self is Drop.CHECKSUM

    @property
    def is_audited(self) -> bool:
        """Whether the rule is a guess, which only sets a request aside until the audit."""
        return self in AUDITED


ALIASES = Drop.TRAP_SESSION, Drop.TRAP_ALIAS
#: All of the trap guard's rules, except the depth that the user has set.
AUDITED = tuple(d for d in Drop if d.value.startswith("trap/") and d is not Drop.TRAP_MAX_DEPTH)
_SETTINGS = {
    Drop.DUPLICATE: "dont_filter",
    Drop.DEPTH_LIMIT: "DEPTH_LIMIT",
    Drop.UNLINKED: "the spider's rules, or give them a callback with scrapy frontier add",
    Drop.ROBOTS: "ROBOTSTXT_OBEY",
    Drop.CHECKSUM: "the meta key frontier_allow_duplicate",
    Drop.TRAP_SESSION: "FRONTIER_TRAP_PATIENCE",
    Drop.TRAP_ALIAS: "FRONTIER_TRAP_PATIENCE",
    Drop.TRAP_UNPRODUCTIVE: "FRONTIER_TRAP_PATIENCE",
}
_BY_VALUE = {drop.value: drop for drop in Drop}
# Scrapy tells of robots.txt only by a message, and so do jobs from before rules were stored.
_BY_MESSAGE = {
    **{
        f"GuardDrop: spider trap ({name.removeprefix('trap/')})": d for name, d in _BY_VALUE.items()
    },
    "GuardDrop: ": Drop.CHECKSUM,
    "IgnoreRequest: Forbidden by robots.txt": Drop.ROBOTS,
}


class Reason(NamedTuple):
    """Why a request failed or was dropped."""

    drop: Drop | None = None
    message: str = ""

    def __str__(self) -> str:
        return self.message or (self.drop.value if self.drop else "")

    def pack(self) -> str:
        parts = self.drop.value if self.drop else "", self.message[:200]
        return "\t".join(filter(None, parts)).encode(errors="replace").decode()

    @classmethod
    def unpack(cls, packed: str | None) -> Reason:
        text = packed or ""
        rule, _, message = text.partition("\t")
        if rule in _BY_VALUE:
            return cls(_BY_VALUE[rule], message)
        named = (drop for start, drop in _BY_MESSAGE.items() if text.startswith(start))
        return cls(next(named, None), text)


def drop_of(node: Node) -> Drop | None:
    """The rule that keeps it out of the queue, if one does."""
    return Reason.unpack(node.reason).drop if node.state is State.DROPPED else None


class GuardDrop(IgnoreRequest):
    """A guard has dropped a request. Scrapy logs no error for these."""

    def __init__(self, drop: Drop, message: str, response: Response | None = None) -> None:
        super().__init__(message)
        self.drop, self.response = drop, response

"""What the last pass saved, and what it may have missed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata


_NEARLY_ALL = 0.95


class Savings(msgspec.Struct):
    """The fields are stored by name."""

    #: The value of FRONTIER_REVISIT.
    revisit: str = "all"
    requests: int = 0
    #: The known records that it skipped, and those that it fetched only for the audit.
    skipped: int = 0
    sampled: int = 0
    unseen_at_most: int = 0
    #: The requests that FRONTIER_REVISIT=changed would have saved.
    possible: int = 0
    #: For each field of the items, the share of the records whose rows show it.
    shown: dict[str, float] = {}

    def __str__(self) -> str:
        has_saved = self.requests or self.possible
        return " ".join(filter(None, [self._saved() if has_saved else "", self._fields()]))

    def _fields(self) -> str:
        shown = [
            f"{name!r:.80}" + f" (for {share:.0%} of the records)" * (share < _NEARLY_ALL)
            for name, share in self.shown.items()
            if share >= 1 - _NEARLY_ALL
        ]
        hidden = [f"{name!r:.80}" for name, share in self.shown.items() if share < 1 - _NEARLY_ALL]
        text = f"The listings show {', '.join(shown) or 'no field of the items'}." * bool(
            self.shown
        )
        return text + f" In a quick pass, only the audit sees {', '.join(hidden)}." * bool(hidden)

    def _saved(self) -> str:
        if self.revisit == "all":
            return f"FRONTIER_REVISIT=changed would have saved about {self.possible:,} requests."
        return (
            f"The pass saved about {self.requests:,} requests. It skipped {self.skipped:,} known "
            f"records and sampled {self.sampled:,} more, so at most {self.unseen_at_most:,} "
            "changes may be unseen."
        )

    @classmethod
    def read(cls, metadata: Metadata) -> Savings | None:
        stored = metadata.get("savings")
        return msgpack.decode(stored, type=cls) if stored else None

    def write(self, metadata: Metadata) -> None:
        metadata.set("savings", msgpack.encode(self))

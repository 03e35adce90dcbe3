"""What the last pass saved, and what it may have missed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata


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

    def __str__(self) -> str:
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

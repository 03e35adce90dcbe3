"""What a job keeps of its plan, so that a resumed run and every worker go on alike."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import msgspec
from msgspec import msgpack

from scrapy_frontiers.errors import StoreError
from scrapy_frontiers.patterns.globs import Glob
from scrapy_frontiers.plans.plan import Plan
from scrapy_frontiers.plans.plan_file import format_plan, parse_plan

if TYPE_CHECKING:
    from scrapy_frontiers.frontier.backend import Metadata


class Stage(IntEnum):
    """What the crawl is fetching. The numbers are stored."""

    PLANNED = 0
    SAMPLES = 1
    LINKS = 2  #: those of the samples
    REST = 3  #: all of a host that has changed, and trials
    DONE = 4


class Review(msgspec.Struct):
    """How far the check of the plan has come. The fields are stored by name."""

    stage: Stage = Stage.PLANNED
    #: The keys of the audit's requests.
    samples: list[int] = []
    changed_hosts: set[str] = set()
    #: The kinds of the last trial, and how many more of their links it may follow.
    on_trial: frozenset[Glob] = frozenset()
    allowance: int = 0
    trials: list[frozenset[Glob]] = []
    #: The skipped patterns that are followed for once, since a listing has failed.
    detours: list[Glob] = []


class PlanStore:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata

    def read_plan(self) -> Plan:
        try:
            return parse_plan(text.decode()) if (text := self._metadata.get("plan")) else Plan()
        except ValueError as error:
            raise StoreError(f"Cannot read the job's plan: {error}.") from None

    def write_plan(self, plan: Plan) -> None:
        self._metadata.set("plan", format_plan(plan).encode())

    def read_review(self, default: Review | None = None) -> Review:
        stored = self._metadata.get("plan review")
        return msgpack.decode(stored, type=Review) if stored else default or Review()

    def write_review(self, review: Review) -> None:
        self._metadata.set("plan review", msgpack.encode(review))

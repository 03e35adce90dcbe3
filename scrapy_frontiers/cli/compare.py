"""``compare``: how soon each algorithm would have found a recording's targets."""

from __future__ import annotations

import math
from bisect import bisect
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from scrapy_frontiers import parsing
from scrapy_frontiers.cli.corpus import Corpus
from scrapy_frontiers.cli.replay import LastInFirstOut, replay
from scrapy_frontiers.cli.terminal import Row, progress
from scrapy_frontiers.config import BUDGETS, Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.strategies.bundled import BUNDLED, build_strategy
from scrapy_frontiers.yields.coverage import estimate_from
from scrapy_frontiers.yields.curve import Curve

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob
    from scrapy_frontiers.strategies.algorithm import Algorithm

STOCK = "Scrapy's default"
_SHARES = 50, 80, 95
_COVERAGE = 0.9
_MAX_REQUESTS_PER_PAGE = 5  # dont_filter links may form a cycle


@dataclass
class Run:
    strategy: Algorithm
    #: The number of the request that brought each target.
    found_at: list[int]
    #: The requests made, and the pages known, when the budget was spent.
    spent: int = 0
    known: int = 0
    #: The number of the request after which FRONTIER_COVERAGE would have ended it.
    stopped_at: int = 0


class Comparison:
    def __init__(self, job: StoredJob, topic: str | None, budget: int | None) -> None:
        self._about, self._topic = job.about, topic
        self._config = _config(job.config, topic)
        self.coverage = job.config.coverage or _COVERAGE
        self.corpus = Corpus(job, self._config, is_new_topic=topic is not None)
        #: The number of requests after which precision and recall are taken.
        self.budget = budget or math.ceil(len(self.corpus.pages) / 5)
        self._runs: dict[type[Algorithm], Run] = {}
        self._is_one_host = len({node.host for node in self.corpus.nodes.values()}) == 1
        classes: dict[str, type[Algorithm]] = {STOCK: LastInFirstOut, **BUNDLED}
        runs = {name: self._run(cls) for name, cls in progress(classes.items(), "Replaying")}
        #: The best comes first.
        self.runs = dict(sorted(runs.items(), key=lambda entry: self._merit(entry[1])))

    def rows(self) -> list[Row]:
        rows: list[Row] = []
        targets = len(self.corpus.targets)
        for name, run in self.runs.items():
            found = sum(number <= run.spent for number in run.found_at)
            rows.append(
                {
                    "algorithm": name,
                    **{f"requests_to_{share}": self._requests_to(run, share) for share in _SHARES},
                    "precision": round(found / max(run.spent, 1), 3),
                    "acquisition_rate": round(found / max(run.known, 1), 3),
                    "recall": round(found / targets, 3),
                    "stops_at": run.stopped_at,
                    "found_by_then": round(bisect(run.found_at, run.stopped_at) / targets, 3),
                }
            )
        return rows

    def settings_lines(self) -> list[str]:
        best = next(name for name in self.runs if name != STOCK)
        topic = [f"FRONTIER_TOPIC = {self._topic!r}"] if self._topic else []
        return [f'SCHEDULER = "scrapy_frontiers.{best}Scheduler"', *topic]

    def warnings(self) -> list[str]:
        corpus, found = self.corpus, []
        if missing := corpus.unfetched + corpus.unrecorded:
            found.append(
                f"The recording is partial: it lacks {missing:,} known pages. That favours the "
                f"algorithm that made it, {self._about.strategy}. Record a crawl to its end."
            )
        if len(corpus.targets) > 0.9 * len(corpus.pages):
            found.append("Nearly every page is a target, so order matters little. Give a --topic.")
        return found

    def summary(self) -> dict[str, Any]:
        return {
            "pages": len(self.corpus.pages),
            "targets": len(self.corpus.targets),
            "targets_are": self.corpus.description,
            "budget": self.budget,
            "coverage": self.coverage,
            "algorithms": self.rows(),
            "settings": self.settings_lines(),
            "warnings": self.warnings(),
        }

    def _requests_to(self, run: Run, share: int) -> int | None:
        needed = math.ceil(len(self.corpus.targets) * share / 100)
        return run.found_at[needed - 1] if len(run.found_at) >= needed else None

    def _merit(self, run: Run) -> tuple[int, float]:
        reached = list(filter(None, (self._requests_to(run, share) for share in _SHARES)))
        return -len(reached), sum(map(math.log, reached))

    def _run(self, cls: type[Algorithm]) -> Run:
        if cls.largest_host_first and self._is_one_host:
            cls = BUNDLED["BreadthFirst"]
        strategy = build_strategy(cls, self._config)
        if type(strategy) not in self._runs:
            self._runs[type(strategy)] = self._replay(strategy)
        return self._runs[type(strategy)]

    def _replay(self, strategy: Algorithm) -> Run:
        run, missing, curve = Run(strategy, []), set(self.corpus.targets), Curve()
        for number, step in enumerate(replay(self.corpus, strategy, self._config, self._about), 1):
            curve.add(step.page in missing, step.known - curve.now.links)
            if step.page in missing:
                missing.remove(step.page)
                run.found_at.append(number)
            if not run.stopped_at and curve.points[-1] == curve.now:
                found = estimate_from(curve, step.known - number, is_guided=strategy.learns)
                run.stopped_at = number if found and found.share >= self.coverage else 0
            if number <= self.budget:
                run.spent, run.known = number, step.known
                continue
            is_endless = number > _MAX_REQUESTS_PER_PAGE * len(self.corpus.pages)
            if is_endless or (run.stopped_at and self._requests_to(run, _SHARES[-1])):
                break
        run.stopped_at = run.stopped_at or curve.now.requests
        return run


def _config(own: Config, topic: str | None) -> Config:
    """The job's topic and constants, without whatever would end or prune a replay."""
    limits = "min_score", "allow", "deny", *BUDGETS
    modes = "model", "continuous", "start_chain", "record", "politeness"
    config = replace(own, **{name: getattr(Config(), name) for name in (*limits, *modes)})
    if topic is None:
        return config
    try:
        if terms := parsing.weighted_terms(topic):
            return replace(config, topic=terms, goal=())
        raise ValueError("expected at least one word")
    except ValueError as error:
        raise FrontierError(f"--topic {topic!r}: {error}.") from None

"""``compare``: how soon each algorithm would have found a recording's targets."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from scrapy_frontiers import parsing
from scrapy_frontiers.backends.memory.backend import MemoryBackend
from scrapy_frontiers.cli.corpus import Corpus
from scrapy_frontiers.cli.replay import LastInFirstOut, replay
from scrapy_frontiers.cli.replayed_coverage import ReplayedCoverage
from scrapy_frontiers.cli.terminal import Row, progress
from scrapy_frontiers.config import BUDGETS, Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.frontier.environment import Environment
from scrapy_frontiers.frontier.frontier import Frontier
from scrapy_frontiers.strategies.bundled import BUNDLED, build_strategy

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
    found_by_then: int = 0
    #: False if the samples of FRONTIER_COVERAGE have changed the order of this replay.
    is_pure: bool = True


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
                    "found_by_then": round(run.found_by_then / targets, 3),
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
            run = self._replay(strategy, may_sample=True)
            if not run.is_pure:
                pure = self._replay(build_strategy(cls, self._config), may_sample=False)
                run = replace(pure, stopped_at=run.stopped_at, found_by_then=run.found_by_then)
            self._runs[type(strategy)] = run
        return self._runs[type(strategy)]

    def _replay(self, strategy: Algorithm, *, may_sample: bool) -> Run:
        frontier = Frontier(self._config, strategy, MemoryBackend(), Environment())
        coverage = ReplayedCoverage(frontier, self.coverage)
        if may_sample:
            frontier.features.append(coverage)
        run, missing, has_stopped = Run(strategy, []), set(self.corpus.targets), not may_sample
        for number, step in enumerate(replay(self.corpus, frontier, self._about), 1):
            if step.page in missing:
                missing.remove(step.page)
                run.found_at.append(number)
            if number <= self.budget:
                run.spent, run.known = number, step.known
            if not has_stopped:
                run.stopped_at, run.found_by_then = number, len(run.found_at)
                has_stopped = self.coverage < 1 and coverage.rule.advance()
            has_figures = number > self.budget and self._requests_to(run, _SHARES[-1])
            run.is_pure &= bool(has_figures) or not coverage.rule.has_sampled
            is_endless = number > _MAX_REQUESTS_PER_PAGE * len(self.corpus.pages)
            if is_endless or (has_stopped and (has_figures or not run.is_pure)):
                break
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

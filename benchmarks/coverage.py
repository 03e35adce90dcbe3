"""What FRONTIER_COVERAGE asks for, against what it finds: python -m benchmarks.coverage"""

from __future__ import annotations

import argparse
import math
import shlex
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import tasks
from benchmarks.apps import ADDON, application, crawl_application
from benchmarks.order import Bench, found_after
from benchmarks.spider import scheduler

#: From settings and the records needed, to the requests made and those that brought a record.
Crawl = Callable[[dict[str, Any], int], tuple[int, list[int]]]
_ENDLESS = 10**9


def _on_site(bench: Bench, task: tasks.Task, settings: dict[str, Any], needed: int) -> Any:
    settings = scheduler("AdaptiveAStar") | {"FRONTIER_TOPIC": task.topic} | settings
    paths = bench.crawl(task, settings, needed=needed)
    return len(paths), list(found_after(task, paths))


def _on_application(url: str, pattern: str, settings: dict[str, Any], needed: int) -> Any:
    run = crawl_application(url, pattern, ADDON | settings, limit=_ENDLESS)
    return len(run["paths"]), run["found"]


def _measure(bench: Bench, asked: float, job: tuple[str, Crawl, int, int]) -> tuple[float, float]:
    """The share found, and the requests as a multiple of those of a perfect stop."""
    name, crawl, total, seed = job
    settings, needed = {"FRONTIER_SEED": seed}, math.ceil(asked * total)
    stopped = partial(crawl, settings | {"FRONTIER_COVERAGE": asked}, _ENDLESS)
    requests, found = bench.log(f"coverage {asked} {name} {seed}", stopped)
    further = found
    if len(found) < needed:
        further = bench.log(f"perfect {asked} {name} {seed}", partial(crawl, settings, needed))[1]
    return len(found) / total, requests / further[min(needed, len(further)) - 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds wikispeedia/")
    parser.add_argument("logs", type=Path, help="a folder for the crawls' logs; they are reused")
    parser.add_argument("servers", nargs="*", help="commands, as for benchmarks.apps")
    parser.add_argument("--asked", type=float, nargs="+", default=[0.5, 0.8, 0.9, 0.99])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with ExitStack() as servers:
        bench = Bench(options.data, options.logs, servers, options.workers)
        topics = tasks.topic_tasks(bench.wiki, bench.wiki_site, tasks.TOPICS)
        crawls: list[tuple[str, Crawl, int]] = [
            (task.name, partial(_on_site, bench, task), len(task.targets))
            for task in topics + tasks.item_tasks(tasks.PATTERNS)
        ]
        for command in options.servers:
            app = servers.enter_context(application(shlex.split(command)))
            crawls += [
                (name, partial(_on_application, app["url"], task["pattern"]), task["count"])
                for name, task in app["tasks"].items()
            ]
        jobs = [(*crawl, seed) for crawl in crawls for seed in range(options.seeds)]
        for asked in options.asked:
            results = list(bench.map(partial(_measure, bench, asked), jobs))
            for (name, *_, seed), (share, cost) in zip(jobs, results, strict=True):
                print(f"    {name}, seed {seed}: {share:.2f} at {cost:.2f} times")
            shares, costs = zip(*results, strict=True)
            print(
                f"Asked {asked}: found {statistics.mean(shares):.3f} on average and "
                f"{min(shares):.2f} at least; within 0.05 in "
                f"{sum(share >= asked - 0.05 for share in shares)} of {len(shares)} runs; "
                f"{statistics.geometric_mean(costs):.2f} times the requests of a perfect stop",
                flush=True,
            )


if __name__ == "__main__":
    main()

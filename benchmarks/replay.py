"""Replays beside real crawls: python -m benchmarks.replay DATA LOGS"""

from __future__ import annotations

import argparse
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from scrapy.settings import Settings

from benchmarks import tasks
from benchmarks.order import BLIND, GUIDED, Bench, requests_until
from benchmarks.spider import scheduler
from scrapy_frontiers.cli.compare import STOCK, Comparison
from scrapy_frontiers.cli.jobs import find_job
from scrapy_frontiers.model.nodes import State

if TYPE_CHECKING:
    from benchmarks.tasks import Task
    from scrapy_frontiers.frontier.backend import Backend


def _with_items(backend: Backend, task: Task) -> None:
    """Make the recording read as if the spider had yielded items on the task's targets."""
    nodes = (node for batch in backend.nodes.scan(set(State)) for node in batch)
    targets = {node.page for node in nodes if unquote(urlsplit(node.url).path) in task.targets}
    batches = list(backend.graph.scan())
    for page in (page for batch in batches for page in batch):
        page.new_items = int(page.page in targets)
    backend.graph.scan = lambda: iter(batches)


def _replay(bench: Bench, task: Task, logs: Path) -> dict[str, float]:
    folder = logs / f"recording {task.folder}".replace("/", "_")
    if not folder.exists():
        settings = scheduler("BreadthFirst") | {"JOBDIR": str(folder), "FRONTIER_RECORD": True}
        bench.crawl(task, settings, targets=[])
    began, settings = time.perf_counter(), Settings()
    settings.setdict({"JOBDIR": str(folder), "FRONTIER_TOPIC": task.topic}, "cmdline")
    with find_job(settings, None) as job:
        _with_items(job.backend, task)
        comparison = Comparison(job, None, None)
    seconds, pages = time.perf_counter() - began, len(comparison.corpus.pages)
    print(f"{task.name}: {pages} pages, all algorithms in {seconds:.0f} s", flush=True)
    return {row["algorithm"]: row["requests_to_80"] or float("inf") for row in comparison.rows()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds wikispeedia/")
    parser.add_argument("logs", type=Path, help="the folder of benchmarks.order; it is reused")
    options = parser.parse_args()
    with ExitStack() as servers:
        bench = Bench(options.data, options.logs, servers, 1)
        topics = tasks.topic_tasks(bench.wiki, bench.wiki_site, tasks.TOPICS)
        for group in (tasks.item_tasks(tasks.PATTERNS), topics):
            ratios = defaultdict(list)
            for task in group:
                replayed = _replay(bench, task, options.logs)
                for name in [*BLIND, *GUIDED]:
                    learns = name == "AdaptiveAStar"
                    clues = ("topic items" if learns else "topic") if task.topic else "items"
                    if task.topic or name != "AStar":
                        real = requests_until(task, bench.guided(name, clues, task))
                        ratios[name].append(replayed[STOCK if name == "Scrapy" else name] / real)
            for name, each in ratios.items():
                figures = (f"{ratio:6.2f}" for ratio in [*each, statistics.geometric_mean(each)])
                print(f"{name:16}", *figures, flush=True)


if __name__ == "__main__":
    main()

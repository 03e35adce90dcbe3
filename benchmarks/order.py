"""How soon each scheduler finds what is wanted, in real crawls: python -m benchmarks.order"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import networkx as nx

from benchmarks import tasks, wikispeedia
from benchmarks.server import serving
from benchmarks.spider import crawl, scheduler
from benchmarks.tasks import Task

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

#: These read neither topics nor items, so one crawl of a site answers all its tasks.
BLIND = ["Scrapy", "BreadthFirst", "DepthFirst", "PageRank", "OPIC"]
GUIDED = ["BestFirst", "FishSearch", "SharkSearch", "AStar", "AdaptiveAStar"]
#: For a manual and for the encyclopedia. Each matches many pages, but few of the targets.
_WRONG_TOPICS = "string character locale encoding", "football league cup goal season"
_GAMES = 41
_GOAL_LIMIT = 40


class Bench:
    """Keeps each crawl's log in a folder, so that an interrupted run goes on."""

    def __init__(self, data: Path, logs: Path, servers: ExitStack, workers: int) -> None:
        self.wiki = wikispeedia.Wikispeedia(data / "wikispeedia")
        self.wiki_site = self.wiki.build_site(data / "wikispeedia-site")
        folders = [self.wiki_site, *(folder for folder, _ in tasks.MANUALS.values())]
        self._roots = {folder: servers.enter_context(serving(folder)) for folder in folders}
        self._logs = logs
        self.map = servers.enter_context(ThreadPoolExecutor(workers)).map
        logs.mkdir(parents=True, exist_ok=True)

    def log(self, label: str, make: Callable[[], list[str]]) -> list[str]:
        file = self._logs / "".join(c if c.isalnum() else "_" for c in label)
        if not file.exists():
            file.write_text(json.dumps(make()))
        return json.loads(file.read_text())

    def crawl(self, task: Task, settings: dict[str, Any], **arguments: Any) -> list[str]:
        arguments = {"targets": list(task.targets), "needed": task.needed, **arguments}
        return crawl(settings, root=self._roots[task.folder], first=task.start, **arguments)[
            "paths"
        ]

    def whole(self, name: str, task: Task) -> list[str]:
        make = partial(self.crawl, task, scheduler(name), targets=[])
        return self.log(f"{name} {task.folder}", make)

    def guided(self, name: str, clues: str, task: Task, seed: int = 0) -> list[str]:
        """``clues`` holds some of the words topic, wrong, items, semantic and again."""
        if name in BLIND:
            return self.whole(name, task)
        settings = scheduler(name) | {"FRONTIER_SEED": seed}
        settings["FRONTIER_TOPIC"] = task.topic if "topic" in clues else ""
        if "wrong" in clues:
            settings["FRONTIER_TOPIC"] = _WRONG_TOPICS[bool(task.topic)]
        settings["FRONTIER_SCORER"] = "semantic" if "semantic" in clues else ""

        def make() -> list[str]:
            with tempfile.TemporaryDirectory() as folder:
                if "again" in clues:
                    settings["FRONTIER_MODEL"] = f"{folder}/model"
                    self.crawl(task, settings, yields_items="items" in clues)
                return self.crawl(task, settings, yields_items="items" in clues)

        return self.log(f"{name} {clues} {task.name} {seed}", make)

    def goal(self, name: str, game: list[str]) -> float:
        first, last = wikispeedia.path_of(game[0]), wikispeedia.path_of(game[-1])
        task = Task("goal", self.wiki_site, first, frozenset({unquote(last)}))
        settings = {"FRONTIER_GOAL": self._roots[self.wiki_site] + last, "CONCURRENT_REQUESTS": 1}
        options = {"limit": _GOAL_LIMIT, "yields_items": False}
        make = partial(self.crawl, task, scheduler(name) | settings, **options)
        # Reading the goal page counts as a request, but is not finding it.
        return 1 + requests_until(task, self.log(f"{name} goal {first} {last}", make)[1:])


def found_after(task: Task, paths: Sequence[str]) -> Iterator[int]:
    """The number of requests after which each target was fetched."""
    missing = set(task.targets)
    for number, path in enumerate(paths, 1):
        if path in missing:
            missing.remove(path)
            yield number


def requests_until(task: Task, paths: Sequence[str]) -> float:
    found = list(found_after(task, paths))
    return found[task.needed - 1] if len(found) >= task.needed else float("inf")


def _report(bench: Bench, group: list[Task], name: str, clues: str, seeds: int) -> None:
    def run(pair: tuple[Task, int]) -> float:
        return requests_until(pair[0], bench.guided(name, clues, *pair))

    if name in BLIND:
        list(bench.map(partial(bench.whole, name), {task.folder: task for task in group}.values()))
    runs = list(bench.map(run, [(task, seed) for task in group for seed in range(seeds)]))
    each = [statistics.geometric_mean(runs[n : n + seeds]) for n in range(0, len(runs), seeds)]
    figures = (f"{figure:6.0f}" for figure in [*each, statistics.geometric_mean(each)])
    print(f"{name:16}{clues:22}", *figures, flush=True)


def _target_tables(bench: Bench, options: argparse.Namespace) -> None:
    topics = partial(tasks.topic_tasks, bench.wiki, bench.wiki_site)
    groups = {
        "topics": lambda: topics(tasks.TOPICS),
        "items": lambda: tasks.item_tasks(tasks.PATTERNS),
        "other-topics": lambda: topics(tasks.OTHER_TOPICS),
        "other-items": lambda: tasks.item_tasks(tasks.OTHER_PATTERNS),
    }
    for title in (title for title in groups if title in options.tables):
        group = groups[title]()
        least = statistics.geometric_mean(task.needed for task in group)
        print(f"\nRequests to 80% of {[task.name for task in group]}; their mean is {least:.0f}+")
        for name in options.schedulers:
            clues = ["topic" if group[0].topic else "items"]
            if name == "AdaptiveAStar":
                clues += ["items", "topic items", "semantic topic items"] * bool(group[0].topic)
                clues += ["wrong topic items", "items again"]
            if name == "AStar" and not group[0].topic:
                continue  # without a topic it is adaptive A*
            for clue in (clue for clue in clues if clue in (options.clues or clues)):
                _report(bench, group, name, clue, options.seeds if name == "AdaptiveAStar" else 1)


def _goal_table(bench: Bench, names: list[str]) -> None:
    games = random.Random(0).sample(bench.wiki.games(), _GAMES)
    print(f"\nMedian requests to the goal page, in {_GAMES} games")
    for name in (name for name in names if name in GUIDED):
        print(f"{name:16}", statistics.median(bench.map(partial(bench.goal, name), games)))


def _importance_table(bench: Bench, names: list[str]) -> None:
    ranks = nx.pagerank(bench.wiki.graph)
    ranks = {unquote(wikispeedia.path_of(name)): rank for name, rank in ranks.items()}
    task = Task("", bench.wiki_site, wikispeedia.path_of(wikispeedia.START), frozenset({""}))
    print("\nShare of all PageRank in the first 10% of requests")
    for name in (name for name in names if name in BLIND):
        paths = bench.whole(name, task)
        print(f"{name:16}{sum(ranks[path] for path in set(paths[: len(paths) // 10])):.3f}")


def _plot(bench: Bench, file: Path) -> None:
    from matplotlib import pyplot

    task = tasks.topic_tasks(bench.wiki, bench.wiki_site, tasks.TOPICS)[0]
    figure, axes = pyplot.subplots(figsize=(7, 3.2), layout="constrained")
    for label, name, clues in [
        ("Adaptive A*, topic and items", "AdaptiveAStar", "topic items"),
        ("Adaptive A*, no topic", "AdaptiveAStar", "items"),
        ("A*, topic", "AStar", "topic"),
        ("Scrapy's default", "Scrapy", ""),
        ("Breadth first", "BreadthFirst", ""),
    ]:
        found = list(found_after(task, bench.guided(name, clues, task)))[: task.needed]
        axes.step([0, *found], range(len(found) + 1), where="post", label=label)
    axes.set(xlabel="Requests", ylabel="Articles on birds found", xlim=(0, 1000), ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(file, dpi=120)


def main() -> None:
    tables = ["topics", "items", "goal", "importance", "other-topics", "other-items"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds wikispeedia/")
    parser.add_argument("logs", type=Path, help="a folder for the crawls' logs; they are reused")
    parser.add_argument("--tables", nargs="*", choices=tables, default=tables)
    parser.add_argument("--schedulers", nargs="+", choices=BLIND + GUIDED, default=BLIND + GUIDED)
    parser.add_argument("--clues", nargs="+", help='only rows such as "topic items"')
    parser.add_argument("--seeds", type=int, default=2, help="runs of a scheduler that learns")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--plot", type=Path, help="a PNG file to draw; needs matplotlib")
    options = parser.parse_args()
    with ExitStack() as servers:
        bench = Bench(options.data, options.logs, servers, options.workers)
        _target_tables(bench, options)
        if "goal" in options.tables:
            _goal_table(bench, options.schedulers)
        if "importance" in options.tables:
            _importance_table(bench, options.schedulers)
        if options.plot:
            _plot(bench, options.plot)


if __name__ == "__main__":
    main()

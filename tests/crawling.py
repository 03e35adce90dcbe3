"""Run ``scrapy`` in a process of its own, in the project under tests/project."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

import scrapy

from tests.processes import ScrapyProcess

ALGORITHMS = [
    "BreadthFirst",
    "DepthFirst",
    "PageRank",
    "OPIC",
    "LargeSitesFirst",
    "BestFirst",
    "FishSearch",
    "SharkSearch",
    "AStar",
    "AdaptiveAStar",
]
COMPLETE = [name for name in ALGORITHMS if not name.endswith("Search")]
# Scrapy 2.13 exits with 0 if the engine fails to start.
LATE_FAILURE = int(scrapy.version_info >= (2, 14))
ROOT = Path(__file__).parent.parent


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@dataclass
class Result:
    status: int
    log: str
    output: str
    items: list
    stats: dict

    @property
    def paths(self):
        return sorted(item["path"] for item in self.items if "path" in item)

    @property
    def changes(self):
        prefix = "frontier/changes/"
        return {k.removeprefix(prefix): n for k, n in self.stats.items() if prefix in k and n}

    @property
    def errors(self):
        return [line for line in self.log.splitlines() if " ERROR: " in line or "CRITICAL" in line]


class Scrapy:
    """``order`` is an algorithm's name, that name with "PriorityQueue", or None for stock.

    Upper-case keywords are settings; the others are the spider's arguments.
    """

    def __init__(self, folder, site):
        self.folder = folder
        self.site = site
        self._processes = []

    def __call__(self, order, spider="links", *, check=True, **options):
        result = self.wait(self.start(order, spider, **options))
        if check:
            assert (result.status, result.errors) == (0, []), result.log
        return result

    def start(self, order, spider="links", *, command=None, args=(), max_file_size=None, **options):
        stem = self._next_stem()
        line = [*(command or ["crawl", spider]), *args]
        if order is not None and order.endswith("PriorityQueue"):
            options["SCHEDULER_PRIORITY_QUEUE"] = f"scrapy_frontiers.{order}"
        elif order is not None:
            options["SCHEDULER"] = f"scrapy_frontiers.{order}Scheduler"
        for key, value in {"REPORT": f"{stem}.json", "SITE": self.site.url(""), **options}.items():
            text = json.dumps(value) if isinstance(value, (dict, list)) else value
            line += ["-s" if key.isupper() else "-a", f"{key}={text}"]
        env = {"SCRAPY_SETTINGS_MODULE": "tests.project.settings"}
        return self._launch(ScrapyProcess(line, stem, env=env, max_file_size=max_file_size))

    def frontier(self, *args, typed="", status=0, **settings):
        """Run ``scrapy frontier`` outside any project. With --json, return what it printed."""
        line = ["frontier", *args, *(f"--set={name}={value}" for name, value in settings.items())]
        done = self.wait(self._launch(ScrapyProcess(line, self._next_stem(), env={}, typed=typed)))
        assert done.status == status, done.log
        assert "Traceback" not in done.log
        return json.loads(done.output) if "--json" in args else done.output + done.log

    def wait(self, process):
        process.join(100)
        report, log, out = (process.stem.with_suffix(s) for s in (".json", ".log", ".out"))
        assert not process.is_alive(), log.read_text()
        items, stats = json.loads(report.read_text()) if report.exists() else ([], {})
        return Result(process.exitcode, log.read_text(), out.read_text(), items, stats)

    def until(self, process, condition):
        def is_met():
            was_alive, met = process.is_alive(), condition()
            assert met or was_alive, self.wait(process).log
            return met

        wait_until(is_met)

    def kill_at(self, hits, order, spider="links", **options):
        """SIGKILL a crawl once the server has had so many more requests."""
        goal = len(self.site.hits) + hits
        process = self.start(order, spider, **options)
        self.until(process, lambda: len(self.site.hits) >= goal)
        process.kill()
        return self.wait(process)

    def kill_all(self):
        for process in self._processes:
            process.kill()

    def _next_stem(self):
        return self.folder / f"run{len(self._processes) + 1}"

    def _launch(self, process):
        process.start()
        self._processes.append(process)
        return process

"""Crawl a real web application: python -m benchmarks.apps -- COMMAND ...

The command serves the application on loopback until its standard input closes, and first prints
{"url": START, "tasks": {NAME: {"pattern": REGEX, "count": RECORDS}}}. A page is a record if the
pattern is found in its path and query, and the first group says which.
"""

from __future__ import annotations

import argparse
import atexit
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from benchmarks.spider import GUARDS, crawl, scheduler

if TYPE_CHECKING:
    from collections.abc import Iterator

ADDON = {"ADDONS": {"scrapy_frontiers.Addon": 0}}
CASES: dict[str, tuple[dict[str, Any], bool]] = {
    "Scrapy": ({}, False),
    "A*": (scheduler("AStar"), False),
    "add-on": (ADDON, False),
    "add-on, an item on every page": (ADDON, True),
    "add-on, second night": (ADDON, False),
    "breadth first and guards": (scheduler("BreadthFirst") | GUARDS, False),
    "Scrapy and guards": (GUARDS, False),
}


@contextmanager
def application(command: list[str]) -> Iterator[dict[str, Any]]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())


def crawl_application(
    url: str, pattern: str, settings: dict[str, Any], *, limit: int, **more: Any
) -> dict[str, Any]:
    """The run, with ``found``: the number of the request that first brought each record."""
    root = re.match("http://[^/]+", url)[0]
    first, arguments = url.removeprefix(root), {"records": pattern, **more}
    return crawl(settings, root=root, first=first, limit=limit, **arguments)


def with_a_plan(url: str, pattern: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Crawl the first night, and return the settings for the second."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    settings = settings | {"FRONTIER_PLAN": f"{folder}/plan.json"}
    crawl_application(url, pattern, settings, limit=sys.maxsize)
    return settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--limit", type=int, default=2500, help="requests")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    with application(options.command) as app:
        for name, task in app["tasks"].items():
            for case in options.cases:
                for seed in range(options.seeds):
                    settings, archives = CASES[case]
                    if case.endswith("second night"):
                        settings = with_a_plan(
                            app["url"], task["pattern"], settings | {"FRONTIER_SEED": seed}
                        )
                    run = crawl_application(
                        app["url"],
                        task["pattern"],
                        settings | {"FRONTIER_SEED": seed},
                        archives=archives,
                        limit=options.limit,
                    )
                    end = "ends" if run["stats"]["finish_reason"] == "finished" else "is stopped"
                    print(
                        f"{name}, {case}: {len(run['found'])} of {task['count']} records, the last "
                        f"at request {max(run['found'], default=0)}; {end} at {len(run['paths'])}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()

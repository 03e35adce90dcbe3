"""Pages per second on the PostgreSQL manual, beside Scrapy's: python -m benchmarks.speed"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks import tasks
from benchmarks.apps import ADDON
from benchmarks.order import BLIND, GUIDED
from benchmarks.server import serving
from benchmarks.spider import GUARDS, crawl, scheduler, share_one_core

_TOPIC = {"FRONTIER_TOPIC": "index query planner performance"}


def _cases() -> dict[str, dict[str, Any]]:
    return {
        **{name: scheduler(name) for name in [*BLIND, "LargeSitesFirst"]},
        **{f"{name}, topic": scheduler(name) | _TOPIC for name in GUIDED},
        "AdaptiveAStar": scheduler("AdaptiveAStar"),
        "Scrapy, guards": GUARDS,
        "Add-on": ADDON,
        "Add-on, JOBDIR": ADDON | {"JOBDIR": True},
    }


def _rates(
    cases: list[dict[str, Any]], *, jobdir: bool, feed: bool, **arguments: Any
) -> list[float]:
    """Pages for each second of processor time, of crawls that run at once."""

    def rate(settings: dict[str, Any]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            job = {"JOBDIR": folder} if jobdir or "JOBDIR" in settings else {}
            feeds = {"FEEDS": {f"{folder}/items.jsonl": {"format": "jsonlines"}}} if feed else {}
            run = crawl(settings | job | feeds, archives=feed, **arguments)
        return len(run["paths"]) / run["cpu"]

    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(rate, cases))


def main() -> None:
    cases = _cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases)[1:])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jobdir", action="store_true", help="give every crawl a JOBDIR")
    parser.add_argument("--feed", action="store_true", help="write an item of every page to a feed")
    options = parser.parse_args()
    (task,) = tasks.item_tasks(tasks.PATTERNS[:1])
    settings = [cases[name] for name in ["Scrapy", *options.cases]]
    with serving(task.folder) as root:
        share_one_core()
        site = {"root": root, "first": task.start, "targets": list(task.targets)}
        rounds = [
            _rates(settings, jobdir=options.jobdir, feed=options.feed, **site)
            for _ in range(options.rounds)
        ]
    print(f"Scrapy: {statistics.median(rates[0] for rates in rounds):.0f} pages a second")
    for place, name in enumerate(options.cases, 1):
        shares = [rates[place] / rates[0] for rates in rounds]
        print(f"{name:24}{statistics.median(shares):5.2f} ({min(shares):.2f} to {max(shares):.2f})")


if __name__ == "__main__":
    main()

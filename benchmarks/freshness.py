"""What revisits cost and gain: python -m benchmarks.freshness stale FILE | nginx | due"""

from __future__ import annotations

import argparse
import csv
import gzip
import heapq
import random
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from scrapy import Request, Spider

from benchmarks import tasks
from benchmarks.server import free_port, wait_for_port
from benchmarks.spider import crawl, scheduler
from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.backends.sqlite.backend import SqliteBackend
from scrapy_frontiers.changes.history import History
from scrapy_frontiers.changes.policy import Policy
from scrapy_frontiers.config import Config
from scrapy_frontiers.model.nodes import Node, State

_DAY = 86_400
_START = 1_672_531_200  # the beginning of 2023
_DAYS = 1095

#: From a page, the days since its last visit and whether it has changed, to days of rest.
Rule = Callable[[int, int, bool], float]


def _change_days(file: Path) -> list[set[int]]:
    known, days = [], defaultdict(set)
    with gzip.open(file, "rt") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            page, day = (row["service"], row["document"]), (int(row["unix_time"]) - _START) // _DAY
            if row["kind"] == "first" and day < 0:
                known.append(page)
            elif row["kind"] == "change":
                days[page].add(day)
    return [days[page] for page in dict.fromkeys(known)]


def _stale_share(changes: list[set[int]], visits_a_day: int, rule: Rule) -> float:
    """Each day pages change, those that are due soonest are visited, and the stale are counted."""
    dice, last, stale, total = random.Random(0), [-1] * len(changes), set(), 0
    queue = sorted((dice.random() * len(changes) / visits_a_day, n) for n in range(len(changes)))
    for day in range(_DAYS):
        stale.update(page for page, days in enumerate(changes) if day in days)
        for _, page in [heapq.heappop(queue) for _ in range(visits_a_day)]:
            heapq.heappush(queue, (day + rule(page, day - last[page], page in stale), page))
            last[page] = day
            stale.discard(page)
        total += len(stale)
    return total / len(changes) / _DAYS


def _frontier_rule(pages: int, visits_a_day: int) -> Rule:
    policy = Policy(Config(pages_per_hour=visits_a_day / 24), MemoryMetadata())
    histories = [History() for _ in range(pages)]
    for history in histories:  # the first crawl
        policy.interval(history)

    def rule(page: int, days: int, has_changed: bool) -> float:
        histories[page].observe(days * _DAY, policy.usual_interval, has_changed=has_changed)
        return policy.interval(histories[page]) / _DAY

    return rule


def _nutch_rule(pages: int, first: float) -> Rule:
    intervals = [first] * pages

    def rule(page: int, days: int, has_changed: bool) -> float:
        intervals[page] = min(max(intervals[page] * (0.8 if has_changed else 1.4), 1 / 1440), 365)
        return intervals[page]

    return rule


def stale(options: argparse.Namespace) -> None:
    changes = _change_days(options.file)
    for days in (7, 30):
        pages, visits = len(changes), round(len(changes) / days)
        uniform = _stale_share(changes, visits, lambda *_, days=days: days)
        print(f"{pages} pages, {visits} visits a day: uniform {uniform:.2%}")
        rules = {"frontier": _frontier_rule(pages, visits), "Nutch": _nutch_rule(pages, days)}
        for name, rule in rules.items():
            share = _stale_share(changes, visits, rule)
            print(f"  {name:10}{share:.2%}, {share / uniform:.2f} of uniform")


@contextmanager
def _nginx(folder: Path) -> Iterator[str]:
    port = free_port()
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        "http { log_format sizes $bytes_sent; access_log access.log sizes;\n"
        f"types {{ text/html html; }} server {{ listen 127.0.0.1:{port}; root site; }} }}"
    )
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as server:
        try:
            wait_for_port(port)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def nginx(options: argparse.Namespace) -> None:
    manual, first = tasks.MANUALS["postgresql"]
    with tempfile.TemporaryDirectory() as name, _nginx(folder := Path(name)) as root:
        site = shutil.copytree(manual, folder / "site")
        pages = sorted(tasks.reachable(site, first))
        settings = scheduler("ChangeFilter") | {"JOBDIR": f"{folder}/job"}
        settings["FEEDS"] = {f"{folder}/items.csv": {"format": "csv"}}

        def run(title: str) -> list[str]:
            (folder / "access.log").write_text("")
            (folder / "items.csv").write_text("")
            crawl(settings, root=root, first=first, targets=pages)
            items = (folder / "items.csv").read_text().split()[1:]
            sent = sum(map(int, (folder / "access.log").read_text().split()))
            print(f"{title}: {len(items)} items, {sent:,} bytes")
            return sorted(items)

        run("First run")
        run("Unchanged")
        edited = sorted(random.Random(0).sample(pages, 10))
        for path in edited:
            file = site / path[1:]
            file.write_bytes(file.read_bytes().replace(b"</body>", b"<p>Edited</p></body>"))
        print("Exactly those:", run("Ten edited") == edited)


def due(options: argparse.Namespace) -> None:
    dice, request, size = random.Random(0), Request("https://shop.example/"), 0
    with tempfile.TemporaryDirectory() as folder:
        backend = SqliteBackend(Path(folder), RequestCodec(Spider("due")))
        for goal in (10_000, 100_000, 1_000_000):
            for key in range(size, size := goal):
                node = Node(key, key, request.url, "shop.example", State.DONE, due=dice.random())
                backend.nodes.add(node, request)
            backend.commit()
            began = time.perf_counter()
            for _ in range(5000):
                (node,) = backend.nodes.next_revisits(1)
                node.due += dice.random()
                backend.nodes.move(node, State.DONE, 0.0)
            print(f"{size:9,} pages: {(time.perf_counter() - began) * 200:.0f} µs a choice")
        backend.close()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stale, nginx, due)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("file", type=Path, nargs="?", help="page-changes.tsv.gz")
    options = parser.parse_args()
    parts[options.part](options)

"""Workers on Redis, beside scrapy-redis: python -m benchmarks.fleet"""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks import tasks
from benchmarks.apps import ADDON
from benchmarks.order import requests_until
from benchmarks.redis_server import RedisServer, delayed
from benchmarks.scale import print_injected, probe, side_by_side
from benchmarks.server import serving
from benchmarks.spider import crawl, scheduler, share_one_core

if TYPE_CHECKING:
    from collections.abc import Callable

_THEIRS = {
    "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
    "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
    "SCHEDULER_PERSIST": True,
}
_OURS = {"FRONTIER_STORE": "redis"}
_CASES = {
    "scrapy-redis": _THEIRS,
    "Breadth first": _OURS | scheduler("BreadthFirst"),
    "A*, topic": _OURS | scheduler("AStar") | {"FRONTIER_TOPIC": "fine index query planner"},
    "A*, learning": _OURS | scheduler("AStar"),
}
_ADDON = _OURS | ADDON | {"FRONTIER_MAX_REQUESTS": 1_000_000}
_LINKS = 50_000


def _tree(target: str) -> tuple[int, str, bytes]:
    """3,000 pages with ten links each."""
    number = int(target[1:])
    links = (f"<a href=/{(number * 10 + n) % 3000}>page</a>" for n in range(1, 11))
    return 200, "text/html", "".join(links).encode()


def _redis_seconds(redis: RedisServer) -> float:
    info = redis.client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


def costs(redis: RedisServer) -> None:
    print(f"{'':16}{'µs, a link':>12}{'bytes':>8}")
    for name, settings in _CASES.items():
        redis.client.flushall()
        before = redis.client.info("memory")["used_memory"]
        link = probe("filling", settings | _unpaced(redis), size=_LINKS)
        size = (redis.client.info("memory")["used_memory"] - before) / _LINKS
        print(f"{name:16}{link['new'] * 1e6:12.0f}{size:8.0f}", flush=True)


def injected(redis: RedisServer) -> None:
    with tempfile.TemporaryDirectory() as folder:
        other = RedisServer(Path(folder, "redis"))  # or our worker would take over their queue
        urls = {"scrapy-redis": other.url, "A*, learning": redis.url}
        cases = {name: _CASES[name] | {"REDIS_URL": url} for name, url in urls.items()}
        try:
            print_injected(side_by_side("injecting", cases, size=40_000, files=8192))
        finally:
            other.kill()


def queueing(redis: RedisServer) -> None:
    """Wall time, so the two take turns and have the machine to themselves."""

    def measure(name: str) -> float:
        redis.client.flushall()
        settings = _CASES[name] | {"REDIS_URL": redis.url}
        return probe("injecting", settings, size=40_000, drains=False)["wall"]

    shares = [measure("A*, learning") / measure("scrapy-redis") for _ in range(3)]
    print("Queueing, as a share of scrapy-redis's time:", *(f"{s:.2f}" for s in sorted(shares)))


def limit(redis: RedisServer) -> None:
    """The server's time for a page, in a real crawl. A tenth of each page's links are new."""
    cases = {"Breadth first": _CASES["Breadth first"], "Add-on": _ADDON}

    def measure(links: int, settings: dict[str, Any]) -> tuple[float, float]:
        redis.client.flushall()
        settings = settings | {"REDIS_URL": redis.url, "FRONTIER_MAX_PAGES": 1000}
        with serving(partial(_web, links, Counter())) as root:
            before = _redis_seconds(redis)
            run = crawl(settings, root=root, first="/0", records=r"/(\d+7)$")
        return (_redis_seconds(redis) - before) / len(run["paths"]), run["cpu"] / len(run["paths"])

    for links in (20, 200):
        rounds = [[measure(links, settings) for settings in cases.values()] for _ in range(3)]
        for name, runs in zip(cases, zip(*rounds, strict=True), strict=True):
            server, worker = map(statistics.median, zip(*runs, strict=True))
            print(
                f"{links:3} links, {name:14}: {server * 1e3:.2f} ms a page in Redis, "
                f"{1 / server:.0f} pages a second, {worker / server:.1f} busy workers",
                flush=True,
            )


def crowd(redis: RedisServer) -> None:
    """A worker's own processor time for a page, on slow pages.

    Sixteen processes on one machine slow each other down. So they are compared with sixteen that
    each have a job of their own.
    """
    size, pages = 16, 120
    settings = _ADDON | {"CONCURRENT_REQUESTS": 4, "CONCURRENT_REQUESTS_PER_DOMAIN": 4 * size}

    def worker(job: int, workers: int) -> dict[str, Any]:
        own = {"FRONTIER_MAX_PAGES": pages * workers, "FRONTIER_REDIS_KEY": f"job{job}"}
        return {"settings": settings | own | {"REDIS_URL": redis.url}, "first": f"/{job}/0"}

    cases = {"A job each": [worker(n, 1) for n in range(size)], "One job": [worker(0, size)] * size}
    for name, workers in cases.items():
        with serving(partial(_web, 20, Counter()), latency=1.0) as root:
            runs = _runs_together(redis, workers, root=root, records=r"/(\d+7)$")
        costs = sorted(run["cpu"] / len(run["paths"]) * 1e3 for run in runs)
        print(f"{name}: {statistics.median(costs):.1f} ms a page, at most {costs[-1]:.1f}")


def _web(links: int, given: Counter[str], target: str) -> tuple[int, str, bytes]:
    """Each folder is a site. ``given`` counts its URLs that have been linked so far."""
    folder = target.rpartition("/")[0]
    dice, new, known = random.Random(target), links // 10, given[folder] + 1
    given[folder] += new
    numbers = [*range(known, known + new)]
    numbers += (int(known * dice.random() ** 3) for _ in range(links - new))
    text = " ".join("".join(dice.choices("abcdefghiklmnop", k=6)) for _ in range(40))
    return (
        200,
        "text/html",
        (text + "".join(f"<a href={folder}/{n}>page</a>" for n in numbers)).encode(),
    )


def _unpaced(redis: RedisServer) -> dict[str, Any]:
    return {"REDIS_URL": redis.url, "FRONTIER_POLITENESS": False}


def speed(redis: RedisServer) -> None:
    (task,) = tasks.item_tasks(tasks.PATTERNS[:1])
    with serving(task.folder) as root, ExitStack() as stack:
        site = {"root": root, "first": task.start, "targets": list(task.targets)}
        print("5 ms away: pages a second")
        with delayed(redis, 0.005) as far:
            for name, settings in _CASES.items():
                redis.client.flushall()
                run = crawl(settings | {"REDIS_URL": far}, limit=400, **site)
                print(f"  {name:16}{len(run['paths']) / run['seconds']:8.1f}", flush=True)

        def page_costs(name: str) -> str:
            own = RedisServer(Path(stack.enter_context(tempfile.TemporaryDirectory()), "redis"))
            stack.callback(own.kill)
            run = crawl(_CASES[name] | {"REDIS_URL": own.url}, **site)
            costs = (seconds / len(run["paths"]) for seconds in (run["cpu"], _redis_seconds(own)))
            return f"  {name:16}" + "".join(f"{cost * 1e3:8.2f}" for cost in costs)

        print("On loopback: ms of processor time a page, in the worker and in Redis")
        share_one_core()
        with ThreadPoolExecutor(len(_CASES)) as pool:
            print(*pool.map(page_costs, _CASES), sep="\n")


def _runs_together(
    redis: RedisServer, workers: list[dict[str, Any]], **arguments: Any
) -> list[dict[str, Any]]:
    """Each worker is given by its own arguments for ``crawl``."""
    redis.client.flushall()
    arguments["not_before"] = time.time() + 1.5 * len(workers)
    with ThreadPoolExecutor(len(workers)) as pool:
        return list(pool.map(lambda own: crawl(**own, **arguments), workers))


def _together(
    redis: RedisServer, size: int, settings: dict[str, Any], **arguments: Any
) -> list[tuple[float, str]]:
    """When each page arrived at any worker, in order."""
    worker = {"settings": settings | {"REDIS_URL": redis.url}}
    runs = _runs_together(redis, [worker] * size, **arguments)
    return sorted(pair for run in runs for pair in zip(run["times"], run["paths"], strict=True))


def scaling(redis: RedisServer) -> None:
    wide = {"CONCURRENT_REQUESTS": 8, "CONCURRENT_REQUESTS_PER_DOMAIN": 32}
    with serving(_tree, latency=0.25) as root:
        for size in (1, 4):
            settings = _CASES["A*, learning"] | wide | {"FRONTIER_MAX_PAGES": 400 * size}
            pages = _together(redis, size, settings, root=root, first="/0")
            print(f"{size} workers: {(len(pages) - 1) / (pages[-1][0] - pages[0][0]):.1f} pages/s")
    needed: dict[int, list[float]] = {1: [], 4: []}
    for task in tasks.item_tasks(tasks.PATTERNS):
        options = {"first": task.start, "targets": list(task.targets), "needed": task.needed}
        with serving(task.folder, latency=0.25) as root:
            for (size, figures), seed in product(needed.items(), range(5)):
                run = {"FRONTIER_MAX_PAGES": task.needed + 500, "FRONTIER_SEED": seed}
                pages = _together(
                    redis, size, _CASES["A*, learning"] | wide | run, root=root, **options
                )
                figures.append(requests_until(task, [path for _, path in pages]))
    for size, figures in needed.items():
        print(f"{size} workers need {figures} requests: {statistics.geometric_mean(figures):.0f}")


def chaos(redis: RedisServer) -> None:
    with serving(_tree, latency=0.02) as root, tempfile.TemporaryDirectory() as folder:
        feeds, paths = (
            [Path(folder, f"{n}.jsonl") for n in range(3)],
            [f"/{n}" for n in range(3000)],
        )

        def start(feed: Path) -> subprocess.Popen[str]:
            settings = _CASES["A*, learning"] | {"REDIS_URL": redis.url}
            settings |= {
                "FEEDS": {str(feed): {"format": "jsonl"}},
                "CONCURRENT_REQUESTS_PER_DOMAIN": 48,
            }
            order = {
                "settings": settings,
                "arguments": {"root": root, "first": "/0", "targets": paths},
            }
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
            worker = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.spider"], text=True, **pipes
            )
            with worker.stdin:
                json.dump(order, worker.stdin)
            return worker

        def items() -> list[str]:
            return [
                line
                for feed in feeds
                if feed.exists()
                for line in feed.read_text().split("\n")[:-1]
            ]

        def restart() -> None:
            redis.kill()
            time.sleep(2)
            redis.start()

        workers = list(map(start, feeds))
        events: dict[int, Callable[[], None]] = {
            700: workers[0].kill,
            1400: restart,
            2100: workers[1].kill,
        }
        for count, event in events.items():
            while len(items()) < count:
                time.sleep(0.05)
            event()
        workers[2].wait()
        distinct = len(set(items()))
        print(
            f"Of {len(paths)} items {len(paths) - distinct} lost, {len(items()) - distinct} twice"
        )


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (costs, injected, queueing, limit, crowd, speed, scaling, chaos)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parser.parse_args().part
    with tempfile.TemporaryDirectory() as scratch:
        server = RedisServer(
            Path(scratch, "redis"), "--appendonly", "yes" if part == "chaos" else "no"
        )
        try:
            parts[part](server)
        finally:
            server.kill()

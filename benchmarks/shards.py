"""One job over many servers: python -m benchmarks.shards"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmarks import many_hosts
from benchmarks.apps import ADDON
from benchmarks.cluster import Cluster
from benchmarks.server import free_port, serving
from benchmarks.spider import crawl, scheduler

if TYPE_CHECKING:
    from collections.abc import Callable

    from benchmarks.redis_server import RedisServer

_HOSTS = 1000
_CASES = {"Breadth first": scheduler("BreadthFirst"), "Add-on": ADDON}
_SPIDER = "benchmarks.many_hosts.WebSpider"
#: One worker fetches these first, and queues the start requests.
_FIRST_PAGES = 3000
_SECONDS_BETWEEN_READINGS = 3.0


class Cost(NamedTuple):
    """For one page, while all workers are running."""

    busiest_server: float
    all_servers: float
    round_trips: float
    #: What all servers have sent.
    bytes_read: float
    #: The other workers' pages that it has read, for the worker that reads most.
    pages_read: float

    def __str__(self) -> str:
        return (
            f"busiest server {self.busiest_server * 1e3:.3f} ms, all {self.all_servers * 1e3:.3f} "
            f"ms, {self.round_trips:.2f} round trips, {self.bytes_read:.0f} bytes read, "
            f"at most {self.pages_read:.2f} pages of others"
        )


class _Reading(NamedTuple):
    time: float
    #: For each server, its processor time, its replies and their bytes.
    meters: list[tuple[float, int, int]]


def _meters(server: RedisServer) -> tuple[float, int, int]:
    info = server.client.info("cpu", "stats")
    seconds = info["used_cpu_sys"] + info["used_cpu_user"]
    return seconds, info["total_writes_processed"], info["total_net_output_bytes"]


def _watch(cluster: Cluster, work: Callable[[], dict[str, Any]], workers: int) -> Cost:
    readings = []
    with ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(work) for _ in range(workers)]
        while wait(futures, _SECONDS_BETWEEN_READINGS).not_done:
            readings.append(_Reading(time.time(), list(map(_meters, cluster.servers))))
    runs = [future.result() for future in futures]
    began, ended = max(run["times"][0] for run in runs), min(run["times"][-1] for run in runs)
    first, *_, last = (each for each in readings if began < each.time < ended)

    def count(times: list[float]) -> int:
        return sum(first.time <= each < last.time for each in times)

    pages = sum(count(run["times"]) for run in runs)
    used = (
        [(new - old) / pages for old, new in zip(*pair, strict=True)]
        for pair in zip(first.meters, last.meters, strict=True)
    )
    seconds, replies, sent = zip(*used, strict=True)
    read = (count(run["stats"][many_hosts.PAGES_READ]) / count(run["times"]) for run in runs)
    return Cost(max(seconds), sum(seconds), sum(replies), sum(sent), max(read))


def _cost(case: str, servers: int, shards: int, workers: int, pages: int) -> Cost:
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), servers) as cluster,
        serving(partial(many_hosts.page, _HOSTS, port), port=port),
    ):
        settings: dict[str, Any] = {
            **_CASES[case],
            **many_hosts.ON_LOOPBACK,
            "FRONTIER_STORE": "redis",
            "REDIS_URL": cluster.url,
            "FRONTIER_REDIS_SHARDS": shards,
            "FRONTIER_MAX_REQUESTS": 0,
            "FEEDS": {f"{folder}/items.jsonl": {"format": "jsonl"}},
        }
        opening = {"FRONTIER_MAX_PAGES": _FIRST_PAGES, "CONCURRENT_REQUESTS": 2}
        crawl(settings | opening, _SPIDER, hosts=_HOSTS, port=port)
        settings |= {
            "CLOSESPIDER_PAGECOUNT": pages,
            "CONCURRENT_REQUESTS": 100,  # as Scrapy's manual advises for broad crawls
            "EXTENSIONS": {many_hosts.ReadingMeter.PATH: 0},
        }
        start = time.time() + 1.5 * workers
        work = partial(crawl, settings, _SPIDER, hosts=0, port=port, not_before=start)
        return _watch(cluster, work, workers)


def servers(case: str, pages: int, rounds: int) -> None:
    """Two workers, and one shard for each server. Sizes alternate, since the machine drifts."""
    shares: dict[int, list[float]] = {1: [], 2: [], 4: [], 8: []}
    for _ in range(rounds):
        costs = {size: _cost(case, size, size, 2, pages) for size in (2, 1, 8, 4)}
        for size, cost in sorted(costs.items()):
            print(f"{size} servers: {cost}", flush=True)
            shares[size].append(cost.busiest_server / costs[1].busiest_server)
    for size, own in shares.items():
        each = ", ".join(f"{share:.3f}" for share in sorted(own))
        print(f"{size} servers, as a share of one: {statistics.median(own):.3f} ({each})")


def growth(case: str, pages: int, rounds: int) -> None:
    """A worker's round trips and reading, on one server."""
    for shards, workers in [(1, 2), (8, 2), (64, 2), (1, 8), (8, 8), (64, 8)] * rounds:
        cost = _cost(case, 1, shards, workers, pages)
        print(f"{shards:2} shards, {workers} workers: {cost}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (servers, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--case", choices=_CASES, default="Breadth first")
    parser.add_argument("--pages", type=int, default=10_000, help="for each worker")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    parts[options.part](options.case, options.pages, options.rounds)

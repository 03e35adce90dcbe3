"""One job over many servers: python -m benchmarks.shards"""

from __future__ import annotations

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmarks import many_hosts
from benchmarks.apps import ADDON
from benchmarks.cluster import Cluster
from benchmarks.server import free_port, serving
from benchmarks.spider import crawl, scheduler

if TYPE_CHECKING:
    from benchmarks.redis_server import RedisServer

_HOSTS = 1000
_CASES = {"Breadth first": scheduler("BreadthFirst"), "Add-on": ADDON}


class Cost(NamedTuple):
    """For one page."""

    busiest_server: float
    #: The same, less what the server uses in that time when it has no client.
    above_idle: float
    all_servers: float
    round_trips: float
    #: The bytes that all servers have sent, and the processor time of all workers.
    bytes_read: float
    workers: float

    def __str__(self) -> str:
        return (
            f"busiest server {self.busiest_server * 1e3:.3f} ms ({self.above_idle * 1e3:.3f} above "
            f"idle), all {self.all_servers * 1e3:.3f} ms, {self.round_trips:.2f} round trips, "
            f"{self.bytes_read:.0f} bytes read, {self.workers * 1e3:.1f} ms in workers"
        )


def _meters(server: RedisServer) -> tuple[float, int, int]:
    info = server.client.info()
    seconds = info["used_cpu_sys"] + info["used_cpu_user"]
    return seconds, info["total_writes_processed"], info["total_net_output_bytes"]


def _idle_share(cluster: Cluster) -> float:
    """The share of a core that a server needs for its timers, and for talking to the others."""
    time.sleep(3)
    before = sum(_meters(server)[0] for server in cluster.servers)
    time.sleep(5)
    used = sum(_meters(server)[0] for server in cluster.servers) - before
    return used / 5 / len(cluster.servers)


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
            "CLOSESPIDER_PAGECOUNT": pages // workers,
            "FRONTIER_MAX_REQUESTS": 0,
            "CONCURRENT_REQUESTS": 100,  # as Scrapy's manual advises for broad crawls
            "FEEDS": {f"{folder}/items.jsonl": {"format": "jsonl"}},
        }
        idle = _idle_share(cluster)
        spider, start = "benchmarks.many_hosts.WebSpider", time.time() + 1.5 * workers
        work = partial(crawl, settings, spider, hosts=_HOSTS, port=port, not_before=start)
        before, began = list(map(_meters, cluster.servers)), time.monotonic()
        with ThreadPoolExecutor(workers) as pool:
            runs = list(pool.map(lambda _: work(), range(workers)))
        after, idle_seconds = list(map(_meters, cluster.servers)), idle * (time.monotonic() - began)
    count = sum(len(run["paths"]) for run in runs)
    used = (
        [(new - old) / count for old, new in zip(*pair, strict=True)]
        for pair in zip(before, after, strict=True)
    )
    seconds, replies, sent = zip(*used, strict=True)
    in_workers = sum(run["cpu"] for run in runs) / count
    above_idle = max(seconds) - idle_seconds / count
    return Cost(max(seconds), above_idle, sum(seconds), sum(replies), sum(sent), in_workers)


def servers(case: str, pages: int) -> None:
    """Two workers, and one shard for each server."""
    for size in (1, 2, 4, 8):
        print(f"{size} servers: {_cost(case, size, size, 2, pages)}", flush=True)


def growth(case: str, pages: int) -> None:
    """A worker's round trips and reading, on one server."""
    for shards, workers in [(1, 2), (8, 2), (64, 2), (1, 8), (8, 8), (64, 8)]:
        cost = _cost(case, 1, shards, workers, pages)
        print(f"{shards:2} shards, {workers} workers: {cost}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (servers, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--case", choices=_CASES, default="Breadth first")
    parser.add_argument("--pages", type=int, default=20_000)
    options = parser.parse_args()
    parts[options.part](options.case, options.pages)

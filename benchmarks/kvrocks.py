"""A queue larger than memory, on Kvrocks: python -m benchmarks.kvrocks"""

from __future__ import annotations

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from scrapy import Request, Spider

from benchmarks import many_hosts
from benchmarks.redis_server import RedisServer
from benchmarks.server import free_port, serving
from benchmarks.spider import crawl, scheduler
from scrapy_frontiers.backends.codec import RequestCodec
from scrapy_frontiers.backends.redis import layout
from scrapy_frontiers.backends.redis.backend import RedisBackend
from scrapy_frontiers.backends.redis.connection import Connection
from scrapy_frontiers.backends.redis.shards import Shards
from scrapy_frontiers.config import Config
from scrapy_frontiers.model.keys import page_keys
from scrapy_frontiers.model.nodes import Node, State

_HOSTS, _PAGES = 1000, 10_000
#: In megabytes. The default is 4,096.
_CONFIG = "rocksdb.block_cache_size 512"


def _fill(server: RedisServer, size: int, port: int) -> int:
    """Queue requests as a breadth first crawl would have. Return how many are pending."""
    connection = Connection(Config({"REDIS_URL": server.url}))
    layout.create(connection, "site:frontier")
    backend = RedisBackend(Shards(connection, "site:frontier", 20), RequestCodec(Spider("site")))
    page_key = page_keys(None)
    for number in range(size // _HOSTS):
        depth = (number + 1).bit_length() - 1
        for host in range(_HOSTS):
            request = Request(many_hosts.url_of(host, number, port), meta={"depth": depth})
            key, name = page_key(request), f"www.shop{host}.test"
            node = Node(key, key, request.url, name, score=-depth, depth=depth, values=(depth,))
            backend.nodes.add(node, request)
        backend.commit()
    backend.close()
    return backend.nodes.counts[State.PENDING]


def _seconds(server: RedisServer) -> float:
    info = server.client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


def _peak_megabytes(server: RedisServer) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _measure(program: str, size: int) -> None:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "server")
        server = RedisServer(data, program=program, config=_CONFIG * (program == "kvrocks"))
        try:
            began = time.monotonic()
            pending = _fill(server, size, port)
            rate = pending / (time.monotonic() - began)
            print(f"{program}: {pending:,} pending, queued at {rate:.0f} a second", flush=True)
            settings: dict[str, Any] = {
                **scheduler("BreadthFirst"),
                **many_hosts.ON_LOOPBACK,
                **server.settings,
                "FRONTIER_MAX_PAGES": _PAGES,
                "CONCURRENT_REQUESTS": 100,
            }
            before = _seconds(server)
            with serving(partial(many_hosts.page, _HOSTS, port), port=port):
                run = crawl(settings, "benchmarks.many_hosts.WebSpider", hosts=0, port=port)
            cost = (_seconds(server) - before) / len(run["paths"])
            disk = sum(path.stat().st_size for path in data.rglob("*")) / 2**20
            print(
                f"  one worker: {len(run['paths']) / run['seconds']:.0f} pages a second\n"
                f"  the server: {cost * 1e3:.2f} ms a page, at most {_peak_megabytes(server):.0f} "
                f"MB of memory, {disk:.0f} MB on disk",
                flush=True,
            )
        finally:
            server.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20_000_000)
    size = parser.parse_args().size
    _measure("kvrocks", size)
    _measure("redis-server", size // 20)

"""What the guards save and lose: python -m benchmarks.guards traps|sites [DATA]"""

from __future__ import annotations

import argparse
import random
import time
from pathlib import Path

from benchmarks import tasks, wikispeedia
from benchmarks.server import serving
from benchmarks.spider import GUARDS, crawl, scheduler
from benchmarks.trap_site import TRAPS, TrapSite, counts
from scrapy_frontiers.backends.memory.metadata import MemoryMetadata
from scrapy_frontiers.guards.simhash_index import SimhashIndex

_GIVE_UP = 15_000
_SPIDERS = {
    "an item on every page": {"archives": True},
    "items on a few pages": {"records": r"(.*(?:/sql-create|/thread/|/asyncio|/Bir).*)"},
}


def traps(options: argparse.Namespace) -> None:
    site = TrapSite()
    cases = {name: scheduler(name) | GUARDS for name in options.schedulers}
    cases["Scrapy, DEPTH_LIMIT=6"] = {"DEPTH_LIMIT": 6}
    print(f"{len(site.real_paths)} real pages\n{'':24}", *(f"{n:>9}" for n in (*TRAPS, "lost")))
    with serving(site) as root:
        for name, settings in cases.items():
            run = crawl(settings, root=root, first="/", limit=_GIVE_UP)
            spent, lost = counts(site, run["paths"])
            figures = (f"{n:9}" for n in (*spent.values(), lost))
            print(f"{name:24}", *figures, run["stats"]["finish_reason"], flush=True)


def sites(options: argparse.Namespace) -> None:
    real = dict(tasks.MANUALS)
    if options.data:
        wiki = wikispeedia.Wikispeedia(options.data / "wikispeedia")
        folder = wiki.build_site(options.data / "wikispeedia-site")
        real["wikispeedia"] = folder, wikispeedia.path_of(wikispeedia.START)
    for title, (folder, first) in real.items():
        with serving(folder) as root:
            whole = set(crawl({}, root=root, first=first)["paths"])
            for name in options.schedulers:
                for spider, arguments in _SPIDERS.items():
                    run = crawl(scheduler(name) | GUARDS, root=root, first=first, **arguments)
                    drops = {k: n for k, n in run["stats"].items() if k.startswith("frontier/dro")}
                    print(
                        f"{title}, {name}, {spider}: {len(run['paths'])} requests, "
                        f"{len(whole - set(run['paths']))} pages lost, drops: {drops}",
                        flush=True,
                    )


def index(options: argparse.Namespace) -> None:
    simhashes, dice = SimhashIndex(MemoryMetadata(), "", ""), random.Random(0)
    for tenth in range(1, 11):
        began = time.perf_counter()
        for _ in range(100_000):
            simhashes.add(dice.getrandbits(64))
        print(f"{tenth * 100_000:9,} simhashes: {(time.perf_counter() - began) * 10:.0f} µs each")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (traps, sites, index)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, nargs="?", help="a folder that holds wikispeedia/")
    parser.add_argument("--schedulers", nargs="+", default=["BreadthFirst", "DepthFirst", "AStar"])
    options = parser.parse_args()
    parts[options.part](options)

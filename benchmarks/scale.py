"""The cost of a request, and of large queues and many hosts: python -m benchmarks.scale"""

from __future__ import annotations

import argparse
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import msgpack

from benchmarks.apps import ADDON
from benchmarks.spider import in_fresh_process, scheduler, share_one_core

_CASES = {
    "Scrapy": scheduler("Scrapy"),
    "BreadthFirst": scheduler("BreadthFirst"),
    "AStar, topic": scheduler("AStar") | {"FRONTIER_TOPIC": "garden tools"},
    "AStar, learning": scheduler("AStar"),
}


def probe(name: str, settings: dict[str, Any], **arguments: Any) -> dict[str, Any]:
    order = {"probe": name, "settings": settings, "files": 1024, **arguments}
    return in_fresh_process("benchmarks.probes", order)


def _best_of_two(
    name: str, cases: dict[str, Any], *, job: bool, **arguments: Any
) -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {case: [] for case in cases}
    for _ in range(2):
        for case, settings in cases.items():
            with tempfile.TemporaryDirectory() as folder:
                runs[case].append(probe(name, settings | {"JOBDIR": job * folder}, **arguments))
    return {
        case: {key: min(run[key] for run in found) for key in found[0]}
        for case, found in runs.items()
    }


def _print_ratios(title: str, results: dict[str, Any], key: str, unit: float) -> None:
    print(title)
    peer = next(iter(results.values()))[key]
    for case, result in results.items():
        print(f"  {case:18}{result[key] / unit:8.1f}{result[key] / peer:6.2f}", flush=True)


def links() -> None:
    results = _best_of_two("filling", _CASES, job=True, size=100_000)
    for kind in ("new", "repeated"):
        title = f"Microseconds for a {kind} link, with JOBDIR"
        _print_ratios(f"{title}: enqueue_request", results, f"{kind}_call", 1e-6)
        _print_ratios(f"{title}: with ranking and storing", results, kind, 1e-6)


def side_by_side(name: str, cases: dict[str, Any], **arguments: Any) -> dict[str, Any]:
    """The probes run at once, on one core."""
    share_one_core()
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = pool.map(lambda settings: probe(name, settings, **arguments), cases.values())
        return dict(zip(cases, runs, strict=True))


def print_injected(results: dict[str, Any]) -> None:
    _print_ratios("Microseconds to enqueue an injected request", results, "enqueue", 1e-6)
    _print_ratios("Microseconds for a page while that queue drains", results, "page", 1e-6)


def injected() -> None:
    with tempfile.TemporaryDirectory() as folder:
        names = "Scrapy", "AStar, learning"
        cases = {name: _CASES[name] | {"JOBDIR": f"{folder}/{name}"} for name in names}
        print_injected(side_by_side("injecting", cases, size=100_000, files=8192))


def start() -> None:
    cases = {name: _CASES[name] for name in ("Scrapy", "AStar, learning")}
    for dont_filter in (False, True):
        results = side_by_side("starting", cases, size=30_000, dont_filter=dont_filter)
        title = f"30,000 start requests, {dont_filter=}"
        _print_ratios(f"{title}: seconds", results, "seconds", 1)
        _print_ratios(f"{title}: longest block, in milliseconds", results, "stall", 1e-3)


def memory() -> None:
    results = {case: probe("filling", s, size=300_000) for case, s in _CASES.items()}
    _print_ratios("Bytes of memory for a pending request, without JOBDIR", results, "memory", 1)


def hosts() -> None:
    """The cost of a page must not grow with the number of hosts."""
    for size in (2_000, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            cases = {
                "Bare FIFO": {"SCHEDULER": "benchmarks.probes.Fifo"},
                "Add-on, JOBDIR": ADDON | {"JOBDIR": folder},
            }
            results = side_by_side("hosts", cases, size=size)
        _print_ratios(f"{size:,} hosts: microseconds for a page", results, "page", 1e-6)
        _print_ratios(f"{size:,} hosts: kilobytes for each, at the peak", results, "memory", 1e3)


def handles() -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = probe("hosts", scheduler("AStar") | {"JOBDIR": folder}, size=100_000)
    print(f"{result['pages']} hosts crawled with JOBDIR and 1,024 file handles")


def _multiply(folder: str, times: int) -> None:
    """Copy the pending requests under other keys and URLs, in a fraction of a crawl's time."""
    fields = "host,state,flags,priority,score,depth,parent,offers,features,history,request"
    with closing(sqlite3.connect(f"{folder}/frontier.sqlite3")) as db, db:
        db.execute("PRAGMA cache_size = -2000000")
        db.execute("CREATE TEMP TABLE first AS SELECT * FROM nodes WHERE state = 0")
        for number in range(1, times):
            copies = f"SELECT random(), '/{number}' || url, {fields} FROM first"
            db.execute(f"INSERT INTO nodes (key, url, {fields}) {copies}")
        db.execute("UPDATE hosts SET pending = pending * ?", [times])
        (stored,) = db.execute("SELECT value FROM notes WHERE name = 'counts'").fetchone()
        pending, *others = msgpack.decode(stored)
        counts = msgpack.encode([pending * times, *others])
        db.execute("UPDATE notes SET value = ? WHERE name = 'counts'", [counts])


def large() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = scheduler("AStar") | {"JOBDIR": folder}
        probe("filling", settings, size=100_000)
        _multiply(folder, 100)
        result = probe("filling", settings, size=50_000, folder="more")
        resumed = probe("resuming", settings | {"FRONTIER_RENAMED_FROM": "filling"})
        disk = sum(file.stat().st_size for file in Path(folder).iterdir())
        print(
            f"{result['pending']:,} requests under A*: peak {result['peak'] / 1e6:.0f} MB, "
            f"{disk / result['pending']:.0f} bytes each on disk, "
            f"longest page {result['stall'] * 1e3:.0f} ms, "
            f"first page {resumed['seconds']:.1f} s after resuming"
        )
        for action in ("status", "patterns"):
            began = time.perf_counter()
            command = [sys.executable, "-m", "scrapy", "frontier", action, f"-sJOBDIR={folder}"]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            print(f"scrapy frontier {action}: {time.perf_counter() - began:.1f} s")


def pagerank() -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = probe("pagerank", {"JOBDIR": folder}, size=1_000_000)
    print(
        f"PageRank of a million pages and ten million links: {result['seconds']:.0f} s in all, "
        f"longest stall {result['stall'] * 1e3:.0f} ms, peak {result['peak'] / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (links, injected, start, memory, hosts, handles, large, pagerank)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()

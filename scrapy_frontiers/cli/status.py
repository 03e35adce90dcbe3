"""``status``: a job's counts, its pace, and what the user has switched off."""

from __future__ import annotations

import heapq
import time
from typing import TYPE_CHECKING, Any

import msgspec

from scrapy_frontiers.changes.savings import Savings
from scrapy_frontiers.frontier.backend import TOTALS
from scrapy_frontiers.frontier.budget import Off
from scrapy_frontiers.items.history import KINDS
from scrapy_frontiers.model.nodes import State
from scrapy_frontiers.progress.notes import Progress, read_progress
from scrapy_frontiers.site_stats.curve import Estimate

if TYPE_CHECKING:
    from scrapy_frontiers.cli.jobs import StoredJob

_HOSTS = 10
_LAG = 2.0  # seconds by which the note of a busy crawl may be behind


def status(job: StoredJob) -> dict[str, Any]:
    backend, workers = job.backend, job.workers()
    counts, totals = backend.nodes.counts, backend.metadata.counters(TOTALS)
    leased = counts[State.LEASED] + counts[State.WAITING]
    queues = backend.nodes.queue_sizes()
    waiting = job.waiting_hosts() if workers else {}
    progress = read_progress(backend.metadata)
    blocked = job.hosts_off(Off.BLOCKED)
    before, now = progress.before, progress.now
    return {
        "job": job.name,
        "spider": job.about.spider,
        "strategy": job.about.strategy,
        # What a dead crawl had in flight runs again.
        "pending": counts[State.PENDING]
        + counts[State.DELAYED]
        + counts[State.STALE]
        + (0 if workers else leased),
        "in_flight": leased if workers else 0,
        "done": counts[State.DONE],
        "failed": counts[State.FAILED],
        "dropped": counts[State.DROPPED] + totals["dropped/checksum"],
        "relevant": totals["relevant"],
        "precision": round(totals["relevant"] / max(totals["fetched"], 1), 4),
        "items": totals["items/new"],
        "items_per_100_requests": _per(100, now.items, now.requests),
        "recent_items_per_100_requests": _per(
            100, now.items - before.items, now.requests - before.requests
        ),
        "coverage": _coverage(progress, has_queue=counts[State.PENDING] > 0),
        "audit": progress.skipped._asdict(),
        **_pace(progress, is_running=bool(workers), has_end=not job.config.continuous),
        "item_changes": {kind: totals[f"item_changes/{kind}"] for kind in KINDS},
        "last_pass": msgspec.to_builtins(Savings.read(backend.metadata)),
        "workers": workers,
        "paused_hosts": sorted(job.hosts_off(Off.PAUSED) | (job.hosts_off(Off.RETIRED) - blocked)),
        "blocked_hosts": sorted(blocked),
        "denied": list(job.denials()),
        "busiest_hosts": [
            {"host": host, "pending": queues[host]}
            for host in heapq.nlargest(_HOSTS, queues, key=queues.__getitem__)
        ],
        "waiting_hosts": [
            {"host": host, "seconds": round(seconds, 1)}
            for host, seconds in waiting.items()
            if seconds > 0
        ][:_HOSTS],
    }


def totals_under(job: StoredJob, prefix: str) -> dict[str, int]:
    totals = job.backend.metadata.counters(TOTALS).most_common()
    return {name.removeprefix(prefix): n for name, n in totals if name.startswith(prefix) and n}


def _coverage(progress: Progress, *, has_queue: bool) -> dict[str, Any] | None:
    if progress.estimate is None or (has_queue and not progress.estimate[1]):
        return None  # as when a command has queued requests in a finished job
    missing = progress.skipped.missing_at_most if progress.noun == "items" else 0
    found = Estimate(*progress.estimate, missing)
    shares = zip(("low", "high", "estimate"), (*found.range, found.share), strict=True)
    counts = {"of": progress.noun, "found": found.found, "remaining": round(found.remaining)}
    return {name: round(share, 3) for name, share in shares} | counts


def _pace(progress: Progress, *, is_running: bool, has_end: bool) -> dict[str, Any]:
    before, now = progress.before, progress.now
    # A crawl that has stalled writes no note, and its rate must fall all the same.
    seconds = max(now.time, time.time() - _LAG) - before.time
    is_known = is_running and now.requests > before.requests and seconds > 0
    drained = before.pending - now.pending
    ends = is_known and has_end and drained > 0
    measured = seconds if is_known else 0
    return {
        "requests_per_minute": _per(60, now.requests - before.requests, measured),
        "items_per_minute": _per(60, now.items - before.items, measured),
        "is_growing": is_known and has_end and not ends,
        "seconds_left": round(now.pending * seconds / drained) if ends else None,
    }


def _per(unit: int, count: int, whole: float) -> float | None:
    return round(unit * count / whole, 1) if whole > 0 else None

"""``add``, ``retry``, ``deny``, ``pause`` and ``reset``."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from types import MethodType
from typing import Any

from scrapy import Request

from scrapy_frontiers.cli.denials import expression_for
from scrapy_frontiers.cli.inspection import (
    dropped_nodes,
    failed_nodes,
    table_patterns,
    without_callback,
)
from scrapy_frontiers.cli.jobs import FolderJob, StoredJob
from scrapy_frontiers.cli.terminal import progress, warn
from scrapy_frontiers.config import Config
from scrapy_frontiers.errors import FrontierError
from scrapy_frontiers.extensions.host_budgets import host_name
from scrapy_frontiers.extensions.job.commands import JobCommand, can_be_allowed
from scrapy_frontiers.frontier.backend import BATCH, Backend
from scrapy_frontiers.frontier.budget import RETIRED
from scrapy_frontiers.frontier.environment import Environment
from scrapy_frontiers.frontier.filters import UrlFilter, denials
from scrapy_frontiers.frontier.frontier import Frontier
from scrapy_frontiers.model.drops import Drop
from scrapy_frontiers.model.nodes import UNSEEN, UNSTORED
from scrapy_frontiers.strategies.base import Strategy
from scrapy_frontiers.strategies.bundled import build_strategy


def add(job: StoredJob, urls: Sequence[str], callback: str) -> dict[str, Any]:
    method = _callback(job, callback)
    outcomes, new = Counter[str](), {}
    for start in progress(range(0, len(urls), BATCH), "Reading"):
        keys = {url: job.page_key(Request(url, method)) for url in urls[start : start + BATCH]}
        known = job.backend.nodes.get(list(keys.values()))
        for url, key in keys.items():
            if key in new or (key in known and known[key].state not in UNSEEN):
                outcomes["already_known"] += 1
            elif rule := job.filter.rule_against(url):
                outcomes[f"dropped_by_{rule.value}"] += 1
            else:
                new[key] = url
    _send(job, [JobCommand(add=part, callback=callback) for part in _batches([*new.values()])])
    return {"added": len(new), **outcomes}


def _callback(job: StoredJob, name: str) -> MethodType | None:
    """A stand-in for the spider's method, since a request stores only the name."""
    known = job.about.callbacks
    if known is None and name:
        raise FrontierError("The job does not know its spider's callbacks yet. Resume it once.")
    choices = f"Its callbacks: {', '.join(filter(None, known or ())) or 'none'}."
    if not name:
        if known is not None and "" not in known:
            warn(f"The spider has no parse method, so these will fail: give --callback. {choices}")
        return None
    if name not in (known or ()):
        raise FrontierError(f"The spider {job.about.spider} has no callback {name!r}. {choices}")
    setattr(job.spider, name, method := MethodType(lambda spider, response: None, job.spider))
    return method


def retry(job: StoredJob, urls: Sequence[str]) -> dict[str, Any]:
    nodes = failed_nodes(job)
    if urls:
        pages = {job.page_key(Request(url)): url for url in urls}
        nodes = [node for node in nodes if node.page in pages or node.url in urls]
        found = {pages.get(node.page, node.url) for node in nodes}
        if missing := [url for url in urls if url not in found]:
            raise FrontierError(f"{missing[0]} has not failed. Try: scrapy frontier why URL")
    keys = [node.key for node in nodes if not node.flags & UNSTORED]
    _send(job, [JobCommand(retry=part) for part in _batches(keys)])
    unstored = {"not_stored": len(nodes) - len(keys)} if len(keys) < len(nodes) else {}
    return {"queued_again": len(keys), **unstored}


def retry_dropped(job: StoredJob, patterns: Sequence[str]) -> dict[str, Any]:
    nodes = {node.key: can_be_allowed(node) for node, _, _ in dropped_nodes(job, patterns)}
    if patterns and not nodes:
        raise FrontierError(f"Nothing dropped matches {patterns[0]}. Try: scrapy frontier dropped")
    keys = [key for key, is_kept in nodes.items() if is_kept]
    _send(job, [JobCommand(allow=part) for part in _batches(keys)])
    unstored = {"not_stored": len(nodes) - len(keys)} if len(keys) < len(nodes) else {}
    return {"queued_again": len(keys), **unstored}


def deny(job: StoredJob, patterns: Sequence[str]) -> dict[str, Any]:
    """Each is a row of ``patterns``, or as an entry of FRONTIER_DENY."""
    rows, entries = table_patterns(job), dict[str, str]()
    for name in map(without_callback, patterns):
        if not name or not name.isprintable():
            raise FrontierError(f"{name!r} is not a pattern. See scrapy frontier patterns.")
        entries[name] = expression_for(rows[name]) if name in rows else name
    denies = UrlFilter(Config(deny=tuple(entries.values()))).denies
    tallies = (tally for host in job.ledger.hosts.values() for _, tally in host.tallies())
    like = [tally for tally in tallies if tally.example and denies(tally.example)]
    _send(job, [JobCommand(deny={**entries})])
    return {
        "denied": len(entries),
        "requests_so_far_like_these": sum(tally.requests for tally in like),
        "their_new_items": sum(tally.new_items for tally in like),
    }


def undeny(job: StoredJob, patterns: Sequence[str]) -> dict[str, Any]:
    names, entries = list(map(without_callback, patterns)), denials(job.backend.metadata)
    if unknown := [name for name in names if name not in entries]:
        raise FrontierError(f"{unknown[0]} is not denied. See scrapy frontier status.")
    rest = (entry for name, entry in entries.items() if name not in names)
    ended = UrlFilter(Config(deny=tuple(entries[name] for name in names)))
    others = UrlFilter(replace(job.config, deny=(*job.config.deny, *rest)))
    # Links that the crawl drops between this look and the command are left to ``retry``.
    keys = [
        node.key
        for node, drop, _ in dropped_nodes(job, [Drop.DENY.value])
        if can_be_allowed(node) and ended.denies(node.url) and not others.rule_against(node.url)
    ]
    releases = [JobCommand(release=part) for part in _batches(keys)]
    _send(job, [JobCommand(deny=dict.fromkeys(names)), *releases])
    return {"undenied": len(names), "queued_again": len(keys)}


def pause(job: StoredJob, hosts: Sequence[str], *, is_paused: bool) -> dict[str, Any]:
    names = [host_name(host).lower() for host in hosts]
    paused = job.backend.metadata.counters(RETIRED)
    if unknown := [name for name in names if not (is_paused or paused[name])]:
        raise FrontierError(f"{unknown[0]} is not paused. See scrapy frontier status.")
    queues = job.backend.nodes.queue_sizes()
    _send(job, [JobCommand(retire=dict.fromkeys(names, is_paused))])
    pending = sum(queues.get(name, 0) for name in names)
    return {"paused" if is_paused else "unpaused": len(names), "their_pending_requests": pending}


def reset(job: StoredJob, *, is_confirmed: bool) -> dict[str, Any]:
    _refuse_if_running(job)
    if not is_confirmed:
        print(
            f"Delete all that the job {job.name} has seen and queued? [y/N] ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        if sys.stdin.readline().strip().lower() not in {"y", "yes"}:
            raise FrontierError("Nothing was deleted. To reset without being asked, add --yes.")
        _refuse_if_running(job)
    job.delete()
    return {"deleted": job.name}


def _refuse_if_running(job: StoredJob) -> None:
    if workers := job.workers():
        raise FrontierError(f"The job {job.name} is in use by {', '.join(workers)}. Stop it first.")


def _batches(values: list[Any]) -> list[list[Any]]:
    return [values[start : start + BATCH] for start in range(0, len(values), BATCH)]


def _send(job: StoredJob, commands: list[JobCommand]) -> None:
    if not isinstance(job, FolderJob):
        _carry_out(job, job.backend, commands)
    elif job.workers():
        for command in commands:
            job.commands.post(command)
    elif commands:
        with closing(job.open_to_write()) as backend:
            _carry_out(job, backend, commands)


def _carry_out(job: StoredJob, backend: Backend, commands: list[JobCommand]) -> None:
    class Seeding(Strategy):
        """All that is needed of the job's own strategy, which may not be importable here."""

        merges = Strategy.merges * len(job.about.seed)

        def seed(self) -> tuple[float, ...]:
            return job.about.seed

    frontier = Frontier(Config(), build_strategy(Seeding, Config()), backend, Environment())
    for command in progress(commands, "Writing"):
        command.carry_out(frontier, job.page_key, job.spider)
        backend.commit()
